"""Hashes that identify a task or an arm across versions, so that their runs can be compared or pooled."""

from collections.abc import Mapping

from versions.files.objects import canonical, digest
from versions.model.manifest import FrozenTask, Manifest, plain_condition
from versions.model.options import options_of
from versions.model.roster import Agent, Roster


def task_hash(manifest: Manifest, name: str) -> str:
    """Hashes all that is frozen of one task, and nothing of other tasks, harnesses or conditions.

    Runs get theirs when they are read, so the result must never change for a stored manifest.
    """
    task = manifest["tasks"][name]
    if "redacted" in task:
        return task["redacted"]
    hashed: dict[str, object] = {
        "protocol": manifest["protocol"],
        "name": name,
        "task": {key: value for key, value in task.items() if key not in ("starts", "base_hash")},
    }
    if "imported" in manifest:  # its tasks are only names, which prove nothing about another import
        hashed["content"] = manifest["content"]
    elif task["commit"] or task["setup"]:
        hashed["base"] = _base(manifest, task)
    return digest(canonical(hashed))


def _base(manifest: Manifest, task: FrozenTask) -> object:
    """Returns what a task's repository and setup made, before any condition added to it.

    Protocol 1 doesn't record that where every condition adds something, so there all the starts stand for it.
    """
    if plain := plain_condition(manifest["conditions"], task):
        return task["starts"][plain]["start_tree"]
    return task.get("base_hash") or sorted(start["start_tree"] for start in task["starts"].values())


def build_of(manifest: Manifest, agent: Agent, condition: str) -> Mapping[str, object]:
    """Returns all that an arm is on every task, without the names that a benchmark chose for its parts.

    What the condition adds to one task is in that task's `starts`.
    """
    frozen, provider = manifest["conditions"][condition], agent["provider"]
    redacted = [part["redacted"] for part in (agent, frozen) if "redacted" in part]
    return {
        "harness": manifest["harnesses"][agent["harness"]] if agent["harness"] else {},
        "model": agent["model"],
        "effort": agent["effort"],
        "other_models": [other["model"] for other in agent.get("other_models", ())],
        "provider": {key: value for key, value in (provider or {}).items() if key != "name"},
        **options_of(agent),
        "condition": {"script_blob": frozen.get("script_blob"), **options_of(frozen)},
        **({"redacted": redacted} if redacted else {}),
    }


def mark_redacted_in_manifest(before: Manifest, after: Manifest) -> None:
    """Marks each part that a redaction changed with its former hash. See `versions.model.redaction_marks`."""
    for name, task in after["tasks"].items():
        if task != before["tasks"][name]:
            task["redacted"] = task_hash(before, name)
    for name, harness in after["harnesses"].items():
        if harness != before["harnesses"][name]:
            harness.setdefault("redacted", digest(canonical(before["harnesses"][name])))
    for name, condition in after["conditions"].items():
        if condition != before["conditions"][name]:
            condition.setdefault("redacted", digest(canonical(before["conditions"][name])))


def mark_redacted_in_roster(before: Roster, after: Roster) -> None:
    for was, agent in zip(before["agents"], after["agents"], strict=True):
        if agent != was:
            agent.setdefault("redacted", digest(canonical(was)))
