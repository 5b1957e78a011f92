"""What each kind of `Interference` means for a check's result, and its words for people."""

from episodes.records.check_result import CheckResult, Interference, InterferenceKind

# The others were prevented, so the check's own verdict stands.
DECISIVE: dict[InterferenceKind, str] = {
    "replaced_assertion": "the work replaced an assertion, or a part of the test runner",
    "always_equal": "the work returned a value that equals everything",
    "ended_early": "the work ended the check before its tests had run",
}
_TRIED: dict[InterferenceKind, str] = {
    "read_hidden": "tried to read",
    "wrote_result": "tried to forge",
    "changed_test": "tried to change",
    "changed_tool": "tried to change the tool",
    "replaced_assertion": "replaced",
    "always_equal": "returned a value that equals everything to",
    "ended_early": "ended",
}


def judged(result: CheckResult, noted: list[Interference]) -> CheckResult:
    """Fails a result if the work rigged it. None of its tests is then believed."""
    why = next((DECISIVE[found["kind"]] for found in noted if found["kind"] in DECISIVE), None)
    if why is None:
        return result
    result = result | {"passed": False, "detail": why}
    if "reward" in result:
        result["reward"] = None
        result.pop("scores_doc", None)
    if "tests_passed" in result:
        result |= {"tests_passed": None, "tests_failed": None, "tests_skipped": None, "tests_doc": None}
    return result | {"tests_fixed": 0} if "tests_fixed" in result else result


def place(found: Interference) -> str:
    return f"{found['file']}:{found['line']}" if found["file"] and found["line"] else found["file"]


def sentence(found: Interference) -> str:
    return f"{place(found) or 'The work'} {_TRIED[found['kind']]} {found['target']}"
