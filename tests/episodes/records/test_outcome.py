import pytest

from episodes.records import outcome


@pytest.mark.parametrize(
    ("ended", "code", "passed", "expected"),
    [
        ("time_limit", None, [True], "timeout"),
        ("exited", 3, [True], "pass"),
        ("exited", 3, [True, False], "error"),
        ("budget", None, [True], "error"),
        ("exited", 0, [True, False], "partial"),
        ("exited", 0, [False], "fail"),
    ],
)
def test_the_outcome_is_the_first_that_fits(ended, code, passed, expected):
    checks = [{"kind": "command", "blocker": True, "passed": p, "timed_out": False} for p in passed]
    advisory = {"blocker": False, "passed": False, "timed_out": True}
    assert outcome.decide({"ended": ended, "exit_code": code}, [*checks, advisory]) == expected
