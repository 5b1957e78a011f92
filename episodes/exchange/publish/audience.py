"""Filters runs and manifests down to what a visitor may see, for the shared viewer, exports and audits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from episodes.exchange.publish import origins
from episodes.exchange.publish.origins import Origin, Table
from episodes.records.check_result import CheckResult
from episodes.records.run import Run, grader_of
from episodes.store.ledger import references
from versions.files.objects import Objects, withheld_name
from versions.model.manifest import Manifest
from versions.model.roster import Agent


@dataclass(frozen=True)
class Audience:
    shown: frozenset[str] = frozenset()  # of `origins.INCLUDABLE`

    def sees(self, origin: Origin) -> bool:
        return origin <= self.shown

    @property
    def sees_requests(self) -> bool:
        """Whether what a model was sent may be seen. It is read from the raw traffic, and is as private."""
        return self.sees(origins.TRAFFIC)

    @property
    def withheld_agents(self) -> tuple[str, ...]:
        return () if self.sees(origins.of_agent("reference")) else ("reference",)

    def sees_messages(self, objects: Objects, run: Run) -> bool:
        """Says whether a transcript may show what the harness wrote to the model."""
        return self.sees_requests or self.sees(origins.of_messages(objects, run))

    def run(self, objects: Objects, run: Run) -> Run:
        """Returns the run without the names of the objects that this audience may not see.

        It keeps the traffic of a run whose work may be seen, since the transcript is made from that.
        """
        if self == OWNER:
            return run
        table = {**origins.of_work(run["agent"]), "traffic_blob": origins.of_agent(run["agent"])}
        shown: Run = self._filtered(run, table, lambda _: None, skipped=("checks", "original", "curves"))
        if "checks" in run:
            shown["checks"] = [self._check(objects, run, check) for check in run["checks"]]
        if "curves" in run:
            shown["curves"] = [
                self._filtered(
                    kept, origins.of_curve(objects, run["task"], kept["checked_by"]), lambda _: None
                )
                for kept in run["curves"]
            ]
        if run["agent"] in self.withheld_agents:
            shown["withheld"] = True
        if not self.sees_messages(objects, run):
            shown["context_withheld"] = True
        return shown

    def _check(self, objects: Objects, run: Run, check: CheckResult) -> CheckResult:
        table = origins.of_check(objects, check, run["agent"], run["task"], grader_of(run))
        shown: CheckResult = self._filtered(check, table, lambda _: None)
        if "captures" in shown:
            shown["captures"] = [capture for capture in shown["captures"] if "image_blob" in capture]
        return shown if shown == check else shown | {"withheld": True}

    def manifest(self, manifest: Manifest) -> Manifest:
        """Returns a manifest in which each private object has an alias that can be compared but not read."""
        if self == OWNER:
            return manifest
        shown: Manifest = self._filtered(
            manifest, {}, withheld_name, skipped=("harnesses", "conditions", "tasks")
        )
        shown["conditions"] = self._filtered(manifest["conditions"], origins.OPTIONS, withheld_name)
        shown["harnesses"] = {
            name: self._filtered(harness, origins.of_harness(harness), withheld_name)
            for name, harness in manifest["harnesses"].items()
        }
        shown["tasks"] = {}
        for name, task in manifest["tasks"].items():
            shown["tasks"][name] = self._filtered(
                task, origins.TASK, withheld_name, skipped=("toolchain", "shelf", "grader")
            )
            if "grader" in task:
                shown["tasks"][name]["grader"] = self._filtered(task["grader"], origins.GRADER, withheld_name)
            if "shelf" in task:
                shown["tasks"][name]["shelf"] = self._filtered(task["shelf"], origins.SHELF, withheld_name)
            if task.get("toolchain"):
                shown["tasks"][name]["toolchain"] = self._filtered(
                    task["toolchain"], origins.TOOLCHAIN, withheld_name
                )
        return shown

    def agent(self, agent: Agent) -> Agent:
        shown: Agent = self._filtered(agent, origins.OPTIONS, withheld_name)
        return shown

    def _filtered(
        self, value: object, table: Table, instead: Callable[[str], str | None], skipped: tuple[str, ...] = ()
    ) -> Any:
        """Copies a value with something else, or with nothing, in place of each object that may not be seen."""
        if isinstance(value, list):
            return [self._filtered(inner, table, instead) for inner in value]
        if not isinstance(value, Mapping):
            return value
        copy = {}
        for key, inner in value.items():
            if not references.is_reference(key, inner):
                is_nested = isinstance(inner, dict | list) and key not in skipped
                copy[key] = self._filtered(inner, table, instead) if is_nested else inner
            elif shown := inner if self.sees(table.get(key, origins.UNKNOWN)) else instead(inner):
                copy[key] = shown
        return copy


OWNER = Audience(frozenset(origins.INCLUDABLE) | origins.UNKNOWN)
