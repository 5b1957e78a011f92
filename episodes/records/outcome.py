"""Decides and explains a run's outcome, such as pass or timeout, from how it ended and its checks."""

from episodes.records import exclusion
from episodes.records.check_result import CheckResult
from episodes.records.machine import LOST
from episodes.records.run import Execution, Grading, Outcome, Run

OUTCOMES: tuple[Outcome, ...] = ("pass", "partial", "fail", "error", "timeout")
UNSCORED = ("provider_error", "sandbox_fault", "interrupted")
NOT_REGRADED = "not_regraded"  # the flag of a redacted run whose task's other runs have new checks
ENDINGS = {
    "exited": "exited by itself",
    "time_limit": "ran out of time",
    "memory_limit": "ran out of memory",
    "output_limit": "printed more than the output limit",
    "budget": "used up its requests, tokens or money",
    "provider_error": "was stopped by a fault of the provider",
    "sandbox_fault": "was stopped by a fault of the host",
    "interrupted": "was cut off when its runner stopped",
}


def is_scored(execution: Execution, checks: list[CheckResult]) -> bool:
    is_set_aside = not {NOT_REGRADED, LOST, *exclusion.FLAGS.values()}.isdisjoint(execution.get("flags", ()))
    return execution["ended"] not in UNSCORED and not broken_blockers(checks) and not is_set_aside


def was_taken_out(run: Run) -> bool:
    """Says whether someone's correction keeps a run out of the scores. A gate must not overlook such runs."""
    return run["voided"] or NOT_REGRADED in run.get("flags", ())


def excluded[T: Grading](grading: T, reason: exclusion.Reason) -> T:
    """Returns a grading as it stands once its task is left out of the scores."""
    grading = grading.copy()
    grading["flags"], grading["scored"] = sorted({*grading["flags"], exclusion.FLAGS[reason]}), False
    return grading


def broken_blockers(checks: list[CheckResult]) -> list[CheckResult]:
    """Returns the blockers that protocol 2 marked as broken. Since then, a whole task is excluded instead."""
    return [check for check in checks if check["blocker"] and check.get("broken")]


def decide(execution: Execution, checks: list[CheckResult], fake_pass: bool = False) -> Outcome:
    blockers = [check for check in checks if check["blocker"]]
    exited = execution["ended"] == "exited"
    if broken_blockers(checks) or LOST in execution.get("flags", ()):
        return "error"
    if execution["ended"] == "time_limit" or any(check["timed_out"] for check in blockers):
        return "timeout"
    if exited and all(check["passed"] for check in blockers):
        return "fail" if fake_pass else "pass"
    if not exited or execution["exit_code"]:
        return "error"
    return "partial" if _made_progress(blockers) else "fail"


def _made_progress(blockers: list[CheckResult]) -> bool:
    """Says whether the work earns `partial`. With rewards or `fail_to_pass`, only those count."""
    if any("reward" in check for check in blockers):
        return sum(check.get("reward") or 0 for check in blockers) > 0
    if any("tests_fixed" in check for check in blockers):
        return any(check.get("tests_fixed") for check in blockers)
    of_the_work = (check for check in blockers if check["kind"] != "transcript")
    return any(check["passed"] or check.get("tests_passed") for check in of_the_work)


def why(run: Run) -> str:
    """Returns one sentence that explains a run's outcome."""
    if run.get("outcome") is None:
        return "The attempt has not been graded."
    if run.get("redone"):
        return "A correction voided this run, and a new attempt takes its place."
    if run.get("voided"):
        return "A correction voided this run, so it is not scored."
    if NOT_REGRADED in run.get("flags", ()):
        return "This run was redacted and could not be regraded with the others, so it is not scored."
    if LOST in run.get("flags", ()):
        return "The runner stopped before the checks, and the machine went with it, so the run is not scored."
    for reason, flag in exclusion.FLAGS.items():
        if flag in run.get("flags", ()):
            return f"The task is {reason}, as its own solution shows, so the run is not scored."
    if run["ended"] is None:
        return "This outcome was imported, not measured."
    blockers = [check for check in run["checks"] if check["blocker"]]
    if run["outcome"] != decide(run, run["checks"], "fake_pass" in run["flags"]):
        return "A correction set this outcome."
    if broken := broken_blockers(run["checks"]):
        return f"The check “{broken[0]['name']}” can't start for the task's solution either, so the run is not scored."
    if run["ended"] == "budget" and "spent" in run:
        return f"The agent ran out of budget: {run['spent']}."
    if run["ended"] != "exited":
        return f"The agent {ENDINGS[run['ended']]}{'' if run['scored'] else ', so the run is not scored'}."
    if "fake_pass" in run["flags"]:
        return "Every blocker check passed, but the task requires a change and the agent made none."
    if late := [check["name"] for check in blockers if check["timed_out"]]:
        return f"The check “{late[0]}” ran out of time."
    if not (failed := [f"“{check['name']}”" for check in blockers if not check["passed"]]):
        return "Every blocker check passed."
    crash = f"The agent exited with code {run['exit_code']}, and " if run["exit_code"] else ""
    flaky = (
        " One passed on a second run, so the work is flaky." if exclusion.FLAKY_WORK in run["flags"] else ""
    )
    return f"{crash}{len(failed)} of {len(blockers)} blocker checks failed: {', '.join(failed)}.{flaky}"


def was_checked(run: Run) -> bool:
    """Says whether an attempt got as far as its checks, with no fault of the host or the provider."""
    return run["ended"] not in UNSCORED and LOST not in run.get("flags", ())


def fills_its_slot(run: Run) -> bool:
    """Says whether a run needs no retry. That includes one with a broken check, which would break again."""
    return was_checked(run) and not run.get("redone")
