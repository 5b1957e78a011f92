"""Compares an episode with an earlier one (`--against`), on the tasks that are the same and graded alike."""

import math
from collections.abc import Mapping, Sequence

from episodes.analysis import before_after, changes, excluded_tasks, gate, report, report_warnings
from episodes.analysis.before_after import Pair
from episodes.analysis.changes import Reader, Side
from episodes.analysis.report import ArmKey
from episodes.analysis.report_types import Comparison, Findings, Flip, LeftOut, Report, Verdict, difference_of
from episodes.analysis.report_warnings import NotComparable
from episodes.analysis.stats.multiple_testing import DIRECTIONS, ENOUGH_TASKS
from episodes.analysis.tables import figures
from episodes.records import labels, scoring
from episodes.records.kinds import Episode
from episodes.records.outcome import was_taken_out
from episodes.records.run import Run, grader_of
from episodes.store import Store, find, status, version_facts
from versions.errors import InputError
from versions.model.manifest import read_manifest
from versions.units import plural

_DIFFERENT_TIMES = (
    "These runs were made at different times, so the host or provider may have changed between them."
)


def compare_episodes(
    store: Store, episode: Episode, earlier: Episode, reader: Reader | None = None
) -> Report:
    if status.started(episode) < status.started(earlier):
        raise NotComparable(
            f"episode {earlier['episode'][:8]} started after {episode['episode'][:8]}, so it can't stand for “before”",
            f"runner report {earlier['episode'][:8]} --against {episode['episode'][:8]}",
        )
    sides = before, after = Side(store, earlier), Side(store, episode)
    tasks, left_out = _common_tasks(before, after)
    arms = [arm for arm in after.arms if arm in before.arms]
    if not arms:
        raise NotComparable(
            "the two episodes have no arm in common: no agent and condition of the same names"
        )
    names = {arm: labels.short_arm_name(*arm, after.plan["agents"], after.plan["conditions"]) for arm in arms}
    pairs = {arm: _pair(sides, (f"{name} (before)", name), (arm, arm), tasks) for arm, name in names.items()}
    if not any(pair.after for pair in pairs.values()):
        reason = next(reason for pair in pairs.values() for reason in pair.left_out.values())
        raise NotComparable(f"the two episodes have no task on which an arm can be compared: {reason}")
    for pair in pairs.values():
        left_out += [LeftOut(task=task, reason=reason) for task, reason in pair.left_out.items()]
    found = _findings(sides, list(pairs.values()), is_for_a_gate=True)
    for side, other, where in ((after, before, "the earlier episode"), (before, after, "this episode")):
        if alone := [labels.arm_name(*arm, by_hand=False) for arm in side.arms if arm not in other.arms]:
            found["warnings"].append(f"Not compared, as they are not in {where}: {', '.join(alone)}.")
    rows = {(row["arm"], row["task"]): row for row in found["comparisons"]}
    flips = {pair.arm: _flips(pair, rows) for pair in pairs.values()}
    return {
        "episode": episode["episode"],
        "version": episode["version"],
        "label": find.label(find.version(store, episode["version"])),
        "baseline": None,
        "episodes": [episode["episode"]],
        "verdicts": [
            *(
                _with_voids(
                    _verdict(p, rows[p.arm, None], flips[p.arm], earlier),
                    before.runs_of(arm),
                    after.runs_of(arm),
                )
                for arm, p in pairs.items()
            ),
            *gate.verdicts(store, episode)["verdicts"],
        ],
        **excluded_tasks.for_report(store.objects, episode["excluded"], with_tests=reader is None),
        **found,
        "against": {
            "episode": earlier["episode"],
            "version": earlier["version"],
            "label": find.label(find.version(store, earlier["version"])),
            "tasks": tasks,
            "changes": [c for arm in arms for c in changes.of_arm(sides, arm, names[arm], tasks, reader)],
            "flipped": [flip for each in flips.values() for flip in each],
            "left_out": sorted(left_out, key=lambda each: each["task"]),
        },
    }


def two_arms(store: Store, baseline: tuple[Episode, ArmKey], other: tuple[Episode, ArmKey]) -> Findings:
    """Compares any two arms. Where a report compares them, the verdict is that report's."""
    (earlier, first), (episode, second) = baseline, other
    if earlier["episode"] == episode["episode"]:
        return report.build_report(store, episode, focus=(first, second))
    sides = before, after = Side(store, earlier), Side(store, episode)
    tasks, left_out = _common_tasks(before, after)
    if first == second:
        name = labels.short_arm_name(*first, after.plan["agents"], after.plan["conditions"])
        found = report.only_pair(compare_episodes(store, episode, earlier), f"{name} (before)", name)
    else:
        names = [
            f"{labels.arm_name(*arm, e['purpose'] == 'by_hand')} · {e['episode'][:6]}"
            for e, arm in (baseline, other)
        ]
        found = _findings(
            sides, [_pair(sides, (names[0], names[1]), (first, second), tasks)], is_for_a_gate=False
        )
    found["warnings"] += [f"The task {each['task']} is left out: {each['reason']}." for each in left_out[:20]]
    return found


