"""Tells a check that can't start from work that fails it.

An agent can print any sign of a broken check, so a sign counts only if it shows without the agent's work too.
"""

import re

from episodes.checks import baseline_cache, kinds
from episodes.checks.case import Case
from episodes.checks.testrun import load_errors
from episodes.records.check_result import CheckResult
from versions.model.manifest import FrozenCheck
from versions.text import without_colours

_OUTPUT_BYTES = 1 << 16


def excused(check: FrozenCheck, case: Case, results: list[CheckResult]) -> list[CheckResult]:
    """Marks as broken each result whose fault the task's solution meets too."""
    if case.assignment["solution_tree"] is None:
        return [_flagged(check, case, result) for result in results]
    return [_excused(check, case, result) for result in results]


def _excused(check: FrozenCheck, case: Case, result: CheckResult) -> CheckResult:
    if not (signs := _signs(case, result)):
        return result

    def for_the_solution() -> dict[tuple[str, bool], list[load_errors.Sign]]:
        if not (solved := case.solved()):
            return {}
        return {(one["name"], one["passed"]): _signs(solved, one) for one in _graded(check, solved)}

    theirs = baseline_cache.get_or_compute(case, ("signs", check["name"]), for_the_solution)
    shared = [sign for sign in signs if sign in theirs.get((result["name"], result["passed"]), ())]
    # A check that passes may have got over the fault. It hasn't if the task then passes with no work done.
    if not shared or (result["passed"] and not _passes_untouched(case)):
        return result
    return result | {
        "passed": False,
        "broken": True,
        "detail": f"the check is broken: {shared[0].what}",
        "flags": ["check_broken"],
    }


def _signs(case: Case, result: CheckResult) -> list[load_errors.Sign]:
    if "check_broken" in result.get("flags", ()):  # the check's own kind has said so
        return [load_errors.Sign("its script can't be loaded", result["detail"])]
    # Where a check names its tests, the old ones may start while those of the task can't.
    progress = result.get("tests_fixed", result.get("tests_passed"))
    if (
        "exit_code" not in result
        or "limit" in result
        or progress
        or (result["passed"] and "tests_fixed" in result)
    ):
        return []
    output = case.output(result, _OUTPUT_BYTES)
    lines = "\n".join(line[:1000].rstrip() for line in without_colours(output).splitlines())
    signs = load_errors.signs(lines, result["exit_code"], case.assignment["hidden_at"])
    if signs and "tests_fixed" not in result:
        from episodes.checks.testrun import parsers

        if (report := parsers.read(output.encode())) and report.passed:  # so the check did start
            return []
    return signs


def _passes_untouched(case: Case) -> bool:
    def passes() -> bool:
        blockers = (check for check in case.assignment["checks"] if check["blocker"])
        return all(result["passed"] for check in blockers for result in _graded(check, case.untouched()))

    return baseline_cache.get_or_compute(case, ("passes untouched",), passes)


def _flagged(check: FrozenCheck, case: Case, result: CheckResult) -> CheckResult:
    """Flags a failed check that shows the same fault with no work done. The run is still scored."""
    if "run" not in check or not (sign := _sure_sign(check, case, result)):
        return result
    untouched = case.untouched()
    if _sure_sign(check, untouched, _graded(check, untouched)[0]) != sign:
        return result
    return result | {"detail": f"the check is broken: {sign.what}", "flags": ["check_broken"]}


def _sure_sign(check: FrozenCheck, case: Case, result: CheckResult) -> load_errors.Sign | None:
    if result["passed"] or result["timed_out"] or not result.get("output_blob"):
        return None
    code, assignment = result.get("exit_code"), case.assignment
    if check["kind"] == "command" and not assignment["hidden_tree"] and code not in (126, 127):
        return None
    from episodes.checks.testrun import parsers

    output = parsers.plain(case.output(result, _OUTPUT_BYTES))
    own_path = "PATH" in dict(assignment["env"]) or re.search(
        r"\bPATH=|\b(npm|yarn|pnpm)\b", case.command(check)
    )
    return load_errors.sure_sign(output, code, assignment["hidden_at"], bool(own_path))


def _graded(check: FrozenCheck, case: Case) -> list[CheckResult]:
    return kinds.KINDS[check["kind"]].grade(check, case)
