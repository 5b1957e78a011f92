"""Runs a task's `setup` once, jailed but with a network. What it leaves is the frozen start."""

from episodes.build import Builder, jailed
from episodes.workspace.room import Room
from versions.objects import Json, Objects


def build(builder: Builder, label: str, recipe: Json) -> Json:
    def make() -> Json:
        builder.say(f"Running {label}")
        return {"start_tree": jailed.in_worker(builder, _run, label, recipe)}

    return builder.once({"setup": recipe}, make)


def _run(objects: Objects, label: str, recipe: Json) -> str:
    with Room(objects, recipe) as room:
        room.lay(recipe["start_tree"])
        room.give(jailed.CERTIFICATES, jailed.certificates())
        room.env |= jailed.network_settings()
        jailed.step(room, recipe["run"], label, network=True)
        return jailed.keep_workspace(room, label)