def _common_tasks(before: Side, after: Side) -> tuple[list[str], list[LeftOut]]:
    if before.episode["episode"] == after.episode["episode"]:
        raise InputError("an episode can't be compared with itself", "runner episodes")
    if (before.episode["purpose"] == "rehearsal") != (after.episode["purpose"] == "rehearsal"):
        raise NotComparable("a rehearsal says nothing of a real episode, so the two can't be compared")
    if "fork" in (before.episode["purpose"], after.episode["purpose"]):
        raise NotComparable("forks start from one chosen run, so they can't be compared with another episode")
    graders = [_graders(side) for side in (before, after)]
    reasons = {
        task: _why_not_comparable(task, before, after, graders[0].get(task), graders[1].get(task))
        for task in sorted(graders[0].keys() | graders[1].keys())
    }
    left_out = [LeftOut(task=task, reason=reason) for task, reason in reasons.items() if reason]
    if len(left_out) == len(reasons):
        why = "; ".join(f"{each['task']}: {each['reason']}" for each in left_out[:5])
        raise NotComparable(
            f"the two episodes have no task in common ({why}{'; ...' if len(left_out) > 5 else ''})",
            "if only checks have changed, regrade the earlier episode with them",
        )
    return [task for task, reason in reasons.items() if not reason], left_out


def _graders(side: Side) -> dict[str, set[str]]:
    """Returns the versions whose checks gave the verdicts on each task of an episode."""
    found: dict[str, set[str]] = {task: set() for task in side.plan["tasks"]}
    for run in side.runs:
        if run["scored"]:
            found[run["task"]].add(grader_of(run))
    return found


def _why_not_comparable(
    task: str, before: Side, after: Side, old: set[str] | None, new: set[str] | None
) -> str | None:
    objects = after.store.objects

    def hashes(*versions: str) -> set[str]:
        return {version_facts.task_hashes(objects, version)[task] for version in versions}

    if old is None or new is None:
        return "it is not in the earlier episode" if old is None else "it is not in this episode"
    for side, where in ((after, "this episode"), (before, "the earlier episode")):
        if excluded := side.episode["excluded"].get(task):
            return f"it is {excluded['reason']} in {where}"
    if not old or not new:
        return f"it has no scored run in {'this' if old else 'the earlier'} episode"
    if len(hashes(*old, *new)) == 1:
        return None
    if len(hashes(before.episode["version"], after.episode["version"])) == 1 or len(hashes(*old, *new)) > 2:
        return "it was graded by different checks, after a regrade"
    manifests = (read_manifest(objects, min(versions)) for versions in (old, new))
    return f"its {', '.join(changes.of_task(next(manifests), next(manifests), task))} changed"


def _pair(
    sides: tuple[Side, Side], names: tuple[str, str], arms: tuple[ArmKey, ArmKey], tasks: Sequence[str]
) -> Pair:
    before, after = (side.runs_of(arm) for side, arm in zip(sides, arms, strict=True))
    unchanged = changes.unchanged_on(sides, arms[0], tasks) if arms[0] == arms[1] else set()
    return before_after.pair(names, before, after, tasks, unchanged, sides[1].episode["episode"])


def _findings(sides: tuple[Side, Side], pairs: list[Pair], is_for_a_gate: bool) -> Findings:
    arms = {name: runs for p in pairs for name, runs in ((p.baseline, p.before), (p.arm, p.after))}
    runs = list({run["run"]: run for side in sides for run in side.runs}.values())
    warnings = [
        _DIFFERENT_TIMES,
        *report_warnings.of_runs(sides[0].store, [side.episode for side in sides], runs),
    ]
    if aside := sum(pair.set_aside for pair in pairs):
        warnings.append(
            f"Runs left off a side, so that none from now is older than one from before: {aside}."
        )
    warnings += [
        f"{pair.arm} is another build than before, and on {plural(pair.reversed, 'task')} its runs are the older ones."
        for pair in pairs
        if pair.reversed and is_for_a_gate
    ]
    return report.between(
        sides[0].store,
        arms,
        [(p.baseline, p.arm) for p in pairs],
        warnings + report_warnings.of_models(arms),
        is_for_a_gate=is_for_a_gate,
    )


