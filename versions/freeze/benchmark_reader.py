"""Freezes a benchmark folder: stores its files, has its builds run, and writes the version's manifest."""

import functools
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from versions import text, units
from versions.choices import closest
from versions.config import benchmark_spec, task_spec, values
from versions.config.harness_spec import Harness
from versions.config.kinds import Kinds
from versions.config.location import benchmark_toml
from versions.errors import InputError, Problem
from versions.files import tree
from versions.files.objects import Objects
from versions.files.stat_cache import StatCache
from versions.freeze import git
from versions.freeze.failures import for_each_task
from versions.freeze.options_reader import OptionsReader
from versions.freeze.place_reader import PlaceReader
from versions.freeze.program_reader import ProgramReader
from versions.freeze.roster_reader import RosterReader
from versions.model import protocol
from versions.model.manifest import FrozenHarness, FrozenLimits, FrozenTask, Manifest, Place, Start, place_of
from versions.model.recipes import (
    BUILD_PROTOCOL,
    Builds,
    ConditionRecipe,
    RepoRecipe,
    SetupRecipe,
    ShelfRecipe,
)
from versions.model.roster import Roster
from versions.rootfs import root_layers

MAX_PROMPT_BYTES = 16 << 20
_TASK_FOLDER = ("prompt.md", "task.toml", "files", "hidden", "solution")


class Frozen(NamedTuple):
    version: str
    manifest: Manifest
    roster: Roster


def freeze(
    objects: Objects,
    folder: Path,
    builds: Builds,
    kinds: Kinds,
    say: Callable[[str], None],
    refresh: bool = False,
) -> Frozen:
    """Reads a benchmark folder into objects, and leaves them for the caller to commit.

    With `refresh`, it also reads the files that seem unchanged since the last freeze.
    """
    settings = benchmark_toml(folder)
    folder = settings.parent
    if not settings.exists():
        raise InputError(f"{folder} has no benchmark.toml", f"runner init {folder}")
    benchmark = benchmark_spec.load(settings, kinds)
    tasks = for_each_task(
        _task_names(folder),
        lambda name: task_spec.load(folder / "tasks" / name / "task.toml", kinds, benchmark),
    )
    freezer = _Freezer(objects, folder, benchmark, builds, tasks, say, StatCache(objects, refresh))
    roster = RosterReader(objects, folder, benchmark, kinds, freezer.options).roster(
        {name: file.keys.tags for name, file in tasks.items()}
    )
    manifest = freezer.manifest()
    return Frozen(objects.put_json(manifest), manifest, roster)


def _task_names(folder: Path) -> list[str]:
    found = (folder / "tasks").iterdir() if (folder / "tasks").is_dir() else []
    names = sorted(path.name for path in found if path.is_dir() and not path.name.startswith("."))
    if not names:
        raise InputError(f"{folder} has no task", "add tasks/NAME/prompt.md and tasks/NAME/task.toml")
    for name in names:
        try:
            values.checked_name(name)
        except ValueError as error:
            raise InputError(f"{folder / 'tasks'}: the name of the task {error}") from None
        for path in (folder / "tasks" / name).iterdir():  # `Files/` would otherwise be left out in silence
            meant = None if path.name in _TASK_FOLDER else closest(path.name.lower(), _TASK_FOLDER)
            if meant and path.is_dir() and not (path.parent / meant).exists():
                raise InputError(f"{path} is not a folder that a task has; did you mean `{meant}`?")
    return names


