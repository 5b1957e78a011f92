"""The types of a version's manifest: its frozen tasks, harnesses and conditions.

The hash of a manifest's stored bytes names the version, so it has no floats.
"""

import copy
import functools
from typing import Literal, NotRequired, TypedDict

from versions.files.objects import Objects
from versions.model import redaction_marks
from versions.model.options import FrozenPackages, Options, Treatment


class FrozenLimits(TypedDict):
    time_ms: int
    check_time_ms: int  # for each check
    memory_bytes: int
    disk_bytes: int
    processes: int
    output_bytes: int
    requests: int
    tokens: int | None
    cost_usd: str | None  # a decimal number
    cpus: NotRequired[int]  # absent for no limit


class PackageLayer(TypedDict):
    """Packages from pip or npm, shown on top of a root file system."""

    files_tree: str
    at: str  # where the jail shows them
    bin: str  # the folder to put on PATH
    env: list[list[str]]  # pairs of a name and a value


class RootLayer(TypedDict):
    """One layer of a machine's root file system: see `versions.rootfs.root_layers`."""

    root_tree: str
    entries_blob: str


class FrozenImage(TypedDict):
    """The metadata of an OCI image."""

    digest: str  # of its manifest for this platform
    workdir: str | None
    env: list[list[str]]  # pairs of a name and a value


class FrozenToolchain(TypedDict):
    root_tree: str | None  # None borrows the host's /usr
    layers: list[PackageLayer]
    packages_blob: NotRequired[str]  # a line for each installed package; absent while it is being built
    steps: NotRequired[list[RootLayer]]  # only for a machine; the last one's tree is `root_tree`
    image: NotRequired[FrozenImage]


class Shelved(TypedDict):
    """One registry's packages on a shelf."""

    files_tree: str  # laid out as that registry's installer reads them
    packages_blob: str  # a line for each package


type Registry = Literal["debian", "pip", "npm"]
type FrozenShelf = dict[Registry, Shelved]  # only a machine's has `debian`


class FrozenHarness(FrozenPackages, total=False):
    """`reference` and `noop` have only a kind. One that was fetched has a runtime too."""

    kind: str
    release: str | None
    run: list[str] | None  # the program and its first arguments
    guarded: bool  # a `command` harness promises to run every command through the guard
    files_tree: str | None  # shown at /harness
    logs: list[str]  # paths in its home that each run keeps
    local: bool  # a build from a folder, not a release from a registry
    redacted: str  # see `versions.model.redaction_marks`


class FrozenCheck(TypedDict):
    """The keys that several kinds of check have. Each kind's module adds its own."""

    kind: str
    name: str
    blocker: bool  # whether it decides the outcome
    run: NotRequired[list[str]]
    protect: NotRequired[list[str]]  # paths that are put back as they started
    restore: NotRequired[list[str]]  # the same, with no flag
    leave: NotRequired[list[str]]  # paths kept as the agent left them, even if they configure a test runner
    report: NotRequired[str | None]  # a file that the command writes
    reward: NotRequired[list[str]]  # files in `writable` folders; the first that exists decides
    pass_at: NotRequired[str]  # a decimal; see `pass_mark`
    min_tests: NotRequired[int]
    fail_to_pass: NotRequired[list[str]]  # ids of tests; with either list, no other test decides
    pass_to_pass: NotRequired[list[str]]
    # The two lists, stored apart where the task has hidden files, so that they can be withheld.
    test_ids_doc: NotRequired[str]


def pass_mark(check: FrozenCheck) -> float:
    """Returns the lowest reward that passes."""
    return float(check.get("pass_at", 1))


class Boot(TypedDict):
    """What runs on a machine before the agent, and may leave services running."""

    run: list[str]
    limits: FrozenLimits


class Place(TypedDict):
    """A task's environment: its jail's toolchain, folders and variables, without the task's files."""

    toolchain: FrozenToolchain | None
    workdir: str
    writable: list[str]  # more folders, empty in each jail
    env: list[list[str]]  # pairs of a name and a value
    machine: NotRequired[bool]  # the whole root is the agent's, and the checks run on what it leaves
    boot: NotRequired[Boot]
    shelf: NotRequired[FrozenShelf]  # not for `setup` or a condition's script, so `place_of` leaves it out
    masked: NotRequired[list[str]]  # folders of the host to hide; only in an assignment
    protocol: NotRequired[int]  # only in a recipe: see `recipes.BUILD_PROTOCOL`


