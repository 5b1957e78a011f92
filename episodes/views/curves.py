"""Reads a run's stored curve, and says in words what it shows."""

from collections.abc import Iterator

from episodes.records.curve import Curve, KeptCurve, Point
from episodes.records.run import Run, grader_of
from versions import units
from versions.files import tree
from versions.files.objects import Objects


def _kept(objects: Objects, run: Run) -> KeptCurve | None:
    """Returns the last curve that was made with the run's present checks, unless it is withheld."""
    current = [each for each in run.get("curves", ()) if each["checked_by"] == grader_of(run)]
    is_here = (
        current and "curve_doc" in current[-1] and objects.has(objects.successor(current[-1]["curve_doc"]))
    )
    return current[-1] if is_here else None


def of_run(objects: Objects, run: Run) -> Curve | None:
    return objects.get_json(kept["curve_doc"]) if (kept := _kept(objects, run)) else None


def workspace_at(objects: Objects, run: Run, turn: int) -> str | None:
    kept = _kept(objects, run)
    return tree.subtree(tree.find(objects, kept["points_tree"], str(turn).encode())) if kept else None


def checks_in_words(point: Point) -> str:
    tests = [check for check in point["checks"] if check["tests_passed"] is not None]
    passed, failed = (sum(check[key] or 0 for check in tests) for key in ("tests_passed", "tests_failed"))
    words = f"{sum(check['passed'] for check in point['checks'])} of {units.plural(len(point['checks']), 'check')}"
    return f"{words}, {passed:,} of {units.plural(passed + failed, 'test')}" if tests else words


def findings(curve: Curve) -> Iterator[str]:
    known = "before the replay diverges" if curve["diverged_at"] else "after any turn"
    if (spent := curve["spent_after_solved"]) is None:
        yield f"The task was not solved {known}."
    else:
        costs = [units.plural(spent["turns"], "turn"), units.show_time(spent["time_ms"])]
        costs += [] if spent["tokens"] is None else [units.plural(spent["tokens"], "token")]
        costs += [] if spent["cost_usd"] is None else [units.show_cost(spent["cost_usd"])]
        yield f"The task was first solved in turn {curve['solved_at']} of {curve['turns']}. After that it spent {', '.join(costs)}."
    if broken_at := curve["broken_at"]:
        mended = (p["turn"] for p in curve["points"] if p["turn"] > broken_at and p["outcome"] == "pass")
        again = next(mended, None)
        yield f"Turn {broken_at} broke it" + (f", and turn {again} solved it again." if again else ".")
    if curve["diverged_at"]:
        yield f"The replay diverges from turn {curve['diverged_at']}, so nothing from there on is shown: {curve['divergence']}."
