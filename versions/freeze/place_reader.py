"""Freezes a task's environment (its `Place`): the toolchain, working directory and variables."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from versions.config import artifact_paths, benchmark_spec, task_spec
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenGrader, FrozenToolchain, Place, TaskRules, on_grader
from versions.model.recipes import Builds, ToolchainRecipe
from versions.rootfs import root_layers

# A machine can't borrow the host's /usr, so one whose task names no root file system gets Debian with these.
DEFAULT_PACKAGES = ["ca-certificates", "netbase", "procps", "python3", "sudo"]


@dataclass
class PlaceReader:
    objects: Objects
    folder: Path
    benchmark: benchmark_spec.Benchmark
    builds: Builds
    visible: Callable[[Path, str], str]
    # Those of benchmark.toml, by their key and whether they are a machine's.
    _shared: dict[tuple[str, bool], FrozenToolchain | None] = field(default_factory=dict)

    def place(self, folder: Path, task: task_spec.Task) -> Place:
        toolchain = self._task_toolchain(folder, task)
        place: Place = {
            "toolchain": toolchain,
            "workdir": self._workdir(folder, task, toolchain),
            "writable": task.writable,
            "env": _env(toolchain, task),
        }
        return place | {"machine": True} if task.machine else place

    def _task_toolchain(self, folder: Path, task: task_spec.Task) -> FrozenToolchain | None:
        if task.toolchain:
            return self._toolchain(task.toolchain, folder, task.machine)
        return self._shared_toolchain("toolchain", self.benchmark.toolchain, task.machine)

    def _shared_toolchain(
        self, key: str, keys: benchmark_spec.Toolchain | None, machine: bool
    ) -> FrozenToolchain | None:
        if (key, machine) not in self._shared:
            self._shared[key, machine] = self._toolchain(keys, self.folder, machine, key)
        return self._shared[key, machine]

    def grader(self, folder: Path, task: task_spec.Task, frozen: TaskRules) -> FrozenGrader:
        """Freezes a task's `[grader]`. `frozen` is the task as it is before `setup`."""
        assert task.grader
        keys, is_shared = task.grader, task.grader is self.benchmark.grader
        grader: FrozenGrader = {"artifacts": artifact_paths.absolute(keys.artifacts, frozen["workdir"])}
        if keys.toolchain:
            toolchain = (
                self._shared_toolchain("grader.toolchain", keys.toolchain, task.machine)
                if is_shared
                else self._toolchain(keys.toolchain, folder, task.machine, "grader.toolchain")
            )
            grader |= {"toolchain": toolchain, "env": _env(toolchain, task)}
            own = self.start_in(on_grader(frozen | {"grader": grader}))
            changes = tree.changes(self.objects, self.start_in(frozen), own)
            if added := {change.path: change.after for change in changes if change.after}:
                grader["files_tree"] = tree.edit(self.objects, None, added).hash
        file = self.folder / "benchmark.toml" if is_shared else folder / "task.toml"
        artifact_paths.require_carriable(
            grader["artifacts"], on_grader(frozen | {"grader": grader}), str(file)
        )
        return grader

    def start_in(self, place: Place) -> str | None:
        """Returns the tree of the files that a machine's root, or an image, already has in the workdir."""
        toolchain = place["toolchain"]
        if not toolchain or not (place.get("machine") or "image" in toolchain):
            return None
        return root_layers.folder_in(self.objects, toolchain["root_tree"], place["workdir"])

    def _workdir(self, folder: Path, task: task_spec.Task, toolchain: FrozenToolchain | None) -> str:
        if not toolchain or not (task.machine or "image" in toolchain):
            return task.workdir
        workdir = task.workdir
        if "image" in toolchain and "workdir" not in task.model_fields_set:
            workdir = (toolchain["image"]["workdir"] or "").rstrip("/") or workdir
        real = "/" + tree.path_text(
            root_layers.resolved(self.objects, toolchain["root_tree"], workdir.encode())
        )
        if not re.fullmatch(benchmark_spec.FOLDER, real) or task_spec.is_reserved(task, real):
            raise InputError(
                f"{folder / 'task.toml'}: {real} can't be the workdir", "give another as `workdir`"
            )
        if not task.machine and real.startswith("/tmp/") and "workdir" not in task.model_fields_set:
            raise InputError(
                f"{folder / 'task.toml'}: the image's WORKDIR is {real}, and a jail's /tmp starts empty",
                "add machine = true, or give another `workdir`",
            )
        return real

    def _toolchain(
        self, keys: benchmark_spec.Toolchain | None, base: Path, machine: bool, key: str = "toolchain"
    ) -> FrozenToolchain | None:
        keys = keys or benchmark_spec.Toolchain.model_construct()
        if not machine and not keys.model_dump(exclude_defaults=True):
            return None
        recipe: ToolchainRecipe = {
            "debian": None if keys.debian is None else sorted(set(keys.debian)),
            "suite": keys.suite,
            "pip": sorted(set(keys.pip)),
            "npm": sorted(set(keys.npm)),
            "run": keys.run,
            "files_tree": self.visible(base / keys.files, f"{key}.files") if keys.files else None,
            "rootfs": str(base / keys.rootfs) if keys.rootfs else None,
        }
        if keys.without:
            recipe["without"] = sorted(set(keys.without))
        if keys.image:
            is_here = len(keys.image) < 256 and "\0" not in keys.image and (base / keys.image).exists()
            recipe["image"] = str((base / keys.image).resolve()) if is_here else keys.image
        if keys.image_settings:
            recipe["image_settings"] = keys.image_settings
        if machine:
            recipe["machine"] = True
            if keys.debian is None and not (keys.rootfs or keys.image):
                recipe["debian"] = sorted([*DEFAULT_PACKAGES, *(["nodejs"] if keys.npm else [])])
        return self.builds.toolchain(f"the {key} of {base}", recipe)


def _env(toolchain: FrozenToolchain | None, task: task_spec.Task) -> list[list[str]]:
    image = toolchain.get("image") if toolchain else None
    env = {name: value for name, value in image["env"] if name != "HOME"} if image else {}
    return sorted([name, value] for name, value in (env | task.env).items())
