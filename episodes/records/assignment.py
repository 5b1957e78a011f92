"""`Assignment`: the task, arm and settings of one attempt. It is sent to a worker, and never stored."""

from typing import TYPE_CHECKING, Any, NotRequired

from versions.files import tree
from versions.files.objects import Objects, canonical, digest
from versions.model import protocol
from versions.model.manifest import FrozenHarness, Manifest, TaskRules, on_grader
from versions.model.options import Options, Treatment, options_of
from versions.model.roster import Agent, built_in

if TYPE_CHECKING:
    from sandbox.gateway.forked import Prefix


class Assignment(TaskRules):
    input_hash: str
    start_tree: str  # under its condition
    tools_tree: str | None
    harness: FrozenHarness
    agent: Agent
    options: NotRequired[list[Options]]  # see `options_for`; absent if there are none
    replay_blob: NotRequired[str]  # recorded traffic to serve in place of the provider
    prefix: NotRequired["Prefix"]  # the only part of it to serve
    trial: NotRequired[bool]  # a preflight trial of the harness


def options_for(manifest: Manifest, task: str, condition: str, agent: Agent) -> list[Options]:
    """Returns the options of the task, the agent and the condition, in order. `reference` and `noop` have none."""
    frozen = manifest["tasks"][task]
    owners: list[Treatment] = [frozen, agent, manifest["conditions"][condition], frozen["starts"][condition]]
    return [options for owner in owners if agent["harness"] and (options := options_of(owner))]


def assign(version: str, manifest: Manifest, task: str, condition: str, agent: Agent) -> Assignment:
    protocol.refuse_unknown(manifest["protocol"])
    given: dict[str, object] = {
        "version": version,
        "task": task,
        "condition": condition,
        "harness": agent["harness"] or agent["name"],
        "model": agent["model"],
        "effort": agent["effort"],
    }
    if others := agent.get("other_models"):
        given["other_models"] = [other["model"] for other in others]
    if options := options_for(manifest, task, condition, agent):
        given["options"] = options
    frozen = manifest["tasks"][task]
    start = frozen["starts"][condition]
    # Other conditions' starts stay behind, or a cluster would send their objects along.
    left_behind = ("starts", "files_tree", "base_hash", *Treatment.__optional_keys__)
    shared: Any = {key: value for key, value in frozen.items() if key not in left_behind}
    rules: TaskRules = shared
    assignment: Assignment = {
        **rules,
        "input_hash": digest(canonical(given)),
        "start_tree": start["start_tree"],
        "tools_tree": start["tools_tree"],
        "harness": manifest["harnesses"][agent["harness"]] if agent["harness"] else {"kind": agent["name"]},
        "agent": agent,
    }
    return assignment | {"options": options} if options else assignment


def for_checks(objects: Objects, assignment: Assignment) -> Assignment:
    """Returns the assignment with the environment and the starting files that its checks get."""
    graded = on_grader(assignment)
    if "grader" in graded and (own := graded["grader"].get("files_tree")):
        return graded | {"start_tree": tree.lay_over(objects, graded["start_tree"], own).hash}
    return graded


def as_reference(assignment: Assignment) -> Assignment:
    """Returns the same task and condition, for the agent that applies the task's solution."""
    solving = assignment | {"harness": {"kind": "reference"}, "agent": built_in("reference")}
    solving.pop("options", None)
    solving.pop("replay_blob", None)
    solving.pop("prefix", None)
    return solving
