"""The rule of whose fault an ending is. The same cases stand in docs/providers.md."""

import pytest

from episodes.attempt.blame import providers_fault
from tests.driver import PROJECT


def request(start, end, fault=None, content=True, hung_up=False, **more):
    """Times are in seconds."""
    exchange = {"dialect": "chat", "free": False, "fault": fault, "reason": "answered 529"}
    exchange |= {"start_ms": start * 1000, "end_ms": end * 1000}
    if content and fault in (None, "dropped"):
        exchange["content_ms"] = start * 1000 + 1
    if hung_up:
        exchange["hung_up_ms"] = end * 1000
    return exchange | more


def failed(start, end):
    return request(start, end, "provider")


def silent(start, end):
    return request(start, end, "dropped", content=False, hung_up=True)


def streaming(start, end):
    return request(start, end, "dropped", hung_up=True)


def count(start, end):
    return silent(start, end) | {"free": True, "fault": None, "status": None}


def refused(at):
    return {"fault": "refused", "start_ms": at * 1000, "end_ms": at * 1000}


TIME_OUTS = [  # of ten minutes
    ("a healthy model is still writing", [streaming(10, 600)], "agent"),
    ("a request has been open without content for 4 minutes", [request(0, 9), silent(360, 600)], "agent"),
    ("a request has been open without content for 6 minutes", [request(0, 9), silent(240, 600)], "provider"),
    (
        "the agent drops four silent requests after 90 s each",
        [silent(t, t + 90) for t in (0, 90, 180, 270)],
        "provider",
    ),
    (
        "the agent drops ten silent requests after 59 s each",
        [silent(t, t + 59) for t in range(0, 600, 60)],
        "agent",
    ),
    ("a count of tokens has been open for 6 minutes", [request(0, 9), count(240, 600)], "provider"),
    ("a count of tokens stays open while the agent goes on", [count(0, 600), request(5, 9)], "agent"),
    ("one early 529 is got over", [failed(1, 2), request(3, 9)], "agent"),
    ("one 529, and then the agent hangs", [failed(1, 2)], "agent"),
    (
        "429s and the waits after them take 6 minutes",
        [*(failed(t, t + 1) for t in range(0, 360, 60)), request(360, 370)],
        "provider",
    ),
    (
        "two failed requests overlap for the same 4 minutes",
        [failed(0, 240), failed(0, 240), request(240, 250)],
        "agent",
    ),
    (
        "the agent's own 400s, and then it hangs",
        [request(t, t + 100, "rejected") for t in range(0, 500, 100)],
        "agent",
    ),
    ("the gateway refuses every request", [refused(t) for t in range(0, 600, 10)], "agent"),
]
EXITS = [  # after ten minutes
    ("its last request failed", [request(0, 9), failed(590, 595)], "provider"),
    ("its last request got no content for a minute", [silent(530, 599)], "provider"),
    (
        "a request failed while a sub-agent's stream was open",
        [streaming(500, 600), failed(590, 595)],
        "provider",
    ),
    ("its last request was a count of tokens, unanswered for a minute", [count(530, 599)], "provider"),
    ("a request is open", [request(0, 9), silent(590, 600)], "agent"),
    ("a request failed, and its retry is open", [failed(590, 591), silent(592, 600)], "agent"),
    ("a request failed, and a later one was answered", [failed(590, 591), request(592, 599)], "agent"),
    ("its last request failed over two minutes before", [failed(400, 401)], "agent"),
    ("its last request was its own mistake", [failed(590, 591), request(592, 593, "rejected")], "agent"),
]
CASES = [("time_limit", *case) for case in TIME_OUTS] + [("exited", *case) for case in EXITS]


def judged(ended, exchanges, wall_ms=600_000):
    return providers_fault(ended, wall_ms, [each | {"number": n} for n, each in enumerate(exchanges)])


@pytest.mark.parametrize(("ended", "case", "exchanges", "whose"), CASES, ids=[case[1] for case in CASES])
def test_whose_fault_an_ending_is(ended, case, exchanges, whose):
    fault = judged(ended, exchanges)
    assert ("provider" if fault else "agent") == whose and not (fault and fault.remedy)
    assert f"| {case} | {whose} |" in (PROJECT / "docs/providers.md").read_text()


def test_a_failure_that_took_no_time_still_starts_a_wait():
    assert judged("time_limit", [failed(0, 0)], wall_ms=3000)


def test_a_reply_to_another_request_ends_the_wait_after_a_failure():
    assert not judged("time_limit", [request(0, 5), failed(0, 1)], wall_ms=100_000)


@pytest.mark.parametrize("ended", ["memory_limit", "output_limit", "budget"])
def test_other_limits_are_always_the_agents(ended):
    assert not judged(ended, [failed(0, 599)])


@pytest.mark.parametrize("fault", ["key", "credit", "model", "effort", "daily_cap", "access"])
def test_a_fault_that_would_meet_every_attempt_has_a_remedy(fault):
    assert judged("stopped", [request(0, 1, fault)]).remedy
