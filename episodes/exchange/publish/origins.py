"""Classifies stored objects by where they came from, such as hidden files, to decide what is published. An
origin is a set of `--include` words, all of which an audience needs; the empty set is public. An object under
a key that no table here lists is never shown to a visitor."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from episodes.records.check_result import CheckResult
from episodes.records.kinds import Line
from episodes.records.run import Run
from episodes.store.ledger import references
from versions.files.objects import Objects
from versions.model.manifest import FrozenHarness, Manifest, read_manifest

type Origin = frozenset[str]
type Table = Mapping[str, Origin]  # by the key that names an object

INCLUDABLE = ("hidden", "solutions", "traffic", "programs", "harnesses", "settings")
HIDDEN, SOLUTIONS, TRAFFIC, PROGRAMS, HARNESSES, SETTINGS = (frozenset([word]) for word in INCLUDABLE)
PUBLIC, UNKNOWN = frozenset[str](), frozenset(["unknown"])
OF_A_FINDING = HIDDEN | SOLUTIONS  # what the checks said of the solution of a broken or flaky task


def _public(*keys: str) -> dict[str, Origin]:
    return dict.fromkeys(keys, PUBLIC)


_TREATMENT: dict[str, Origin] = dict.fromkeys(
    ("skills_tree", "server_tree", "local_tree", "env_blob"), SETTINGS
)
_TREATMENT |= {"runtime_tree": PROGRAMS, "packages_blob": PUBLIC}
OPTIONS: Table = _public("system_prompt_blob", "script_blob") | {"home_tree": SETTINGS} | _TREATMENT
TOOLCHAIN: Table = _public("packages_blob") | dict.fromkeys(
    ("root_tree", "entries_blob", "files_tree"), PROGRAMS
)
# No agent sees a grader's toolchain, so it may hold tests or answers.
GRADER: Table = {key: origin and origin | HIDDEN for key, origin in TOOLCHAIN.items()}
SHELF: Table = _public("packages_blob") | {"files_tree": PROGRAMS}
TASK: Table = _public("prompt_blob", "files_tree", "start_tree", "tools_tree", "fixtures_tree") | {
    "hidden_tree": HIDDEN,
    "test_ids_doc": HIDDEN,
    "solution_tree": SOLUTIONS,
    **_TREATMENT,
}
_RECORD: Table = _public("manifest_doc", "roster_doc", "plan_doc", "source_blob") | dict.fromkeys(
    ("output_blob", "tests_doc"), OF_A_FINDING
)
_WORK: dict[str, Origin] = _public(
    "stdout_blob", "stderr_blob", "times_blob", "answer_blob", "workspace_tree", "stamps_blob", "skipped_doc"
) | {"traffic_blob": TRAFFIC, "logs_tree": TRAFFIC}
# A machine is stored whole, with the home in which its harness had its settings and wrote its own records.
_WORK |= _public("booted_tree", "used_doc")
_WORK |= {"machine_doc": PROGRAMS | TRAFFIC | HARNESSES | SETTINGS}
_FROM_A_CHECKS_JAIL = (
    "output_blob",
    "tests_doc",
    "scores_doc",
    "interference_doc",
    "image_blob",
    "fonts_blob",
)


def of_harness(harness: FrozenHarness) -> Table:
    is_own = harness["kind"] == "command" or harness.get("local")
    has_packages = harness.get("pip") or harness.get("npm")
    files = PROGRAMS if not is_own else HARNESSES | PROGRAMS if has_packages else HARNESSES
    return {"files_tree": files, "local_tree": HARNESSES, "runtime_tree": PROGRAMS, "packages_blob": PUBLIC}


def of_agent(agent: str) -> Origin:
    """Returns the origin of an agent's work. Anything from `reference` reveals the solution."""
    return SOLUTIONS if agent == "reference" else PUBLIC


def of_work(agent: str) -> Table:
    return {key: origin | of_agent(agent) for key, origin in _WORK.items()}


def of_check(objects: Objects, check: CheckResult, agent: str, task: str, grader: str) -> Table:
    """Returns the origins of a check's outputs. They may quote hidden files, unless it is an `answer`."""
    saw_hidden = check["kind"] != "answer" and task not in _without_hidden_files(objects, grader)
    table = _public("undone_doc", "protected_doc") | dict.fromkeys(
        _FROM_A_CHECKS_JAIL, HIDDEN if saw_hidden else PUBLIC
    )
    return {key: origin | of_agent(agent) for key, origin in table.items()}


def of_curve(objects: Objects, task: str, grader: str) -> Table:
    """Returns the origins of a curve's objects, which are those of a check's output."""
    return dict.fromkeys(
        ("curve_doc", "points_tree"), PUBLIC if task in _without_hidden_files(objects, grader) else HIDDEN
    )


