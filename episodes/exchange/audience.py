"""The rule of what a visitor may see. The shared viewer and the export both ask here."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from episodes.records.check_result import CheckResult
from episodes.records.kinds import Line
from episodes.records.run import Run
from episodes.store.ledger import references
from versions import tree
from versions.manifest import read_manifest
from versions.objects import Objects
from versions.text import without_colours

PRIVATE = ("hidden", "solutions", "traffic", "programs", "settings")  # what an owner may choose to show
_PRIVATE_KEYS = {
    "hidden_tree": "hidden",
    "solution_tree": "solutions",
    "traffic_blob": "traffic",
    "env_blob": "settings",
    "home_tree": "settings",
}
_SHORTEST_QUOTE = 10
_MARGIN = re.compile(r"^(?:[\s>|+]|E\s|\d+\s*\|)*")  # what test runners put before a line that they quote


@dataclass(frozen=True)
class Audience:
    shown: frozenset[str] = frozenset()  # of PRIVATE

    def sees_key(self, key: str) -> bool:
        """Says whether the objects that records and manifests name under this key may be seen."""
        return key not in _PRIVATE_KEYS or _PRIVATE_KEYS[key] in self.shown

    @property
    def sees_requests(self) -> bool:
        """Whether what a model was sent may be seen. It is read from the raw traffic, and is as private."""
        return self.sees_key("traffic_blob")

    @property
    def withheld_agents(self) -> tuple[str, ...]:
        """The agents whose work may not be seen: whatever `reference` left or printed is the solution."""
        return () if "solutions" in self.shown else ("reference",)

    def run(self, objects: Objects, run: Run) -> Run:
        """Returns the run without the names of the objects that this audience may not see."""
        if run.get("checks"):
            run = run | {
                "checks": self._checks(
                    objects, run.get("graded_by") or run["version"], run["task"], run["checks"]
                )
            }
        if run["agent"] not in self.withheld_agents:
            return run
        stripped: Run = _without_objects(run)
        return stripped | {
            "checks": [_without_objects(check) for check in run.get("checks", [])],
            "withheld": True,
        }

    def objects(self, objects: Objects, records: list[Line]) -> set[str]:
        """Returns the objects named by a whole ledger that this audience may see."""
        started = {record["run"]: record for record in records if record["kind"] == "started"}
        withheld = {run for run, record in started.items() if record["agent"] in self.withheld_agents}
        shown = [
            self._record(objects, record, started) for record in records if record.get("run") not in withheld
        ]
        # What stands for a redacted object is as private as that object was, so `now_blob` is not followed.
        walk = references.Walk(objects, keep=lambda key: self.sees_key(key) and key != "now_blob")
        public = {reference.hash for reference in walk(shown)}
        return public if "programs" in self.shown else public - references.fetched(objects, records)

    def _record(self, objects: Objects, record: Line, started: dict[str, Line]) -> Line:
        if record["kind"] == "graded":
            run = started[record["run"]]
            return record | {"checks": self._checks(objects, run["version"], run["task"], record["checks"])}
        if record["kind"] == "regrade":
            revisions = []
            for revision in record["revisions"]:
                changes, run = revision["changes"], started[revision["run"]]
                checks = self._checks(
                    objects, changes["graded_by"] or run["version"], run["task"], changes["checks"]
                )
                revisions.append(revision | {"changes": changes | {"checks": checks}})
            return record | {"revisions": revisions}
        return record

    def _checks(
        self, objects: Objects, version: str, task: str, checks: list[CheckResult]
    ) -> list[CheckResult]:
        """Returns the checks without any output that quotes a line of the hidden files, as a failing test does."""
        if "hidden" in self.shown:
            return checks
        return [
            check | {"output_blob": None, "tests_doc": None, "withheld": True}
            if (blob := check.get("output_blob"))
            and _quotes(objects, blob, _hidden_lines(objects, version, task))
            else check
            for check in checks
        ]


OWNER = Audience(frozenset(PRIVATE))


def _without_objects(fields: Mapping[str, object]) -> Any:
    return {
        key: value
        for key, value in fields.items()
        if not key.endswith(("_blob", "_tree", "_doc", "captures"))
    }


@functools.lru_cache(64)
def _hidden_lines(objects: Objects, version: str, task: str) -> frozenset[str]:
    hidden = read_manifest(objects, version)["tasks"][task].get("hidden_tree")
    texts = (objects.text(entry.hash, 1 << 20) for _, entry in tree.walk(objects, hidden) if entry.is_file)
    lines = (_MARGIN.sub("", line).strip() for text in texts for line in text.splitlines())
    return frozenset(line for line in lines if len(line) >= _SHORTEST_QUOTE)


def _quotes(objects: Objects, blob: str, hidden: frozenset[str]) -> bool:
    lines = without_colours(objects.text(blob, 64 << 20)).splitlines() if hidden else []
    return any(_MARGIN.sub("", line).strip() in hidden for line in lines)
