"""The warnings that go with a report, such as for an unfinished episode or reused or regraded runs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from episodes.analysis import excluded_tasks
from episodes.records import labels, outcome, scoring
from episodes.records.kinds import Episode
from episodes.records.machine import MACHINE
from episodes.records.plan import read_plan
from episodes.records.run import Run, grader_of
from episodes.store import Store, status, version_facts
from episodes.store import runs as stored_runs
from versions.errors import InputError
from versions.units import plural


class NotComparable(InputError):
    """Some runs can't be pooled or compared, though nothing is wrong with any of them."""


def refuse_unless_graded_alike(store: Store, episodes: Sequence[Episode]) -> None:
    gradings: dict[str, set[str]] = {}
    for episode in episodes:
        for task, version in stored_runs.graders(store, episode["episode"]):
            gradings.setdefault(task, set()).add(version_facts.task_hashes(store.objects, version)[task])
    if apart := sorted(task for task, hashes in gradings.items() if len(hashes) > 1):
        own = [episode["episode"] for episode in episodes]
        lenders = [lender for episode in own for lender in stored_runs.reused_from(store, episode)]
        holders = ", ".join(episode[:8] for episode in dict.fromkeys([*lenders, *own]))
        raise NotComparable(
            f"the runs of {', '.join(apart[:5])} were graded by the checks of different versions, so they can't be pooled",
            f"regrade every episode alike ({holders}), or report on one"
            if len(own) > 1
            else f"regrade every episode alike ({holders})",
        )


def of_reuse(store: Store, episode: Episode) -> list[str]:
    warnings = []
    if count := episode["reused_runs"]:
        lenders = [lender[:8] for lender in stored_runs.reused_from(store, episode["episode"])]
        named = ", ".join(lenders[:8]) + (" and more" if len(lenders) > 8 else "")
        warnings.append(
            f"Episode {episode['episode'][:8]} reused {plural(count, 'run')}, from {named}."
            " Those are older, and weren't shuffled with the rest."
        )
    if voided := read_plan(store.objects, episode["plan_doc"]).get("passed_over"):
        warnings.append(f"Earlier runs that were not reused because they had been voided: {len(voided)}.")
    return warnings


def of_runs(store: Store, episodes: Sequence[Episode], runs: Sequence[Run]) -> list[str]:
    states = [status.episode_status(store, episode) for episode in episodes]
    warnings = [
        f"Episode {s['episode']} is {s['status']}: {s['filled']} of {s['planned']} attempts."
        for s in states
        if s["filled"] < s["planned"]
    ]
    warnings += [warning for episode in episodes for warning in of_reuse(store, episode)]
    if any(state["purpose"] == "imported" for state in states):
        warnings.append("These results were imported, not measured by Coldbench.")
    warnings += [
        f"These are forks of run {fork['parent'][:8]} after turn {fork['turn']}. They count in no other result."
        for episode in episodes
        if (fork := episode.get("fork"))
    ]
    warnings += of_fingerprints({run.get("fingerprint") for run in runs})
    warnings += [
        f"Regraded with the checks of version {name[:12]}."
        for name in sorted({run.get("graded_by") or "" for run in runs} - {""})
    ]
    warnings += _of_runs_not_regraded(runs)
    if redone := sum(bool(run.get("redone")) for run in runs):
        warnings.append(
            f"Voided runs whose place went to a new attempt: {redone}. The uncorrected figures have the first runs."
        )
    warnings += excluded_tasks.never_passed(store, runs)
    if broken := sorted({run["task"] for run in runs if outcome.broken_blockers(run["checks"])}):
        warnings.append(
            f"These tasks have a check that can't start, so their runs are not scored: {', '.join(broken)}."
        )
    if on_machines := sum(MACHINE in run["flags"] for run in runs):
        warnings.append(
            f"Runs on a machine: {on_machines}. Their agents were root, and the checks ran among their settings and"
            " services."
        )
    if flags := Counter(flag for run in runs for flag in run["flags"] if flag != MACHINE):
        counts = ", ".join(f"{count} {flag}" for flag, count in sorted(flags.items()))
        warnings.append(f"Flagged runs: {counts}.")
    return warnings


def _of_runs_not_regraded(runs: Sequence[Run]) -> list[str]:
    warnings = []
    if aside := [run for run in runs if outcome.NOT_REGRADED in run["flags"]]:
        named = ", ".join(f"{run['run'][:8]} ({labels.arm(run)}, was {run['outcome']})" for run in aside[:8])
        warnings.append(
            f"Redacted runs that could not be regraded with the others are not scored: {named}"
            + (f" and {len(aside) - 8} more." if len(aside) > 8 else ".")
        )
    graders: dict[str, set[str]] = {}
    for run in runs:
        if run["scored"]:
            graders.setdefault(run["episode"], set()).add(grader_of(run))
    if mixed := [episode[:8] for episode, versions in graders.items() if len(versions) > 1]:
        warnings.append(
            f"Some runs of {', '.join(mixed)} could not be regraded, and keep the verdicts of earlier checks."
        )
    return warnings


def of_fingerprints(seen: set[str | None]) -> list[str]:
    if (count := len(seen - {None})) < 2:
        return []
    return [f"The toolchain is unpinned, and these runs saw {count} different fingerprints of /usr."]


def of_missing_scores(arms: Mapping[str, Sequence[Run]]) -> list[str]:
    counts = {
        name: sum(run["scored"] and scoring.score_of(run) is None for run in runs)
        for name, runs in arms.items()
    }
    if not any(counts.values()):
        return []
    named = ", ".join(f"{count} of {name}" for name, count in counts.items() if count)
    return [
        f"Runs that left no number count as 0, or as their task's lowest score if that is lower: {named}."
    ]


def of_models(arms: Mapping[str, Sequence[Run]]) -> list[str]:
    warnings = []
    for name, runs in arms.items():
        served = Counter(model for run in runs if run["scored"] for model in run.get("served_models", ()))
        if len(served) > 1:
            counts = ", ".join(
                f"{model} in {plural(count, 'run')}" for model, count in sorted(served.items())
            )
            warnings.append(f"The model that the provider says it served changed within {name}: {counts}.")
    return warnings