def of_messages(objects: Objects, run: Run) -> Origin:
    """Returns the origin of a harness's messages, which may quote its files, `env`, `home`, skills or servers."""
    harnesses, with_settings = _arms(objects, run["version"])
    found = harnesses.get(run.get("harness") or "", PUBLIC)
    return (
        found | SETTINGS
        if "options_hash" in run or (run["task"], run["condition"]) in with_settings
        else found
    )


@functools.lru_cache(256)
def _arms(objects: Objects, version: str) -> tuple[Table, frozenset[tuple[str, str]]]:
    """Returns the origin of what is private in each harness, and the tasks and conditions with private settings."""
    manifest = read_manifest(objects, version)
    harnesses = {
        name: of_harness(harness)["files_tree"] - PROGRAMS
        for name, harness in manifest["harnesses"].items()
        if harness["files_tree"] or "local_tree" in harness
    }
    private = {"env_blob", "home_tree", "skills_tree", "mcp"}
    return harnesses, frozenset(
        (task, name)
        for task, frozen in manifest["tasks"].items()
        for name, condition in manifest["conditions"].items()
        if private & {*frozen, *condition, *frozen.get("starts", {}).get(name, ())}
    )


@functools.lru_cache(256)
def _without_hidden_files(objects: Objects, version: str) -> frozenset[str]:
    tasks = read_manifest(objects, version)["tasks"]
    return frozenset(name for name, task in tasks.items() if not task.get("hidden_tree"))


class Named(NamedTuple):
    key: str
    hash: str
    origin: Origin
    owner: str  # the run or version that it belongs to, in words
    is_of_a_run: bool


def of_ledger(objects: Objects, records: Iterable[Line]) -> Iterator[Named]:
    """Yields each object that a ledger names itself, or through a manifest, roster or plan."""
    started: dict[str, Line] = {}
    for record in records:
        if record["kind"] == "started":
            started[record["run"]] = record
        yield from _of_record(objects, record, started)


def _named(value: object, table: Table, owner: str, is_of_a_run: bool = False) -> Iterator[Named]:
    for key, name in references.direct(value):
        yield Named(key, name, table.get(key, UNKNOWN), owner, is_of_a_run)


def _without(value: Mapping[str, object], *keys: str) -> dict[str, object]:
    return {key: inner for key, inner in value.items() if key not in keys}


def _of_record(objects: Objects, record: Line, started: Mapping[str, Line]) -> Iterator[Named]:
    """Yields the objects that a record names, but not `replaced` ones, which keep the original's origin."""
    owner = f"record {record['seq']}"
    if record["kind"] == "build":  # any of these may have been built
        yield from _named(record, {"result_doc": PROGRAMS | HARNESSES}, owner)
    elif record["kind"] == "curve":
        table = of_curve(objects, started[record["run"]]["task"], record["checked_by"])
        yield from _named(record, table, f"run {record['run']}", is_of_a_run=True)
    elif "run" in record:
        yield from _of_run(objects, _without(record, "replaced"), started[record["run"]])
    else:
        for revision in record.get("revisions", ()):
            yield from _of_run(objects, revision, started[revision["run"]])
        for named in _named(_without(record, "revisions", "replaced"), _RECORD, owner):
            yield named
            if named.key == "manifest_doc":
                yield from _of_manifest(
                    read_manifest(objects, named.hash), f"{record['name']}@{record['number']}"
                )
            elif named.key in ("roster_doc", "plan_doc"):
                table = {**OPTIONS, "replay_blob": TRAFFIC}
                yield from _named(objects.get_json(named.hash), table, f"the agents of {owner}")


def _of_run(objects: Objects, fields: Mapping[str, Any], run: Line) -> Iterator[Named]:
    owner, judgement = f"run {run['run']}", fields.get("changes", fields)
    grader = judgement.get("graded_by") or run["version"]
    for check in judgement.get("checks") or ():
        yield from _named(
            check, of_check(objects, check, run["agent"], run["task"], grader), owner, is_of_a_run=True
        )
    rest = [_without(fields, "changes", "checks"), _without(fields.get("changes", {}), "checks")]
    yield from _named(rest, of_work(run["agent"]), owner, is_of_a_run=True)


def _of_manifest(manifest: Manifest, label: str) -> Iterator[Named]:
    yield from _named(_without(manifest, "harnesses", "conditions", "tasks"), {}, label)
    yield from _named(manifest["conditions"], OPTIONS, f"the conditions of {label}")
    for name, harness in manifest["harnesses"].items():
        yield from _named(harness, of_harness(harness), f"the harness {name} of {label}")
    for name, task in manifest["tasks"].items():
        yield from _named(task.get("toolchain"), TOOLCHAIN, f"a toolchain of {label}")
        yield from _named(task.get("shelf"), SHELF, f"a shelf of {label}")
        yield from _named(task.get("grader"), GRADER, f"a grader of {label}")
        yield from _named(_without(task, "toolchain", "shelf", "grader"), TASK, f"the task {name} of {label}")
