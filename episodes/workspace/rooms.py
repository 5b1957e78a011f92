"""Chooses between an ordinary jail and a machine. Most benchmarks need no machine, so its code is loaded late."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from episodes.workspace.room import Room
from versions.files.objects import Objects
from versions.model.manifest import Place

if TYPE_CHECKING:
    from episodes.workspace.machine import Machine


def of(objects: Objects, place: Place, machine: "Machine | None" = None) -> Room:
    """Returns a place's jail. Where that is a machine, it is on `machine`, or else on a new one."""
    if not place.get("machine"):
        return Room(objects, place)
    from episodes.workspace.machine_room import MachineRoom

    return MachineRoom(objects, place, machine)


def machine_for(objects: Objects, place: Place) -> AbstractContextManager["Machine | None"]:
    """Returns a machine for several rooms to share, if the place is one."""
    if not place.get("machine"):
        return nullcontext()
    from episodes.workspace.machine import Machine

    return Machine(objects, place)
