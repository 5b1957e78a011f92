"""Claims and red lines, for one episode and across a benchmark's history."""

import re
from collections import Counter
from xml.etree import ElementTree

from episodes.analysis import claims
from episodes.store import Store, find, status
from versions.objects import Json


def verdicts(store: Store, episode: Json) -> Json:
    """What can't be judged doesn't pass, or stopping an episode or voiding a run would be a way through."""
    state, plan = status.of(store, episode), store.objects.get_json(episode["plan_doc"])
    runs = find.runs(store, "episode", episode["episode"]) if plan["claims"] or plan["red_lines"] else []
    tasks = len(store.objects.get_json(episode["version"])["tasks"]) if plan["claims"] else 0
    found = claims.judge(plan, runs, state["status"] == "finished", tasks)
    ok = state["status"] == "finished" and all(verdict["verdict"] in ("held", "skipped") for verdict in found)
    return state | {"ok": ok, "verdicts": found}


def junit(gate: Json) -> bytes:
    def clean(text: str) -> str:
        return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)

    unfinished = {
        "kind": "episode",
        "text": "is finished",
        "verdict": "missed",
        "detail": gate["status"],
        "runs": [],
    }
    cases = gate["verdicts"] + [unfinished] * (gate["status"] != "finished")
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


def history(store: Store, benchmark: str) -> list[Json]:
    """Every episode of every version, newest first. Nothing is counted across versions."""
    found = []
    for version in store.index.docs(
        "SELECT doc FROM versions WHERE name = ? ORDER BY number DESC", benchmark
    ):
        episodes = store.index.docs(
            "SELECT doc FROM episodes WHERE version = ? ORDER BY seq DESC", version["version"]
        )
        gates = [verdicts(store, episode) for episode in episodes]
        tallies: dict[str, Counter[str]] = {}
        for gate in gates:
            for verdict in gate["verdicts"] if gate["purpose"] == "benchmark" else ():
                tallies.setdefault(verdict["text"], Counter())[verdict["verdict"]] += 1
        counts = [
            {"text": text, "held": n["held"], "episodes": n.total(), "unjudged": n["unjudged"] + n["skipped"]}
            for text, n in tallies.items()
        ]
        found.append(
            {"version": version["version"], "label": find.label(version), "counts": counts, "episodes": gates}
        )
    return found
