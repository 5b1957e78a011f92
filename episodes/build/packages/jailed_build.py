"""Runs a local package's own build. That is the user's code, so it gets a jail, and no network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from episodes.build import jailed
from episodes.build.builder import Builder
from episodes.workspace.environment_factory import single_jail
from versions.files import capture
from versions.files.objects import Objects
from versions.model.manifest import Place

TOOLS, OUT = "/run/runner/build", "/out"


class BuiltPackage(TypedDict):
    name: str
    version: str
    requires: list[str]
    optional: NotRequired[list[str]]  # what npm installs only if it suits this platform
    local_tree: str  # its part of `FrozenPackages.local_tree`


@dataclass(frozen=True)
class Job:
    label: str
    source_tree: str
    tools_tree: str  # a runtime, shown at TOOLS
    argv: Sequence[str]
    env: dict[str, str]


def run(builder: Builder, job: Job) -> str:
    """Returns the tree of what the job wrote to OUT."""
    return jailed.in_worker(builder, _run, job)


def _run(objects: Objects, job: Job) -> str:
    place: Place = {"toolchain": None, "workdir": "/workspace", "writable": [OUT], "env": []}
    with single_jail(objects, place) as jail:
        jail.load_workspace(job.source_tree)
        jail.mount_program(job.tools_tree, TOOLS)
        for folder in ("pip/bin", "node_modules/.bin", "bin"):
            jail.put_on_path(f"{TOOLS}/{folder}")
        jail.env |= job.env
        jailed.run_command(jail, job.argv, job.label)
        made = capture.store_folder(objects, jail.writable[OUT]).hash
    objects.commit()
    return made
