"""Compares an episode with an earlier one (`--against`), on the tasks that are the same and graded alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from episodes.analysis import changes, excluded_tasks, gate, report, report_warnings
from episodes.analysis.changes import Reader, Side
from episodes.analysis.report import ArmKey
from episodes.analysis.report_types import Comparison, Findings, Flip, LeftOut, Report, Verdict
from episodes.analysis.report_warnings import NotComparable
from episodes.records import labels
from episodes.records.kinds import Episode
from episodes.records.outcome import was_taken_out
from episodes.records.run import Run, grader_of
from episodes.store import Store, find, version_facts
from versions.errors import InputError
from versions.model.manifest import read_manifest
from versions.units import plural, show_share

_DIFFERENT_TIMES = (
    "These runs were made at different times, so the host or provider may have changed between them."
)


@dataclass
class _Pair:
    """Two arms' runs on the tasks in common."""

    baseline: str
    arm: str
    before: list[Run] = field(default_factory=list)
    after: list[Run] = field(default_factory=list)
    same: set[str] = field(default_factory=set)  # tasks on which both have the very same runs, through reuse
    overlap: int = 0  # other runs that both have, and that count on one side only
    unscored: list[str] = field(default_factory=list)  # tasks on which a side has no scored run


def compare_episodes(
    store: Store, episode: Episode, earlier: Episode, reader: Reader | None = None
) -> Report:
    sides = before, after = Side(store, earlier), Side(store, episode)
    tasks, left_out = _common_tasks(before, after)
    arms = [arm for arm in after.arms if arm in before.arms]
    if not arms:
        raise NotComparable(
            "the two episodes have no arm in common: no agent and condition of the same names"
        )
    names = {arm: labels.short_arm_name(*arm, after.plan["agents"], after.plan["conditions"]) for arm in arms}
    pairs = {
        arm: _pair(f"{name} (before)", name, before.runs_of(arm), after.runs_of(arm), tasks)
        for arm, name in names.items()
    }
    if not any(pair.after for pair in pairs.values()):
        raise NotComparable("the two episodes have no task on which an arm has scored runs in both")
    for pair in pairs.values():
        left_out += [
            LeftOut(task=t, reason=f"{pair.arm} has no scored run in one episode") for t in pair.unscored
        ]
    found = _findings(sides, list(pairs.values()))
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
            sides, [_pair(names[0], names[1], before.runs_of(first), after.runs_of(second), tasks)]
        )
    found["warnings"] += [f"The task {each['task']} is left out: {each['reason']}." for each in left_out[:20]]
    return found


def _common_tasks(before: Side, after: Side) -> tuple[list[str], list[LeftOut]]:
    if before.episode["episode"] == after.episode["episode"]:
        raise InputError("an episode can't be compared with itself", "runner episodes")
    if (before.episode["purpose"] == "rehearsal") != (after.episode["purpose"] == "rehearsal"):
        raise NotComparable("a rehearsal says nothing of a real episode, so the two can't be compared")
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


def _pair(baseline: str, arm: str, before: list[Run], after: list[Run], tasks: Sequence[str]) -> _Pair:
    """Pairs runs task by task. A run that both sides reuse counts on one, unless they have nothing else."""
    pair, by_task = _Pair(baseline, arm), [_by_task(runs) for runs in (before, after)]
    for task in tasks:
        old, new = (runs.get(task, []) for runs in by_task)
        old_ids, new_ids = ({run["run"] for run in runs if run["scored"]} for runs in (old, new))
        if not old_ids or not new_ids:
            pair.unscored.append(task)
            continue
        if old_ids == new_ids:
            pair.same.add(task)
        elif new_ids - old_ids:
            new = [run for run in new if run["run"] not in old_ids]
        else:
            old = [run for run in old if run["run"] not in new_ids]
        pair.overlap += 0 if task in pair.same else len(old_ids & new_ids)
        pair.before += old
        pair.after += new
    return pair


def _by_task(runs: list[Run]) -> dict[str, list[Run]]:
    found: dict[str, list[Run]] = {}
    for run in runs:
        found.setdefault(run["task"], []).append(run)
    return found


def _findings(sides: tuple[Side, Side], pairs: list[_Pair]) -> Findings:
    arms = {name: runs for p in pairs for name, runs in ((p.baseline, p.before), (p.arm, p.after))}
    runs = list({run["run"]: run for side in sides for run in side.runs}.values())
    warnings = [
        _DIFFERENT_TIMES,
        *report_warnings.of_runs(sides[0].store, [side.episode for side in sides], runs),
    ]
    if overlap := sum(pair.overlap for pair in pairs):
        warnings.append(f"Reused runs that are in both episodes, and count in only one here: {overlap}.")
    return report.between(
        sides[0].store,
        arms,
        [(p.baseline, p.arm) for p in pairs],
        warnings + report_warnings.of_models(arms),
        is_for_a_gate=True,
    )


def _flips(pair: _Pair, rows: Mapping[tuple[str, str | None], Comparison]) -> list[Flip]:
    """Returns the tasks on which the rate has moved, the greatest loss first."""

    def ids(runs: list[Run]) -> list[str]:
        return [run["run"] for run in sorted(runs, key=lambda run: run["outcome"] == "pass") if run["scored"]]

    before, after = _by_task(pair.before), _by_task(pair.after)
    moved = [(difference, task) for task in after if (difference := rows[pair.arm, task]["rate_difference"])]
    return [
        {
            "task": task,
            "arm": pair.arm,
            "baseline_passes": rows[pair.arm, task]["baseline_passes"],
            "baseline_runs": ids(before[task]),
            "passes": rows[pair.arm, task]["arm_passes"],
            "runs": ids(after[task]),
            "conclusion": rows[pair.arm, task]["conclusion"],
            "finding": rows[pair.arm, task]["finding"],
        }
        for _, task in sorted(moved)
    ]


def _verdict(pair: _Pair, row: Comparison, flips: list[Flip], earlier: Episode) -> Verdict:
    verdict: Verdict = {
        "kind": "regression",
        "metric": "pass_rate",
        "text": f"{pair.arm} is no worse than in episode {earlier['episode'][:8]}",
        "runs": [],
    }
    if not row["tasks"]:
        return verdict | {"verdict": "unjudged", "detail": "no task has scored runs of it in both episodes"}
    if len(pair.same) == row["tasks"]:
        return verdict | {"verdict": "held", "detail": "these are the same runs, reused"}
    change = show_share(row["rate_difference"], signed=True)
    verdict["detail"] = f"{row['finding']}; {change} on {plural(row['tasks'], 'task')}"
    if row["conclusion"] == "passes_less":
        worse = [
            f for f in flips if f["passes"] / len(f["runs"]) < f["baseline_passes"] / len(f["baseline_runs"])
        ]
        failing = [run for flip in worse for run in flip["runs"][: len(flip["runs"]) - flip["passes"]]]
        return verdict | {"verdict": "missed", "runs": failing}
    return verdict | {"verdict": "held" if row["enough_tasks"] else "skipped"}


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
