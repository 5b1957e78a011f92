"""Recomputes a published site's scores from its ledger, and compares them with its JSON pages."""

import re
from collections.abc import Iterator
from typing import Any, TypedDict

import orjson

from episodes.analysis.report_types import EpisodeArm
from episodes.analysis.stats import rates
from episodes.exchange.audit import consistency
from episodes.exchange.audit.mirror import Mirror
from episodes.records import labels, outcome
from episodes.records.kinds import Episode
from episodes.records.plan import Slot, paid_attempts, read_plan
from episodes.records.run import Run
from episodes.store import Store, amendments, find, runs, status

# Every release writes this, so it can be checked on a site whose pages can't be made again.
_HEADLINE = re.compile(r'<p class="lead"><span class="badge (\w+)">([^<]*)</span>')


class Scores(TypedDict):
    episode: str
    label: str
    purpose: str
    status: str
    arms: list[EpisodeArm]


def check_scores(store: Store, mirror: Mirror) -> list[Scores]:
    found: list[Scores] = []
    for problem in consistency.of_records(store.records()):
        mirror.fault(problem)
    for state in reversed(status.newest(store)):
        episode = find.episode(store, name := state["episode"])
        arms, attempts = rates.by_arm(store, name), runs.of_episode(store, name)
        found.append(
            {
                "episode": name,
                "label": state["label"],
                "purpose": state["purpose"],
                "status": state["status"],
                "arms": arms,
            }
        )
        for problem in (
            *_against_its_plan(store, episode, state, attempts),
            *_against_its_page(store, mirror, name, arms),
        ):
            mirror.fault(f"episode {name} {problem}")
        for run in (run for run in attempts if run["state"] == "graded"):
            for problem in _of_run(store, mirror, run):
                mirror.fault(f"run {run['run']} {problem}")
    return found


def _against_its_plan(
    store: Store, episode: Episode, state: status.Status, attempts: list[Run]
) -> Iterator[str]:
    """Yields signs that a run was dropped from a rewritten ledger: its plan or a retry still names it."""
    plan, ids = read_plan(store.objects, episode["plan_doc"]), {run["run"] for run in attempts}
    slots, filled = (
        set(map(Slot._make, plan["order"])),
        [Slot.from_run(r) for r in attempts if r["state"] == "graded" and outcome.fills_its_slot(r)],
    )
    if len(plan["order"]) != episode["planned"] or len(plan.get("reused", ())) != episode["reused_runs"]:
        yield "does not have as many attempts as its plan"
    if any(count != paid_attempts(plan, task) for task, count in episode["skipped"].items()):
        yield "skips other attempts than those of its excluded tasks"
    if len(set(filled)) < len(filled) or not slots.issuperset(map(Slot.from_run, attempts)):
        yield "has a run that its plan has no place for"
    if (
        episode["progress"]
        and episode["progress"][-1]["event"] == "finished"
        and state["status"] != "finished"
    ):
        yield f"finished, but the ledger has only {state['filled']} of its {state['planned']} attempts: a run was dropped"
    for run in attempts:
        if run["retry_of"] and run["retry_of"] not in ids:
            yield f"lacks the run {run['retry_of']}, which {run['run']} took the place of"


def _json(mirror: Mirror, path: str) -> Any:
    try:
        return orjson.loads(copy) if (copy := mirror.page(path)) else None
    except orjson.JSONDecodeError:
        return None


def _shown(page: Any, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the keys that some row of a page has. An earlier release's pages have no scores."""
    rows = [row for row in page if isinstance(row, dict)] if isinstance(page, list) else []
    return tuple(key for key in keys if any(key in row for row in rows))


def _rows(items: Any, keys: tuple[str, ...]) -> list[str] | None:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    return sorted(repr([item.get(key) for key in keys]) for item in items)


def _against_its_page(store: Store, mirror: Mirror, episode: str, arms: list[EpisodeArm]) -> Iterator[str]:
    if not isinstance(page := _json(mirror, f"episodes/{episode}.json"), dict):
        yield "has no page"
        return
    totals = ("arm", "passes", "scored", "rate", *_shown(page.get("arms"), ("mean_score",)))
    # A page has no arms if its runs were graded by different checks.
    if page.get("arms") != [] and _rows(page.get("arms"), totals) != _rows(arms, totals):
        yield "has other scores on its page than the ledger gives"
    counted = [{"id": run["run"], **run} for run in runs.counted_in(store, episode)]
    keys = ("id", "outcome", "scored", *_shown(page.get("runs"), ("score",)))
    if _rows(page.get("runs"), keys) != _rows(counted, keys):
        yield "has other runs on its page than in the ledger"


def _of_run(store: Store, mirror: Mirror, run: Run) -> Iterator[str]:
    yield from consistency.of_run(run, amendments.revisions_of(store, run["run"]))
    shown = [_json(mirror, f"runs/{run['run']}.json")]
    keys = ("outcome", "scored", "voided", *_shown(shown, ("score",)))
    if _rows(shown, keys) != _rows([run], keys):
        yield "has no page, or another outcome there than in the ledger"
    page, word = mirror.page(f"runs/{run['run']}/index.html"), labels.standing(run)
    if not page or _HEADLINE.findall(page.decode(errors="replace")) != [(word, word.replace("_", " "))]:
        yield "has a page that is not headed by its outcome"
