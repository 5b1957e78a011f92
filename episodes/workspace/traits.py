"""How an ordinary jail and a machine differ, for code that must know without opening either."""

from typing import NamedTuple

from sandbox import HOME
from versions.model.manifest import Place


class Traits(NamedTuple):
    is_root: bool  # commands run as root, and can become other users
    has_writable_system: bool  # files outside the workspace can be changed, and the checks see those changes
    home: str


ORDINARY = Traits(is_root=False, has_writable_system=False, home=HOME)
MACHINE = Traits(is_root=True, has_writable_system=True, home="/root")


def traits_of(place: Place) -> Traits:
    if place.get("machine"):
        return MACHINE._replace(home=dict(place["env"]).get("HOME", MACHINE.home))
    return ORDINARY
