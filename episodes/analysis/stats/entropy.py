"""Computes a run's "knowledge entropy": a score of wasted and disorderly work, from 0 (best) to 10."""

from episodes.records.measures import Process
from episodes.records.run import Run

WEIGHTS = {"productivity": 0.35, "rework": 0.25, "conventionality": 0.20, "test_coherence": 0.20}
# A part grows as its quality falls, so people are shown the name of the fault.
LABELS = {
    "productivity": "wasted calls",
    "rework": "rework",
    "conventionality": "unconventional layout",
    "test_coherence": "failing tests",
}


def parts(productivity: float, rework: float, conventionality: float, pass_rate: float) -> dict[str, float]:
    scaled = ((1 - productivity) / 0.6, rework / 0.6, 1 - conventionality, 1 - pass_rate)
    return {name: min(max(part, 0.0), 1.0) for name, part in zip(WEIGHTS, scaled, strict=True)}


def total(scaled: dict[str, float]) -> float:
    return 10 * sum(WEIGHTS[name] * part for name, part in scaled.items())


def with_entropy(run: Run) -> Process | None:
    """Returns a run's process metrics. Entropy is worked out here, from its checks, so that it follows a regrade."""
    if not (process := run.get("process")):
        return None
    checks = run.get("checks")
    if "productivity" not in process or not checks:
        unknown: Process = {
            "tokens_before_edit": None,
            "tokens_after_edit": None,
            "before_after_ratio": None,
            "entropy": None,
            "entropy_parts": None,
        }
        return unknown | process
    passed = sum(check.get("tests_passed") or 0 for check in checks)
    failed = sum(check.get("tests_failed") or 0 for check in checks)
    if passed + failed:
        pass_rate = passed / (passed + failed)
    else:
        pass_rate = sum(check["passed"] for check in checks) / len(checks)
    scaled = parts(process["productivity"], process["rework"], process["conventionality"], pass_rate)
    return process | {"pass_rate": pass_rate, "entropy": round(total(scaled), 3), "entropy_parts": scaled}
