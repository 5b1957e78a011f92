"""Builds the report on an episode, or on all of a version's: pass rates, scores, comparisons and warnings."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

from episodes.analysis import claims, excluded_tasks, gate, report_warnings, treatments
from episodes.analysis.report_types import Findings, Medians, Report, ReportedArm, TagRate
from episodes.analysis.stats import comparisons, entropy, rates, scale
from episodes.analysis.stats.comparisons import Sample
from episodes.analysis.stats.multiple_testing import ENOUGH_RUNS
from episodes.analysis.stats.scale import Scale
from episodes.records import labels, outcome
from episodes.records.kinds import POOLED, Episode, Version
from episodes.records.measures import Process
from episodes.records.plan import Plan, compared, read_plan
from episodes.records.run import Run, as_first_recorded, counts_uncorrected, grader_of
from episodes.store import Store, amendments, find, status
from episodes.store import runs as stored_runs
from versions.choices import picked
from versions.model.manifest import read_manifest
from versions.units import show_share

type ArmKey = tuple[str, str]  # an agent and a condition


def build_report(
    store: Store,
    target: Episode | Version,
    baseline: str | None = None,
    focus: tuple[ArmKey, ArmKey] | None = None,
    intervals: bool = True,
    with_tests: bool = True,
) -> Report:
    """Returns a report. `focus` keeps only one baseline and arm, with the whole report's verdict on them.
    `intervals=False` skips the confidence intervals, which are slow and which no verdict needs.
    `with_tests=False` withholds the names of flaky tests."""
    version = find.version(store, target["version"])
    everything = status.episodes_of(store, target["version"])
    episodes = [target] if "episode" in target else [e for e in everything if e["purpose"] in POOLED]
    report_warnings.refuse_unless_graded_alike(store, episodes)
    counted = (run for episode in episodes for run in stored_runs.counted_in(store, episode["episode"]))
    excluded = excluded_tasks.among(store, episodes)
    runs = [
        outcome.excluded(run, excluded[run["task"]]["reason"]) if run["task"] in excluded else run
        for run in {run["run"]: run for run in counted}.values()
    ]
    plans = [read_plan(store.objects, episode["plan_doc"]) for episode in episodes]
    arms, pairs = _arms(plans, runs, baseline)
    warnings = (
        excluded_tasks.warnings(excluded)
        + report_warnings.of_runs(store, episodes, runs)
        + report_warnings.of_models(arms)
    )
    if "episode" not in target and len(everything) > len(episodes):
        warnings.append(
            f"Episodes that validate, rehearse, fork or were done by hand are left out: {len(everything) - len(episodes)}."
        )
    if focus:
        first, second = (_name_of(key, arms) for key in focus)
        others = [pair for pair in pairs if set(pair) != {first, second}]
        found = only_pair(between(store, arms, [(first, second), *others], warnings), first, second)
    else:
        found = between(store, arms, pairs, warnings, intervals)
    _count_late_passes(store, found["arms"], arms)
    return {
        "episode": target["episode"] if "episode" in target else None,
        "version": target["version"],
        "label": find.label(version),
        "baseline": baseline,
        "episodes": [episode["episode"] for episode in episodes],
        "verdicts": gate.verdicts(store, target)["verdicts"] if "episode" in target else [],
        "tags": list(_by_tag(plans, {arm["arm"]: arms[arm["arm"]] for arm in found["arms"]})),
        **excluded_tasks.for_report(store.objects, excluded, with_tests),
        **found,
    }


def _by_tag(plans: list[Plan], arms: dict[str, list[Run]]) -> Iterator[TagRate]:
    """Goes by the tags that each task had when it last ran."""
    tags: dict[str, set[str]] = {}
    for plan in plans:
        tags = {tag: tasks - {*plan["tasks"]} for tag, tasks in tags.items()}
        for tag in plan.get("tags", ()):
            tags.setdefault(tag["name"], set()).update(tag["tasks"])
    if not tags:
        return
    measured = scale.of_runs(run for runs in arms.values() for run in runs)
    samples = {arm: _samples(runs, measured) for arm, runs in arms.items()}
    for name, tasks in sorted(tags.items()):
        for arm, by_task in samples.items():
            if own := [by_task[task] for task in sorted(tasks & by_task.keys())]:
                yield {
                    "tag": name,
                    "arm": arm,
                    "tasks": len(own),
                    **rates.rate(sum(s.passes for s in own), sum(s.scored for s in own)),
                    **rates.over_tasks([s.passes / s.scored for s in own]),
                    **rates.mean_score([s.results.mean for s in own], measured.are_shares),
                }


def _name_of(key: ArmKey, arms: dict[str, list[Run]]) -> str:
    for name, runs in arms.items():
        if runs and (runs[0]["agent"], runs[0]["condition"]) == key:
            return name
    raise report_warnings.NotComparable(f"{labels.arm_name(*key, by_hand=False)} has no graded run yet")


def only_pair(found: Findings, baseline: str, arm: str) -> Findings:
    """Returns only what was found about two arms."""
    totals = {each["arm"]: each for each in found["arms"]}
    used = [each for each in found["treatments"] if each["arm"] in (baseline, arm)]
    return {
        "treatments": used,
        "never_used": list(treatments.never_used(used)),
        "has_scores": found["has_scores"],
        "arms": [totals[baseline], totals[arm]],
        "comparisons": [
            row for row in found["comparisons"] if (row["baseline"], row["arm"]) == (baseline, arm)
        ],
        "warnings": found["warnings"],
    }


def _count_late_passes(store: Store, reported: list[ReportedArm], arms: dict[str, list[Run]]) -> None:
    graders = {grader_of(run) for runs in arms.values() for run in runs}
    tasks = (task for name in graders for task in read_manifest(store.objects, name)["tasks"].values())
    if any(task.get("grade_timeouts") for task in tasks):
        for arm in reported:
            late = sum(
                run["scored"] and run["outcome"] == "timeout" and "passed_at_timeout" in run["flags"]
                for run in arms[arm["arm"]]
            )
            arm["with_timeouts"] = rates.rate(arm["passes"] + late, arm["scored"])


def between(
    store: Store,
    arms: dict[str, list[Run]],
    pairs: list[tuple[str, str]],
    warnings: list[str],
    intervals: bool = True,
    is_for_a_gate: bool = False,
) -> Findings:
    measured = scale.of_runs(run for runs in arms.values() for run in runs)
    samples = {name: _samples(runs, measured) for name, runs in arms.items()}
    rows = comparisons.compare(samples, pairs, intervals, is_for_a_gate)
    if any(row["conclusion"] == "too_few_runs" for row in rows):
        warnings = [
            *warnings,
            f"On a single task with under {ENOUGH_RUNS} scored runs an arm, no claim is made. A verdict over all tasks needs no such number.",
        ]
    ratings = amendments.ratings_by_run(store)
    first = _original_mean_scores(arms)
    totals = [_arm(name, runs, samples[name], ratings, measured, first[name]) for name, runs in arms.items()]
    if lopsided := [a for a in totals if show_share(a["task_rate"]) != show_share(a["rate"])]:
        alike = ", ".join(f"{arm['arm']} has {show_share(arm['task_rate'])}" for arm in lopsided)
        warnings = [
            *warnings,
            f"Some tasks have more scored runs than others. With all weighed alike, {alike}.",
        ]
    if measured.has_scores:
        warnings = [*warnings, *report_warnings.of_missing_scores(arms)]
    used = treatments.by_arm(store.objects, arms)
    return {
        "treatments": used,
        "never_used": list(treatments.never_used(used)),
        "has_scores": measured.has_scores,
        "arms": totals,
        "comparisons": rows,
        "warnings": warnings,
    }


def _arms(
    plans: list[Plan], runs: list[Run], baseline: str | None
) -> tuple[dict[str, list[Run]], list[tuple[str, str]]]:
    """Returns the runs of each arm by name, and the pairs to compare: those that differ in one thing."""
    setups = {(run["agent"], _setup(run)) for run in runs}
    # An episode has one build for each name, though a run that it reused may know the harness by another.
    doubled = {name for name, count in Counter(s[0] for s in setups).items() if count > 1 and len(plans) > 1}

    def agent(run: Run) -> str:  # one name may have stood for different models in different episodes
        name = f"{run['agent']} ({_setup(run)})" if run["agent"] in doubled else run["agent"]
        return labels.arm_name(name, "default", "by_hand" in run["flags"])

    listed = list(dict.fromkeys(a["name"] for plan in plans for a in plan["agents"]))
    agents = list(
        dict.fromkeys(agent(run) for run in sorted(runs, key=lambda run: listed.index(run["agent"])))
    )
    conditions = list(dict.fromkeys(condition for plan in plans for condition in plan["conditions"]))
    if baseline is not None:
        picked("agent or condition", [baseline], [*agents, *conditions])
        agents, conditions = (
            sorted(names, key=lambda name: name != baseline) for names in (agents, conditions)
        )

    def name(a: str, c: str) -> str:
        return labels.short_arm_name(a, c, agents, conditions)

    arms: dict[str, list[Run]] = {name(a, c): [] for a in agents for c in conditions}
    for run in runs:
        arms[name(agent(run), run["condition"])].append(run)
    return arms, [(name(*baseline), name(*arm)) for baseline, arm in compared(agents, conditions)]


def _setup(run: Run) -> str:
    options = f"options {run['options_hash'][:8]}" if "options_hash" in run else None
    return " ".join(filter(None, (run.get("harness"), run.get("model"), run.get("effort"), options)))


def _original_mean_scores(arms: dict[str, list[Run]]) -> dict[str, float | None]:
    first = {
        name: [scale.run_score(run, as_first_recorded(run)) for run in runs if counts_uncorrected(run)]
        for name, runs in arms.items()
    }
    measured = scale.of_scores(run for runs in first.values() for run in runs)
    return {
        name: statistics.fmean(map(statistics.fmean, measured.by_task(runs).values())) if runs else None
        for name, runs in first.items()
    }


def _samples(runs: list[Run], measured: Scale) -> dict[str, Sample]:
    by_task: dict[str, list[Run]] = {}
    for run in runs:
        if run["scored"]:
            by_task.setdefault(run["task"], []).append(run)
    samples = {}
    for task, scored in by_task.items():
        passing = [claims.METRICS["tokens"](run) for run in scored if run["outcome"] == "pass"]
        samples[task] = Sample(
            len(passing),
            len(scored),
            tuple(sorted(int(tokens) for tokens in passing if tokens)),
            tuple(map(measured.of_run, scored)) if measured.has_scores else (),
        )
    return samples


def _median(values: Iterable[float | None]) -> float | None:
    return statistics.median(known) if (known := [value for value in values if value is not None]) else None


def _medians(scored: list[Run], process: list[Process]) -> Medians:
    def of_metric(metric: str) -> float | None:
        return _median(map(claims.METRICS[metric], scored))

    return {
        "time": of_metric("time"),
        "tokens": of_metric("tokens"),
        "cost": of_metric("cost"),
        "turns": of_metric("turns"),
        "tool_calls": of_metric("tool_calls"),
        "tokens_before_edit": _median(each.get("tokens_before_edit") for each in process),
        "tokens_after_edit": _median(each.get("tokens_after_edit") for each in process),
        "before_after_ratio": _median(each.get("before_after_ratio") for each in process),
        "backtrack_rate": _median(each.get("backtrack_rate") for each in process),
        "entropy": _median(each.get("entropy") for each in process),
    }


def _arm(
    name: str,
    runs: list[Run],
    samples: dict[str, Sample],
    ratings: dict[str, list[int]],
    measured: Scale,
    original_mean_score: float | None,
) -> ReportedArm:
    scored = [run for run in runs if run["scored"]]
    first = [as_first_recorded(run) for run in runs if counts_uncorrected(run)]
    most = min((sample.scored for sample in samples.values()), default=0)
    ks = sorted({*range(1, min(most, 10) + 1), most} - {0})
    process = [entropy.with_entropy(run) or {} for run in scored]

    return {
        "arm": name,
        **rates.rate(sum(run["outcome"] == "pass" for run in scored), len(scored)),
        "outcomes": {word: sum(run["outcome"] == word for run in scored) for word in outcome.OUTCOMES},
        "unscored": sum(not run["scored"] and not run["voided"] for run in runs),
        "voided": sum(run["voided"] for run in runs),
        "original": rates.rate(sum(run["outcome"] == "pass" for run in first), len(first)),
        "pass_at_k": {
            str(k): statistics.mean(rates.pass_at(k, s.passes, s.scored) for s in samples.values())
            for k in ks
        },
        "pass_hat_k": {
            str(k): statistics.mean(rates.pass_all(k, s.passes, s.scored) for s in samples.values())
            for k in ks
        },
        "medians": _medians(scored, process),
        "entropy_parts": {
            part: _median((each.get("entropy_parts") or {}).get(part) for each in process)
            for part in entropy.WEIGHTS
        },
        "rating": rates.rating([ratings[run["run"]] for run in scored if run["run"] in ratings]),
        **rates.over_tasks([sample.passes / sample.scored for sample in samples.values()]),
        **rates.mean_score([sample.results.mean for sample in samples.values()], measured.are_shares),
        "original_mean_score": original_mean_score,
    }
