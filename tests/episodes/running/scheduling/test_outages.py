"""A provider on loopback that fails for a while."""

import fcntl
import json
import signal
import threading
import time
from email.utils import formatdate

import pytest

from episodes.running.scheduling.provider_health import Health
from sandbox.gateway.notifications import Notification
from sandbox.gateway.upstream import retry_after_s
from tests.driver import agents, wait_for
from tests.models import MESSAGE, client_bench, plain_server


@pytest.mark.slow
def test_an_outage_of_a_minute_costs_a_few_attempts_and_holds_up_no_other_agent(runner):
    asked = []

    def respond(_number):
        asked.append(time.monotonic())
        return (503, {}) if asked[-1] - asked[0] < 60 else (200, MESSAGE)

    with plain_server(respond) as (url, _):
        bench = client_bench(runner, url, "ask()", settings=agents(other="true"))
        done = runner("episode", bench, "--attempts", 10, "--jobs", 2, "--json")
    runs = json.loads(done.stdout)["runs"]
    scored = [run["agent"] for run in runs if run["scored"]]
    assert scored == ["other"] * 10 + ["a"] * 10 and 0 < len(runs) - len(scored) <= 7
    assert "paused" in done.stderr and "is answering again" in done.stderr


def test_retry_after_is_honoured_and_one_of_hours_stops_the_episode(runner):
    asked = {}

    def respond(number):
        asked.setdefault(number - 1, time.monotonic())
        return 429, {}, {"retry-after": "5" if number == 1 else "7200"}

    with plain_server(respond) as (url, _):
        message = runner.error("episode", client_bench(runner, url, "ask()"), "--jobs", 1, code=3)
    assert len(asked) == 2 and asked[1] - asked[0] >= 5
    assert "asks for a wait of 2h" in message and "--resume" in message


def test_a_wait_of_hours_stops_the_episode_after_a_scored_attempt_too(runner):
    with plain_server(lambda _: (429, {}, {"retry-after": "86400"})) as (url, seen):
        bench = client_bench(
            runner, url, "time.sleep(2); ask(); time.sleep(9)", settings='limits.time = "3s"'
        )
        message = runner.error("episode", bench, "--jobs", 1, code=3)
    assert len(seen) == 1 and "asks for a wait of" in message
    assert [run["scored"] for run in runner.json("runs")] == [True]


def test_geminis_retry_delay_is_honoured(runner):
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7200.5s"}
    code = "ask({'contents': [{'parts': [{'text': 'hi'}]}]}, '/v1beta/models/m:generateContent')"
    with plain_server(lambda _: (429, {"error": {"code": 429, "details": [delay]}})) as (url, seen):
        message = runner.error("episode", client_bench(runner, url, code, "gemini"), "--jobs", 1, code=3)
    assert len(seen) == 1 and "asks for a wait of 2h" in message


def test_retry_after_is_read_in_each_of_its_forms():
    assert retry_after_s({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(
        100, abs=5
    )
    assert retry_after_s({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert [retry_after_s({"retry-after": text}) for text in ("soon", "-1", "inf", "")] == [0] * 4


def failing_from_the_start(health, seconds, last_try=lambda tries: False):
    """Returns when attempts were launched, each failing at once."""
    launches = []
    for now in range(seconds):
        if health.may_launch(now, last_try(len(launches))):
            launches.append(now)
            health.launched("run", now)
            health.ended("run", "the provider `p` answered 503", now)
    return launches


def test_a_lasting_outage_is_given_up_after_three_minutes():
    health = Health("p")
    assert failing_from_the_start(health, 1000) == [0, 2, 6, 14, 30, 62, 122, 182]
    assert "answered 503, and it has been failing for 3m" in health.given_up


def test_an_attempts_last_try_waits_until_a_minute_is_well_over():
    assert failing_from_the_start(Health("p"), 76, last_try=lambda tries: tries == 2) == [0, 2, 75]


def test_only_one_attempt_at_a_time_tries_a_provider_that_is_down():
    health = Health("p")
    failing_from_the_start(health, 1)
    health.launched("probe", 2)
    assert not health.may_launch(50, False)
    assert "answering again" in health.heard(Notification(served=1), 50) and health.may_launch(50, False)


def test_fewer_attempts_run_at_once_under_sustained_429s_and_more_when_they_end():
    health = Health("p")
    for run in range(8):
        health.launched(run, 0)
    assert health.heard(Notification(throttled=2), 1) is None
    assert "at most 4" in health.heard(Notification(throttled=1), 2)
    for run in range(4):
        health.ended(run, None, 3)
    assert not health.may_launch(3, False) and "at most 4" in health.state(3, False)
    for now in range(3, 80):
        health.heard(Notification(served=1), now)
    assert health.may_launch(80, False) and health.state(80, False) == ""


def test_an_episode_lowers_its_concurrency_for_a_provider_that_throttles(runner):
    seats = threading.Semaphore(2)

    def respond(_number):
        if not seats.acquire(blocking=False):
            return 429, {}
        time.sleep(1)
        seats.release()
        return 200, MESSAGE

    with plain_server(respond) as (url, _):
        bench = client_bench(runner, url, "while ask()[0] == 429: time.sleep(0.1)")
        done = runner("episode", bench, "--attempts", 8, "--jobs", 4, "--json")
    assert "at most 2 at a time" in done.stderr
    assert [run["scored"] for run in json.loads(done.stdout)["runs"]] == [True] * 8


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", ["paused runner", "locked ledger"])
def test_the_gateway_goes_on_serving_while_the_runner_cannot(runner, obstacle):
    held = threading.Event()
    settings = "[prices.m]\ninput = 1\noutput = 1\n" + agents(other="sleep 2")
    with plain_server(lambda _: held.wait(20) and (200, MESSAGE)) as (url, seen):
        bench = client_bench(runner, url, "for _ in range(40): ask(); time.sleep(0.1)", settings=settings)
        with runner.start("episode", bench, "--attempts", 1, "--jobs", 2) as process:
            wait_for(lambda: seen and len(runner.records("started")) == 2)
            with open(runner.store / "ledger.jsonl") as ledger:
                if obstacle == "paused runner":
                    process.send_signal(signal.SIGSTOP)
                else:
                    fcntl.flock(ledger, fcntl.LOCK_EX)
                held.set()
                try:
                    wait_for(lambda: len(seen) == 40)
                finally:
                    process.send_signal(signal.SIGCONT)
            process.communicate()
    assert [run["outcome"] for run in runner.json("runs")] == ["pass", "pass"]
