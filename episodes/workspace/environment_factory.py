"""Creates the kind of environment that a task asks for."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodes.workspace.environment import Environment
from episodes.workspace.jail import Jail
from episodes.workspace.traits import traits_of
from versions.files.objects import Objects
from versions.model.manifest import Place


def create_environment(objects: Objects, place: Place) -> Environment:
    if not traits_of(place).has_writable_system:
        return Environment(objects, place)
    from episodes.workspace.machine_environment import MachineEnvironment  # slow to import, and seldom needed

    return MachineEnvironment(objects, place)


@contextmanager
def single_jail(objects: Objects, place: Place) -> Iterator[Jail]:
    """Yields a jail in an environment of its own."""
    with create_environment(objects, place) as environment, environment.jail() as jail:
        yield jail
