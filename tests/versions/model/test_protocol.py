"""A release executes one protocol, and still works with what the earlier ones stored."""

import shutil

import pytest

from episodes.store import Store, catalog
from tests.driver import PROJECT, agents, check, git, write
from versions.model import protocol
from versions.model.roster import read_roster

SAY_WHY = ("--reason", "why", "--author", "me")


@pytest.fixture
def old(runner):
    """A run in a store of protocol 1, which the runner now uses."""
    shutil.copytree(PROJECT / "tests/golden/format-1", runner.store)
    return next(run for run in runner.json("runs") if run["model"])


def labels(runner):
    return {version["label"]: version["status"] for version in runner.json("versions")}


@pytest.mark.parametrize("number", [0, *protocol.LAST_RELEASE, 99])
def test_only_the_current_protocol_can_be_named(runner, number):
    assert "remove the `protocol` line" in runner.error("freeze", runner.bench(f"protocol = {number}"))


def test_naming_the_current_protocol_changes_nothing(runner):
    named = runner.json("freeze", runner.bench(f"protocol = {protocol.CURRENT}"))
    assert runner.json("freeze", runner.bench())["version"] == named["version"]


@pytest.mark.slow
def test_an_older_version_runs_as_a_new_one_that_differs_only_in_its_protocol(runner, old):
    before = labels(runner)
    dry = runner.json("episode", old["version"], "--dry-run")
    assert labels(runner) == before
    assert "is of protocol 1" in runner("episode", old["version"], "--attempts", 1, "--agent", "agent").stderr
    again = runner.runs(old["version"], "--agent", "agent")["agent"]
    assert again["version"] == dry["version"] != old["version"]
    assert len(labels(runner)) == len(before) + 1
    assert [
        each["path"] for each in runner.json("diff", old["version"], again["version"])["differences"]
    ] == ["protocol"]
    assert runner.json("verify")["ok"]


def test_running_an_older_version_displaces_no_later_one(runner, old):
    later = runner.json("freeze", runner.bench(name="gold"))["label"]
    runner.runs(old["version"], "--agent", "noop")
    assert [label for label, status in labels(runner).items() if status == "current"] == [later]


def test_running_an_older_version_again_leaves_the_agents_of_the_newer_one(runner, old):
    newer = runner.runs(old["version"], "--agent", "noop")["noop"]["version"]
    with (store := Store(runner.store)).writing():
        roster = read_roster(store.objects, catalog.roster_of(store, newer))
        catalog.record(store, newer, "gold", roster | {"attempts": 7})
    planned = runner.json("episode", newer, "--dry-run")["attempts"]
    runner.runs(old["version"], "--agent", "noop")
    assert runner.json("episode", newer, "--dry-run")["attempts"] == planned and planned % 7 == 0


@pytest.mark.slow
def test_an_older_episode_is_regraded_under_the_current_rules(runner, old):
    regraded = runner("regrade", old["episode"], old["version"], *SAY_WHY)
    assert "is of protocol 1" in regraded.stderr
    now = runner.json("show", old["id"])
    assert (now["version"], now["outcome"]) == (old["version"], old["outcome"])
    assert now["graded_by"] == runner.json("episode", old["version"], "--dry-run")["version"]
    runner("export", "site")
    assert runner.json("audit", "site")["ok"]


def test_an_older_run_is_replayed_under_the_current_rules_and_nothing_is_recorded(runner, old):
    before = runner.records()
    assert "is of protocol 1" in runner("replay", old["id"]).stderr
    assert runner.records() == before


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_an_older_episode_is_not_resumed(runner, old, more):
    assert "Coldbench 0.2.0" in runner.error("episode", "--resume", old["episode"], *more)


def test_git_commits_and_describes_with_the_tags_of_the_start(runner):
    repo = write(runner.folder / "repo", {"a": "1"})
    git(repo, "init", "-q")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "one")
    git(repo, "tag", "-am", "first", "v1.0")
    git(repo, "commit", "-qm", "two", "--allow-empty")
    git(repo, "tag", "light")
    start = git(repo, "rev-parse", "HEAD")
    git(repo, "commit", "-qm", "the fix", "--allow-empty")
    git(repo, "tag", "-am", "later", "v2.0")
    seen = 'git diff-index --quiet HEAD -- && git describe | grep ^v1.0-2- && test "$(git tag | xargs)" = "light v1.0"'
    task = f'repo = "{repo}"\ncommit = "{start}"\n' + check(seen, "command")
    runner.expect({"a": ("echo 2 > a; git commit -qam three", "pass")}, task)


@pytest.mark.slow
def test_time_outs_are_graded_only_when_asked(runner):
    late = '[limits]\ntime = "1s"\n' + agents(done="touch done; sleep 9", idle="sleep 9")
    task = check("test -f done", "command")
    ran = runner.json("episode", runner.bench(late, task), "--attempts", 1)
    assert [(run["outcome"], run["checks"]) for run in ran["runs"]] == [("timeout", [])] * 2
    assert "with_timeouts" not in runner.json("report", ran["episode"])["arms"][0]

    runner("regrade", ran["episode"], runner.bench(f"grade_timeouts = true\n{late}", task), *SAY_WHY)
    arms = runner.json("report", ran["episode"])["arms"]
    assert {arm["arm"]: (arm["rate"], arm["with_timeouts"]["rate"]) for arm in arms} == {
        "done": (0, 1),
        "idle": (0, 0),
    }
    assert "with time-outs graded" in runner("report", ran["episode"]).stdout