class FrozenGrader(TypedDict):
    """The fresh system on which a task's checks run."""

    artifacts: list[str]  # absolute paths, none inside another
    # The rest are there only if it has a toolchain of its own.
    toolchain: NotRequired[FrozenToolchain | None]
    env: NotRequired[list[list[str]]]
    files_tree: NotRequired[str]  # what that toolchain has in the workdir, and the task's doesn't


class TaskRules(Place):
    """The part of a task that is the same under every condition."""

    prompt_blob: str
    hidden_tree: str | None
    hidden_at: str  # where the checks' jail shows the hidden files
    solution_tree: str | None
    checks: list[FrozenCheck]
    limits: FrozenLimits
    must_change: bool  # a pass that changed nothing is a fake pass
    commit: str | None  # of the repository that it starts from
    setup: list[str] | None  # the command that was run at freeze
    allow_commands: list[str] | None
    grade_timeouts: NotRequired[bool]  # the checks also run on what a timed-out agent left
    grader: NotRequired[FrozenGrader]


class Start(Treatment):
    """A task's starting files under one condition, and the condition's skills if they are the task's own."""

    start_tree: str  # the workspace that the agent gets; the other trees say what it was made from
    files_tree: str | None
    tools_tree: str | None  # put on the agent's PATH
    fixtures_tree: str | None


class FrozenTask(TaskRules, Treatment):
    redacted: NotRequired[str]  # see `versions.model.redaction_marks`
    files_tree: str  # the task's own files/ folder
    starts: dict[str, Start]  # by condition
    # The hash of what its repository and setup made, if every condition adds to that. Protocol 1 lacks it,
    # so there such a task's `task_hash` also changes with the conditions' files.
    base_hash: NotRequired[str]


class FrozenCondition(Options):
    script_blob: str | None
    blind_words: list[str]
    redacted: NotRequired[str]  # see `versions.model.redaction_marks`


class Manifest(TypedDict):
    """A version's contents. In one for imported results, tasks and conditions are names with empty tables."""

    protocol: int | None  # None for imported results
    name: str
    harnesses: dict[str, FrozenHarness]
    conditions: dict[str, FrozenCondition]
    tasks: dict[str, FrozenTask]
    imported: NotRequired[str]  # the tool that measured them
    content: NotRequired[str]  # the hash of what was imported


def read_manifest(objects: Objects, version: str) -> Manifest:
    manifest: Manifest = objects.get_json(version)
    parts = [*manifest["tasks"].values(), *manifest["harnesses"].values(), *manifest["conditions"].values()]
    redaction_marks.mark_unmarked(objects, version, parts)
    return manifest


def shared_manifest(objects: Objects, version: str) -> Manifest:
    """Like `read_manifest`, but cached, for callers that ask for each run. Don't modify the result."""
    return _parsed(objects, version, objects.successor(version))


@functools.lru_cache(8)
def _parsed(objects: Objects, version: str, successor: str) -> Manifest:
    return read_manifest(objects, version)


def plain_condition(conditions: dict[str, FrozenCondition], task: FrozenTask) -> str | None:
    """Returns a condition that adds nothing to a task's workspace, if there is one."""
    for name, start in task["starts"].items():
        if not start["files_tree"] and not conditions[name]["script_blob"]:
            return name
    return None


def on_grader[T: TaskRules](task: T) -> T:
    """Returns a task with the environment that its checks get. `boot` and the shelf belong to its own toolchain."""
    graded = copy.copy(task)
    rules: TaskRules = graded
    if "grader" in rules and "toolchain" in (grader := rules["grader"]):
        rules["toolchain"], rules["env"] = grader["toolchain"], grader["env"]
        rules.pop("boot", None)
        rules.pop("shelf", None)
    return graded


def toolchains_of(task: FrozenTask) -> list[FrozenToolchain]:
    """Returns a task's toolchain and its grader's, as far as it has them."""
    return [each for each in (task.get("toolchain"), on_grader(task).get("toolchain")) if each]


def place_of(task: Place) -> Place:
    """Returns only the keys of a task that describe its jail."""
    place: Place = {
        "toolchain": task["toolchain"],
        "workdir": task["workdir"],
        "writable": task["writable"],
        "env": task["env"],
    }
    return place | {"machine": True} if task.get("machine") else place
