"""Episodes that are detached, queued, stopped or hung up on."""

import json
import os
import pty
import signal

from episodes.exchange.publish.audience import OWNER
from episodes.store import Store
from tests.driver import agents, wait_for
from viewer import app
from viewer.page_context import Site


def statuses(runner):
    return [episode["status"] for episode in runner.json("episodes")]


def test_detached_episodes_wait_their_turn_and_can_be_stopped_and_followed(runner):
    slow = runner.bench(agents(a="sleep 600"), name="slow")
    quick = runner.bench(agents(a="true"), name="quick")
    first = runner.json("episode", slow, "--attempts", 1, "--detach")
    try:
        reusing, again = (
            runner.json("episode", quick, "--attempts", 2, "--reuse", "--detach") for _ in range(2)
        )
        last = runner.json("episode", quick, "--attempts", 1, "--detach")
        assert statuses(runner) == ["running", "queued"]
        home = app.create(Site(Store(runner.store), OWNER)).test_client().get("/").text
        queue = home.partition("<h2>Queue</h2>")[2]
        assert 0 < queue.index(reusing["episode"][:8]) < queue.index(again["episode"][:8])
        unplanned = runner.json("episode", quick, "--reuse", "--detach")["episode"]
        assert runner.json("stop", unplanned)["runs"] == runner.json("stop", last["episode"])["runs"] == []
        assert unplanned not in [each["episode"] for each in runner.records("episode")]
    finally:
        assert runner.json("stop", first["episode"])["ending"] == "interrupted"
    assert len(runner.json("follow", again["episode"])["reused"]) == 2
    assert len([run for run in runner.records("started") if run["episode"] != first["episode"]]) == 2
    assert "[2/2]" in runner("follow", reusing["episode"]).stderr
    assert "interrupted" in runner("follow", first["episode"], code=130).stderr
    assert os.path.getsize(first["log"])
    runner("episode", "--resume", last["episode"], "--detach")
    assert [run["outcome"] for run in runner.json("follow", last["episode"])["runs"]] == ["pass"]


def test_an_error_before_detaching_is_the_commands_own(runner):
    failed = runner("episode", runner.bench(agents(a="true")), "--agent", "b", "--detach", "--json", code=2)
    assert "`b`" in json.loads(failed.stdout)["error"]


def test_two_episodes_that_reuse_pay_once(runner):
    call = ("episode", runner.bench(agents(a="sleep .3")), "--attempts", 2, "--reuse")
    with runner.start(*call) as one, runner.start(*call) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert len(runner.records("started")) == 2


def test_a_hang_up_stops_an_episode_resumably(runner):
    ours, theirs = pty.openpty()
    runner.env["TERM"] = "xterm"
    with runner.start(
        "episode", runner.bench(agents(a="sleep 600")), stdout=theirs, stderr=theirs
    ) as process:
        os.close(theirs)
        wait_for(lambda: runner.records("started"))
        os.close(ours)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 130
    assert [(each["status"], each["stopped_by"]) for each in runner.json("episodes")] == [
        ("stopped", "interrupted")
    ]
