"""`runner gate`: passes or fails an episode on its claims and red lines, with JUnit output and history."""

import re
from collections import Counter
from typing import NotRequired, TypedDict
from xml.etree import ElementTree

from episodes.analysis import claims, excluded_tasks, report_warnings
from episodes.analysis.report_types import Against, Verdict
from episodes.records.kinds import Episode
from episodes.records.plan import read_plan
from episodes.store import Store, catalog, find, runs, status, version_facts
from episodes.store.status import Status


class Gate(Status):
    ok: bool
    verdicts: list[Verdict]
    against: NotRequired[Against]


class ClaimCount(TypedDict):
    """How one claim or red line has fared over a version's episodes."""

    text: str
    held: int
    episodes: int
    unjudged: int


class VersionGates(TypedDict):
    version: str
    label: str
    counts: list[ClaimCount]
    episodes: list[Gate]


def verdicts(store: Store, episode: Episode) -> Gate:
    """Judges an episode's claims and red lines.
    What can't be judged fails, or stopping an episode or voiding a run would pass the gate."""
    state, plan = status.episode_status(store, episode), read_plan(store.objects, episode["plan_doc"])
    passed_over = runs.among(store, plan.get("passed_over", []))
    chosen = _reinstated([run["run"] for run in passed_over if run["scored"]])
    chosen += excluded_tasks.verdicts(episode["excluded"], plan["tasks"])
    if not plan["claims"] and not plan["red_lines"]:
        return decided(state, chosen)
    attempts = list(runs.counted_in(store, episode["episode"], unfinished=True))
    attempts += [run | {"redone": False} for run in passed_over if run["voided"]]  # red lines name them
    tasks = len(version_facts.task_hashes(store.objects, episode["version"]))
    found = claims.judge(plan, attempts, state["status"] == "finished", tasks, episode["excluded"].keys())
    try:
        report_warnings.refuse_unless_graded_alike(store, [episode])
    except report_warnings.NotComparable as error:
        found = [each | {"verdict": "unjudged", "detail": error.message, "runs": []} for each in found]
    return decided(state, found + chosen)


def _reinstated(left_out: list[str]) -> list[Verdict]:
    """Fails the gate if a run that `--reuse` left out as void has been reinstated, since that would let
    someone choose the results."""
    if not left_out:
        return []
    detail = "runs that were void when it was planned have been reinstated; run it again with --reuse"
    return [
        {
            "kind": "reuse",
            "text": "every matching run is reused",
            "verdict": "missed",
            "detail": detail,
            "runs": left_out,
        }
    ]


def decided(state: Status, found: list[Verdict]) -> Gate:
    ok = state["status"] == "finished" and all(verdict["verdict"] in ("held", "skipped") for verdict in found)
    return {**state, "ok": ok, "verdicts": found}


def junit(gate: Gate) -> bytes:
    def clean(text: str) -> str:
        return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)

    unfinished: Verdict = {
        "kind": "episode",
        "text": "is finished",
        "verdict": "missed",
        "detail": gate["status"],
        "runs": [],
    }
    cases = gate["verdicts"] if gate["status"] == "finished" else [*gate["verdicts"], unfinished]
    failures = sum(case["verdict"] not in ("held", "skipped") for case in cases)
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites,
        "testsuite",
        name=f"{gate['label']} {gate['episode']}",
        tests=str(len(cases)),
        failures=str(failures),
    )
    for verdict in cases:
        case = ElementTree.SubElement(
            suite, "testcase", classname=verdict["kind"], name=clean(verdict["text"])
        )
        if verdict["verdict"] != "held":
            tag = "skipped" if verdict["verdict"] == "skipped" else "failure"
            ElementTree.SubElement(
                case, tag, message=clean(f"{verdict['verdict']}: {verdict['detail']}")
            ).text = "\n".join(verdict["runs"])
    return bytes(ElementTree.tostring(suites, "utf-8", xml_declaration=True))


def history(store: Store, benchmark: str) -> list[VersionGates]:
    """Returns every episode of every version, newest first. Nothing is counted across versions."""
    found: list[VersionGates] = []
    for version in catalog.versions_of(store, benchmark):
        gates = [
            verdicts(store, episode) for episode in reversed(status.episodes_of(store, version["version"]))
        ]
        tallies: dict[str, Counter[str]] = {}
        for gate in gates:
            for verdict in gate["verdicts"] if gate["purpose"] == "benchmark" else ():
                tallies.setdefault(verdict["text"], Counter())[verdict["verdict"]] += 1
        counts = [
            ClaimCount(text=text, held=n["held"], episodes=n.total(), unjudged=n["unjudged"] + n["skipped"])
            for text, n in tallies.items()
        ]
        found.append(
            {"version": version["version"], "label": find.label(version), "counts": counts, "episodes": gates}
        )
    return found
