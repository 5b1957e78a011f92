"""Counts the runs in which an arm used the skills and MCP servers that it was given.

No verdict goes by these counts: the runs that chose to use something are no fair sample of the arm.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from episodes.analysis.report_types import TreatmentUse, UsedTreatment
from episodes.records.measures import Use
from episodes.records.run import Run
from versions.files.objects import Objects
from versions.units import plural

_NOUNS = {"skill": "skill", "server": "MCP server"}
_MAX_NAMED = 5


def uses_of(objects: Objects, run: Run) -> list[Use] | None:
    """Returns None for a run with no model, or from before uses were recorded."""
    return objects.get_json(run["used_doc"]) if "used_doc" in run else None


def by_arm(objects: Objects, arms: Mapping[str, Iterable[Run]]) -> list[TreatmentUse]:
    """Returns an entry for each arm that was given anything, counting its scored runs."""
    return [found for name, runs in arms.items() if (found := _of_arm(objects, name, runs))["runs"]]


def _of_arm(objects: Objects, arm: str, runs: Iterable[Run]) -> TreatmentUse:
    found: TreatmentUse = {"arm": arm, "used": 0, "runs": 0, "each": [], "is_a_command": False}
    each: dict[tuple[str, str], UsedTreatment] = {}
    for run in (run for run in runs if run["scored"]):
        given = [use for use in uses_of(objects, run) or () if use["given"]]
        found["runs"] += bool(given)
        found["used"] += any(use["count"] for use in given)
        found["is_a_command"] |= run.get("harness_kind") == "command"
        for use in given:
            kind, name = use["kind"], use["name"]
            counted = each.setdefault((kind, name), {"kind": kind, "name": name, "used": 0, "runs": 0})
            counted["runs"] += 1
            counted["used"] += bool(use["count"])
    return found | {"each": [each[key] for key in sorted(each)]}


def label(treatment: UsedTreatment) -> str:
    return f"the {_NOUNS[treatment['kind']]} {treatment['name']}"


def never_used(arms: Sequence[TreatmentUse]) -> Iterator[str]:
    """Yields a sentence for each arm that was given something that it never used."""
    for arm in arms:
        if not (unused := [each for each in arm["each"] if not each["used"]]):
            continue
        named = ", ".join(map(label, unused[:_MAX_NAMED]))
        named += f" and {len(unused) - _MAX_NAMED:,} more" if unused[_MAX_NAMED:] else ""
        sentence = f"{arm['arm']} never used {named} in its {plural(arm['runs'], 'run')}"
        sentence += f", so its results don't show whether using {'them' if unused[1:] else 'it'} helps."
        if arm["is_a_command"] and any(each["kind"] == "server" for each in unused):
            sentence += " A command's calls count only if it names its tools mcp__SERVER__TOOL."
        yield sentence
