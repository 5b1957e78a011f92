"""Turns a repository's commits into tasks, keeping those whose tests fail before and pass after them."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from episodes.attempt import host
from episodes.authoring import fairness, learn
from episodes.authoring.learn import LearnedTests
from episodes.authoring.steady_tests import SteadyTests
from episodes.build import freezing, repo
from episodes.build.builder import Builder
from episodes.records.assignment import assign
from episodes.store import Store
from episodes.workspace.python import USER_BASE
from sandbox.workers import Workers
from versions.config import toml_tables
from versions.config.benchmark_spec import Toolchain
from versions.errors import HostError, InputError
from versions.files import tree
from versions.files.objects import Json
from versions.importers import folders
from versions.importers.commits import draft, history, prompt, python
from versions.importers.commits.environment import TaskKeys
from versions.importers.commits.history import Commit
from versions.importers.commits.projects import Environments
from versions.importers.imported import Imported, Note, Skipped
from versions.model.manifest import Manifest
from versions.model.roster import built_in
from versions.units import plural

_QUICK_SUITE = "30s"  # a slower one is cut down to the commit's own test files
_MAX_MISSES = 15  # commits that are tried in a row and make no task
_PATHS = ("files", "rootfs", "image")  # the keys of a toolchain that may name a file


@dataclass(frozen=True)
class ImportOptions:
    source: str  # a folder, or anything that `git clone` takes
    last: int | None
    commits: list[str]
    setup: str | None = None
    test: str | None = None
    jobs: int | None = None
    toolchain: Path | None = None  # a TOML file


def convert(store: Store, options: ImportOptions, target: Path, say: Callable[[str], None]) -> Imported:
    folders.refuse_if_used(target)
    toolchain = _read_toolchain(options.toolchain) if options.toolchain else None
    is_local = Path(options.source).exists()
    if not is_local and ":" not in options.source:
        raise InputError(f"there is no {options.source}", "name a repository's folder or address")
    options = replace(options, source=str(Path(options.source).resolve())) if is_local else options
    with store.writing(), Workers() as workers, folders.new_folder(target) as folder:
        # Hide build lines that name a temporary folder or quote a log.
        builder = Builder(
            store,
            lambda line: None if str(store.root) in line or line.startswith(" ") else say(f"  {line[:200]}"),
        )
        repository = repo.history(builder, "REPO", options.source)
        search = _Search(builder, workers, options, toolchain, folder, say)
        search.try_commits(
            history.named(repository, options.commits) if options.commits else history.newest(repository)
        )
        if not search.tasks:
            relevant = search.tried or search.skipped
            reasons = "".join(f"\n  {entry['task']}: {entry['reason']}" for entry in relevant[:20])
            raise InputError(
                f"no commit makes a task:{reasons}",
                "--toolchain, --setup and --test say how the project is tested",
            )
        address = os.path.relpath(options.source, target.resolve()) if is_local else options.source
        final: TaskKeys = {"repo": address}
        if toolchain:
            final["toolchain"] = toolchain | {
                key: os.path.relpath(toolchain[key], target.resolve())
                for key in _PATHS
                if os.path.isabs(toolchain.get(key, ""))
            }
        tasks = {task: keys | final for task, keys in search.tasks.items()}
        draft.write_settings(folder, re.sub(r"[^\w.+-]+", "-", target.resolve().name)[:60], tasks)
    return {"imported": len(tasks), "skipped": search.skipped, "notes": search.notes}


def _read_toolchain(path: Path) -> Json:
    """Returns a file's [toolchain], with its paths made absolute."""
    if not isinstance(table := toml_tables.read_toml(path).get("toolchain"), dict) or not table:
        raise InputError(f"{path} has no [toolchain] table")
    toml_tables.parse(table, Toolchain, path, at=("toolchain",))
    files = {key: path.parent / table[key] for key in _PATHS if key in table}
    return table | {
        key: str(file.resolve()) for key, file in files.items() if key != "image" or file.exists()
    }