@dataclass
class _Freezer:
    objects: Objects
    folder: Path
    benchmark: benchmark_spec.Benchmark
    builds: Builds
    tasks: dict[str, task_spec.TaskFile]
    say: Callable[[str], None]
    stat_cache: StatCache
    _trees: dict[Path, str] = field(default_factory=dict)

    def manifest(self) -> Manifest:
        # Prompts first, so that cheap errors come before any build.
        prompts = for_each_task(self.tasks, self._prompt)
        places = PlaceReader(self.objects, self.folder, self.benchmark, self.builds, self._visible)
        return {
            "protocol": protocol.CURRENT,
            "name": self.benchmark.name,
            "harnesses": {name: self._harness(name, h) for name, h in self.benchmark.harnesses.items()},
            "conditions": {
                name: {
                    "script_blob": self._script(c),
                    "blind_words": sorted({*c.blind_words, *self.benchmark.blind_words}),
                    **self.options.options(f"conditions.{name}", c),
                }
                for name, c in self._conditions.items()
            },
            "tasks": for_each_task(self.tasks, lambda name: self._try_task(name, prompts[name], places)),
        }

    def _try_task(self, name: str, prompt: str, places: PlaceReader) -> FrozenTask:
        try:
            return self._task(name, prompt, places)
        except Problem:
            self._trees.clear()  # a failed build discards the objects that are not yet committed
            self.options.forget()
            if name != next(reversed(self.tasks)):
                self.say(f"The task {name} can't be frozen. Trying the rest")
            raise

    @functools.cached_property
    def options(self) -> OptionsReader:
        programs = ProgramReader(
            self.objects, self.folder, self.builds, self._check_visible, self.say, self.stat_cache
        )
        return OptionsReader(self.objects, self.folder, self.benchmark, self._visible, programs)

    @property
    def _conditions(self) -> dict[str, benchmark_spec.Condition]:
        return self.benchmark.conditions or {"default": benchmark_spec.Condition.model_construct()}

    def _prompt(self, task: str) -> str:
        path = self.folder / "tasks" / task / "prompt.md"
        prompt = text.read_bytes(path, MAX_PROMPT_BYTES)
        readable = text.decode(prompt, path).casefold()
        for word in [
            *self.benchmark.blind_words,
            *(w for c in self._conditions.values() for w in c.blind_words),
        ]:
            if word.casefold() in readable:
                raise InputError(
                    f"{path} contains {word!r}, one of the `blind_words`, and would unblind the test"
                )
        is_an_argument = any(harness.kind != "command" for harness in self.benchmark.harnesses.values())
        if is_an_argument and (
            len(prompt) > values.MAX_ARGUMENT_BYTES or b"\0" in prompt or not prompt.strip()
        ):
            raise InputError(
                f"{path} is passed to a harness as an argument, so it must be 1 to "
                f"{values.MAX_ARGUMENT_BYTES:,} bytes of UTF-8 with no NUL"
            )
        return self.objects.put(prompt)

    def _tree_of(self, path: Path, scrub: bool = False) -> str | None:
        if not path.is_dir():
            if path.is_symlink() or path.exists():
                raise InputError(f"{path} should be a folder")
            return None
        if self.objects.store.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{path} contains the store", "choose a --store outside the benchmark")
        return self.stat_cache.store_folder(path, git.scrubber(self.objects, path) if scrub else None).hash

    def _visible(self, path: Path, key: str) -> str:
        """Freezes a folder that agents will see."""
        real = path.resolve()
        if real not in self._trees:
            self._check_visible(path, key)
            self._trees[real] = self._tree_of(path, scrub=True) or tree.EMPTY
        return self._trees[real]

    def _check_visible(self, path: Path, key: str) -> None:
        """Refuses a folder that is missing, or that holds a task's hidden files or solution."""
        if not (real := path.resolve()).is_dir():
            raise InputError(f"{self.folder / 'benchmark.toml'}: `{key}`: there is no folder {path}")
        for name in self.tasks:
            for secret in (self.folder / "tasks" / name / part for part in ("hidden", "solution")):
                if secret.is_dir() and secret.resolve().is_relative_to(real):
                    raise InputError(f"`{key}` would show {secret} to agents", "give it a folder of its own")

    def _harness(self, name: str, harness: Harness) -> FrozenHarness:
        key = f"harnesses.{name}"
        packages, files = self.options.programs.read(key, harness, self.folder)
        frozen: FrozenHarness = {
            "kind": harness.kind,
            "release": harness.release,
            "run": harness.run,
            "guarded": harness.guarded,
            "files_tree": files,
            **packages,
        }
        restricted = next((task for task, file in self.tasks.items() if file.keys.allow_commands), None)
        if harness.kind != "command" or restricted:
            frozen = self.builds.harness(f"{self.folder / 'benchmark.toml'}: `{key}`", frozen, restricted)
        return frozen | {"logs": sorted(set(harness.logs))} if harness.logs else frozen

    def _script(self, condition: benchmark_spec.Condition) -> str | None:
        return (
            self.objects.put(text.read_bytes(self.folder / condition.script, 1 << 20))
            if condition.script
            else None
        )

    def _limits(self, own: benchmark_spec.Limits | None) -> FrozenLimits:
        """Returns a task's limits. A task's limits override the benchmark's key by key."""
        limits = benchmark_spec.Limits.model_construct()
        for layer in filter(None, (self.benchmark.limits, own)):
            limits = limits.model_copy(update={key: getattr(layer, key) for key in layer.model_fields_set})
        frozen: FrozenLimits = {
            "time_ms": limits.time_ms,
            "check_time_ms": limits.check_time_ms,
            "memory_bytes": limits.memory_bytes,
            "disk_bytes": limits.disk_bytes,
            "processes": limits.processes,
            "output_bytes": limits.output_bytes,
            "requests": limits.requests,
            "tokens": limits.tokens,
            "cost_usd": None if limits.cost_usd is None else units.decimal(limits.cost_usd),
        }
        return frozen | {"cpus": limits.cpus} if limits.cpus else frozen

    def _task(self, name: str, prompt: str, places: PlaceReader) -> FrozenTask:
        folder, (task, checks, _) = self.folder / "tasks" / name, self.tasks[name]
        frozen: FrozenTask = {
            **places.place(folder, task),
            "prompt_blob": prompt,
            "files_tree": self._tree_of(folder / "files", scrub=not task.keep_git) or tree.EMPTY,
            "hidden_tree": self._tree_of(folder / "hidden"),
            "solution_tree": self._tree_of(folder / "solution"),
            "checks": [check.frozen(number) for number, check in enumerate(checks, 1)],
            "limits": self._limits(task.limits),
            "must_change": task.must_change,
            "commit": task.commit,
            "setup": task.setup,
            "allow_commands": task.allow_commands,
            "hidden_at": task.hidden_at,
            "starts": {},
        }
        for check in frozen["checks"] if frozen["hidden_tree"] else ():
            lists = {
                "fail_to_pass": check.pop("fail_to_pass", []),
                "pass_to_pass": check.pop("pass_to_pass", []),
            }
            if any(lists.values()):
                check["test_ids_doc"] = self.objects.put_json(lists)
        if self.benchmark.grade_timeouts if task.grade_timeouts is None else task.grade_timeouts:
            frozen["grade_timeouts"] = True
        for key, path in (needed for check in checks for needed in check.hidden_files().items()):
            if not tree.find(self.objects, frozen["hidden_tree"], path.encode()):
                raise InputError(f"{folder / 'task.toml'}: `{key}`: there is no {folder / 'hidden' / path}")
        if task.grader:
            frozen["grader"] = places.grader(folder, task, frozen)
        if task.boot:
            frozen["boot"] = {"run": task.boot, "limits": frozen["limits"]}
        place = place_of(frozen)
        if task.machine:
            place["protocol"] = BUILD_PROTOCOL
        start = frozen["files_tree"]
        if task.repo and task.commit:
            cloned = self._repo(folder, task.repo, task.commit)
            start = tree.lay_over(self.objects, cloned, start).hash
            if not re.fullmatch(r"[0-9a-f]{7,64}", task.commit):  # a name may mean another commit tomorrow
                frozen["commit"] = git.commit_in(self.objects, cloned)
        if own := places.start_in(place):
            start = tree.lay_over(self.objects, own, start).hash
        if task.setup:
            setup: SetupRecipe = {**place, "run": task.setup, "start_tree": start, "protocol": BUILD_PROTOCOL}
            if task.machine:
                set_up = self.builds.setup_on_a_machine(f"the setup of {folder}", setup)
                frozen["toolchain"] = place["toolchain"] = set_up
                start = places.start_in(place) or tree.EMPTY
            else:
                start = self.builds.setup(f"the setup of {folder}", setup)
        if entries := task.shelf and task.shelf.entries():
            shelf: ShelfRecipe = {"entries": entries, "place": place_of(frozen)}
            frozen["shelf"] = self.builds.shelf(f"the shelf of {folder}", shelf)
        frozen["starts"] = {
            condition: self._start(name, condition, start, place) for condition in self._conditions
        }
        is_covered = all(condition.files or condition.script for condition in self._conditions.values())
        if (task.commit or task.setup) and is_covered:
            frozen["base_hash"] = start
        in_the_jail = functools.partial(self._folder_in_jail, place, start)
        return {**frozen, **self.options.of_task(name, self.tasks[name], in_the_jail)}

    def _folder_in_jail(self, place: Place, start: str, path: str) -> str | None:
        path, workdir = posixpath.normpath(posixpath.join(place["workdir"], path)), place["workdir"]
        if f"{path}/".startswith(f"{workdir}/"):
            return root_layers.folder_in(self.objects, start, path.removeprefix(workdir))
        root = place["toolchain"]["root_tree"] if place["toolchain"] else None
        return root_layers.folder_in(self.objects, root, path)

    def _repo(self, folder: Path, repo: str, commit: str) -> str:
        source = str((folder / repo).resolve()) if (folder / repo).exists() else repo
        recipe: RepoRecipe = {"source": source, "commit": commit, "tags": True}
        return self.builds.repo(f"the repo of {folder}", recipe)

    def _start(self, task: str, name: str, start: str, place: Place) -> Start:
        condition = self._conditions[name]

        def folder(key: str, path: str | None) -> str | None:
            if not path:
                return None
            return self._visible(self.folder / path.replace("{task}", task), f"conditions.{name}.{key}")

        tools, files = folder("tools", condition.tools), folder("files", condition.files)
        if files:
            start = tree.lay_over(self.objects, start, files).hash
        fixtures = None
        if condition.script and (script := self._script(condition)):
            usual = self.folder / "fixtures" / Path(condition.script).stem
            fixtures = folder("fixtures", condition.fixtures) or self._tree_of(usual)
            fixtures = tree.subtree(tree.find(self.objects, fixtures, task.encode())) or fixtures
            recipe: ConditionRecipe = {
                **place,
                "script_blob": script,
                "fixtures_tree": fixtures,
                "tools_tree": tools,
                "task": task,
                "start_tree": start,
            }
            start = self.builds.condition(f"{self.folder / condition.script} for the task {task}", recipe)
        return {
            "start_tree": start,
            "files_tree": files,
            "tools_tree": tools,
            "fixtures_tree": fixtures,
            **self.options.for_task(f"conditions.{name}", condition, task),
        }