def _flips(pair: Pair, rows: Mapping[tuple[str, str | None], Comparison]) -> list[Flip]:
    """Returns the tasks on which the rate or the score has moved, the greatest loss first."""

    def ids(runs: list[Run]) -> list[str]:
        return [run["run"] for run in sorted(runs, key=_merit) if run["scored"]]

    before, after = before_after.by_task(pair.before), before_after.by_task(pair.after)
    moved = [(difference, task) for task in after if (difference := difference_of(rows[pair.arm, task]))]
    flips = []
    for difference, task in sorted(moved):
        row = rows[pair.arm, task]
        flip: Flip = {
            "task": task,
            "arm": pair.arm,
            "change": "lost" if difference < 0 else "gained",
            "baseline_passes": row["baseline_passes"],
            "baseline_runs": ids(before[task]),
            "passes": row["arm_passes"],
            "runs": ids(after[task]),
            "conclusion": row["conclusion"],
            "finding": row["finding"],
        }
        if "arm_score" in row:
            flip |= {"baseline_score": row["baseline_score"], "score": row["arm_score"]}
        flips.append(flip)
    return flips


def _merit(run: Run) -> float:
    score = scoring.score_of(run)
    return -math.inf if score is None else score


def _bar(flip: Flip) -> float:
    """Returns the score below which a run is to blame for a lost task."""
    score = flip.get("baseline_score")
    return 1 if score is None else score


def _verdict(pair: Pair, row: Comparison, flips: list[Flip], earlier: Episode) -> Verdict:
    verdict: Verdict = {
        "kind": "regression",
        "metric": "score" if "arm_score" in row else "pass_rate",
        "text": f"{pair.arm} is not shown to be worse than in episode {earlier['episode'][:8]}",
        "runs": [],
    }
    if not row["tasks"]:
        return verdict | {"verdict": "unjudged", "detail": "no task has runs of it from before and from now"}
    if len(pair.same) == row["tasks"]:
        return verdict | {
            "verdict": "held",
            "detail": "it has not run since: these are the same runs, reused",
        }
    lost = [flip for flip in flips if flip["change"] == "lost"]
    alone = [flip for flip in lost if flip["conclusion"] in DIRECTIONS]  # tested only where tasks are few
    is_worse = DIRECTIONS.get(row["conclusion"]) == -1
    is_enough = row["enough_tasks"] or (row["tasks"] >= ENOUGH_TASKS and not lost)
    finding = row["finding"] if row["enough_tasks"] or not is_enough else "no task was lost"
    if alone and not is_worse:
        finding = f"{alone[0]['finding']} on {', '.join(flip['task'] for flip in alone)}"
    verdict["detail"] = (
        f"{finding}; {figures.difference(row)} on {plural(row['tasks'], 'task')}{figures.difference_span(row)};"
        f" {len(lost)} lost, {len(flips) - len(lost)} gained"
        + ("; its runs are the older ones, of a build that was restored" if pair.reversed else "")
    )
    if is_worse or alone:
        merits = {run["run"]: _merit(run) for run in pair.after}
        worse = [
            run for flip in (lost if is_worse else alone) for run in flip["runs"] if merits[run] < _bar(flip)
        ]
        return verdict | {"verdict": "missed", "runs": worse}
    if task := _crashed_for_free(pair):
        detail = f"it left no number on {task}, which counts as no less than before; {verdict['detail']}"
        return verdict | {"verdict": "unjudged", "detail": detail}
    return verdict | {"verdict": "held" if is_enough else "skipped"}


def _crashed_for_free(pair: Pair) -> str | None:
    """Returns a task whose runs now all lack a number, and so count as the negative score that all had before."""
    before, after = (
        before_after.by_task(run for run in runs if run["scored"]) for runs in (pair.before, pair.after)
    )
    for task, runs in after.items():
        was, now = ({_merit(run) for run in side} for side in (before[task], runs))
        if now == {-math.inf} and len(was) == 1 and -math.inf < min(was) < 0:
            return task
    return None


def _with_voids(verdict: Verdict, before: list[Run], after: list[Run]) -> Verdict:
    """Names voided failures in a verdict, and leaves it unjudged if voiding emptied a task.
    Otherwise voiding the runs that got worse would pass a gate."""
    scored_before, scored_now = ({run["task"] for run in runs if run["scored"]} for runs in (before, after))
    voided = [
        run
        for run in after
        if was_taken_out(run) and run["outcome"] != "pass" and run["task"] in scored_before
    ]
    if not voided:
        return verdict
    detail = (
        f"{verdict['detail']}; voided runs that did not pass: {' '.join(run['run'][:8] for run in voided)}"
    )
    if verdict["verdict"] != "missed" and (emptied := {run["task"] for run in voided} - scored_now):
        return verdict | {"verdict": "unjudged", "detail": f"voiding left no run of {min(emptied)}; {detail}"}
    return verdict | {"detail": detail}