@dataclass
class _Search:
    builder: Builder
    workers: Workers
    options: ImportOptions
    toolchain: Json | None  # in place of the one that is worked out
    folder: Path
    say: Callable[[str], None]
    tasks: dict[str, TaskKeys] = field(default_factory=dict)  # the keys of each task.toml
    skipped: list[Skipped] = field(default_factory=list)
    tried: list[Skipped] = field(default_factory=list)  # those of the skipped that got as far as a trial
    notes: list[Note] = field(default_factory=list)
    _metadata: dict[tuple[str, ...], str] = field(default_factory=dict)
    _suite_is_quick: bool | None = None
    _steady: SteadyTests = field(default_factory=SteadyTests)

    def __post_init__(self) -> None:
        self._environments = Environments(self._built_metadata, self.options.setup, self.options.test)

    def try_commits(self, commits: Iterable[Commit]) -> None:
        wanted, misses = self.options.last or len(self.options.commits), 0
        for commit in commits:
            task = draft.name_of(commit)
            if reason := draft.skip_reason(commit, bool(self.options.commits)) or fairness.why_unfair(commit):
                self.skipped.append({"task": task, "commit": commit.id, "reason": reason})
                continue
            self.say(
                f"[{len(self.tasks)}/{wanted}] Trying {commit.id[:8]}  {prompt.subject(commit.message)[:80]}"
            )
            try:
                self.tasks[task], misses = self._try(commit, task), 0
            except (InputError, HostError) as error:
                reason = _briefly(error.message.replace(str(self.builder.store.root), "the store"))
                self.tried.append({"task": task, "commit": commit.id, "reason": reason})
                self.skipped.append(self.tried[-1])
                self.say(f"  passed over: {reason}")
                misses += 1
            if len(self.tasks) == wanted or (misses == _MAX_MISSES and not self.options.commits):
                break
        if self.options.last and 0 < len(self.tasks) < wanted:
            why = (
                f"{misses} commits in a row made no task"
                if misses == _MAX_MISSES
                else "the history has no more"
            )
            self.say(f"warning: only {len(self.tasks)} of {wanted} tasks were found: {why}")

    def _try(self, commit: Commit, task: str) -> TaskKeys:
        """Returns a commit's keys for task.toml, with its files in place, or raises the reason why it is no task."""
        assert commit.parent
        try:
            environment = self._environments.of_commit(commit, commit.parent)
        except (TypeError, AttributeError, KeyError) as error:  # such files can hold any value under any key
            raise InputError(
                f"a file such as its package.json or pyproject.toml has a value of the wrong type: {error}"
            ) from None
        keys: TaskKeys = {"repo": self.options.source, "commit": commit.parent.id, **environment.keys}
        if self.toolchain:
            keys["toolchain"] = self.toolchain
        own = draft.own_tests(commit, environment)
        with self.builder.folder() as trial:
            draft.write_files(commit, trial / "tasks" / task)

            def learn_tests(command: str, repeats: int, limits: dict[str, str] | None = None) -> LearnedTests:
                more: TaskKeys = {
                    "checks": [draft.check(commit, command, environment)],
                    "limits": limits or {},
                }
                manifest = self._frozen(trial, task, keys | more)
                jobs = self.options.jobs or host.default_jobs(
                    manifest["tasks"][task]["limits"]["memory_bytes"]
                )
                [found] = learn.learn_checks(
                    self.builder.store.objects, self.workers, manifest, [task], repeats, jobs
                )
                return found

            # Most unusable commits fail here, and quickly.
            quick = _require(learn_tests(own or environment.whole_suite, 1))
            check = draft.check(commit, own or environment.whole_suite, environment) | _lists(quick)
            stated = self._state_interface(trial, task, keys | {"checks": [check]})
            if own and self._suite_is_quick is None:
                timed = learn_tests(environment.whole_suite, 1, {"check_time": _QUICK_SUITE})
                self._suite_is_quick = not timed["problem"]
                once = timed if self._suite_is_quick else quick
            else:
                once = (
                    _require(learn_tests(environment.whole_suite, 1))
                    if own and self._suite_is_quick
                    else quick
                )
            command = environment.whole_suite if self._suite_is_quick or not own else own
            found = _require(self._steady.confirm(once, command, environment, commit.files, learn_tests))
            shutil.copytree(trial / "tasks" / task, self.folder / "tasks" / task, symlinks=True)
        self.say(f"  kept: {learn.summary(found)}")
        if command == own:
            note = (
                f"it runs only the commit's test files, as the whole suite doesn't finish in {_QUICK_SUITE}"
            )
            self.notes.append({"task": task, "note": note})
        if stated:
            self.notes.append(
                {"task": task, "note": f"its prompt states {plural(stated, 'name')} that the tests need"}
            )
        if found["flaky"]:
            note = f"{plural(len(found['flaky']), 'flaky test')} left out, such as {found['flaky'][0]}"
            self.notes.append({"task": task, "note": note})
        return keys | {"checks": [draft.check(commit, command, environment) | _lists(found)]}

    def _state_interface(self, trial: Path, task: str, keys: TaskKeys) -> int:
        """Adds the names that the tests need to the prompt, and returns how many they are."""
        assignment = assign("", self._frozen(trial, task, keys), task, "default", built_in("reference"))
        items = self.workers.call(fairness.interface, self.builder.store.objects, assignment)
        path = trial / "tasks" / task / "prompt.md"
        path.write_text(prompt.with_interface(path.read_text("utf-8"), items), "utf-8")
        return len(items)

    def _built_metadata(self, commit: Commit) -> str:
        """Installs a project in a jail, to read what its setup.py or its build backend says that it needs."""
        inputs = tuple(blob for path, blob in commit.files.items() if python.PACKAGING.fullmatch(path))
        if inputs not in self._metadata:
            keys: TaskKeys = {
                "repo": self.options.source,
                "commit": commit.id,
                "setup": python.INSTALL,
                "toolchain": {"pip": ["pip"]},
            }
            with self.builder.folder() as trial:
                folders.write(trial, {"tasks/build/prompt.md": "-"})
                manifest = self._frozen(trial, "build", keys | {"checks": [{"name": "none", "run": "true"}]})
            objects = self.builder.store.objects
            installed = tree.find(
                objects, manifest["tasks"]["build"]["starts"]["default"]["start_tree"], USER_BASE.encode()
            )
            files = tree.walk(objects, tree.subtree(installed))
            found = next((entry for path, entry in files if path.endswith(b".dist-info/METADATA")), None)
            self._metadata[inputs] = objects.text(found.hash, 1 << 20) if found else ""
        return self._metadata[inputs]

    def _frozen(self, trial: Path, task: str, keys: TaskKeys) -> Manifest:
        draft.write_settings(trial, "trial", {task: keys})
        manifest = freezing.read(self.builder, trial).manifest
        self.builder.store.objects.commit()
        return manifest


def _lists(found: LearnedTests) -> dict[str, str | list[str]]:
    return {"fail_to_pass": found["fail_to_pass"], "pass_to_pass": found["pass_to_pass"]}


def _require(found: LearnedTests) -> LearnedTests:
    if found["problem"]:
        raise InputError(found["problem"])
    return found


def _briefly(message: str) -> str:
    """Returns a build's error as one line: its heading, and the end of its log."""
    heading, _, log = message.partition("\n")
    heading = re.sub(r" of the store/\S+", "", heading)
    return " ".join([heading[:200], *log[-300:].split()])
