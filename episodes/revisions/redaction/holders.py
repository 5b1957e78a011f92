"""Finds the runs and versions that contain given objects, to show what a redaction would affect."""

from collections.abc import Callable, Collection
from typing import Any

from episodes.records.kinds import Version
from episodes.records.run import Run, grader_of
from episodes.store import Store, amendments, catalog, find
from episodes.store.ledger import references
from versions.files import tree


class Holders:
    """Searches for `targets`, which are current object hashes, except below the folders in `beyond`.
    `edit` returns a manifest or a plan as it will be after the redaction."""

    def __init__(
        self,
        store: Store,
        targets: Collection[str],
        edit: Callable[[Any, str], Any] = lambda document, key: document,
        beyond: Collection[str] = (),
    ) -> None:
        self._store = store
        self._targets = targets
        self._edit = edit
        self._beyond = beyond
        self._reached: dict[references.Reference, bool] = {}
        self._documents: dict[str, tuple[Any, Any]] = {}

    def reach(self, value: object) -> bool:
        """Says whether a value names a target, at any depth. A revision's `replaced` list doesn't count."""
        return any(self._reaches(each) for each in references.direct(value) if each.key != "now_blob")

    def _reaches(self, reference: references.Reference) -> bool:
        if reference not in self._reached:
            objects, (key, name) = self._store.objects, reference
            found = objects.successor(name) in self._targets
            if not found and key.endswith("_tree") and objects.successor(name) not in self._beyond:
                entries = tree.read(objects, name).values()
                found = self.reach([{"_tree" if tree.subtree(e) else "_blob": e.hash} for e in entries])
            elif not found and key.endswith("_doc"):
                found = self.reach(objects.get_json(name))
            self._reached[reference] = found
        return self._reached[reference]

    def places_in(self, run: Run) -> list[str]:
        """Returns the parts of a run that hold a target: what it left, and what it was given."""
        revisions = amendments.revisions_of(self._store, run["run"]) if run["revision"] else []
        left = {
            "output": [{key: value} for key, value in run.items() if key in ("stdout_blob", "stderr_blob")],
            "answer": {"_blob": run.get("answer_blob")},
            "model traffic": {"_blob": run.get("traffic_blob")},
            "logs": {"_tree": run.get("logs_tree")},
            "curve": run.get("curves"),
            "files": {
                "_tree": run.get("workspace_tree"),
                "_blob": run.get("stamps_blob"),
                "_doc": run.get("skipped_doc"),
            },
            "machine": {"_doc": run.get("machine_doc")},
            "checks' results": [run.get("checks"), revisions],
        }
        found = [place for place, value in left.items() if self.reach(value)]
        if not found and self.reach(run):
            found.append("record")
        before, after = (self._given(run, side) for side in (0, 1))
        return found + [place for place, part in before.items() if part != after[place] or self.reach(part)]

    def _given(self, run: Run, side: int) -> dict[str, object]:
        manifest, grader = (self._read(v, "manifest_doc")[side] for v in (run["version"], grader_of(run)))
        plan = self._read(find.episode(self._store, run["episode"])["plan_doc"], "plan_doc")[side]
        task = manifest["tasks"][run["task"]]
        rules = [
            {key: value for key, value in each.items() if key not in ("prompt_blob", "starts", "redacted")}
            for each in (task, grader["tasks"][run["task"]])
        ]
        return {
            "prompt": {"_blob": task.get("prompt_blob")},
            "task": [rules, task.get("starts", {}).get(run["condition"])],
            "harness": manifest["harnesses"].get(run.get("harness")),
            "condition": manifest["conditions"].get(run["condition"]),
            "agent's settings": [agent for agent in plan["agents"] if agent["name"] == run["agent"]],
        }

    def _read(self, name: str, key: str) -> tuple[Any, Any]:
        if name not in self._documents:
            if len(self._documents) > 16:
                self._documents.clear()
            document = self._store.objects.get_json(name)
            is_a_target = self._store.objects.successor(name) in self._targets
            self._documents[name] = document, self._edit(document, key) if is_a_target else document
        return self._documents[name]

    def versions(self) -> list[Version]:
        """Returns the versions that hold a target, or whose rosters do."""
        store = self._store
        return [
            version
            for benchmark in catalog.benchmarks(store)
            for version in catalog.versions_of(store, benchmark)
            if self.reach([version, {"roster_doc": catalog.roster_of(store, version["version"])}])
        ]
