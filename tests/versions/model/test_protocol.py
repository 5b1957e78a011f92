"""A version keeps the rules that it was frozen under."""

from tests.driver import agents, check, git, write

SAY_WHY = ("--reason", "why", "--author", "me")


def test_freeze_says_why_the_hash_moved_and_how_to_stay(runner):
    first = runner.json("freeze", runner.bench("protocol = 1"))["version"]
    moved = runner("freeze", runner.bench())
    assert first not in moved.stdout and "`protocol = 1`" in moved.stderr
    assert runner.json("freeze", runner.bench("protocol = 1"))["version"] == first


def test_keys_of_a_later_protocol_are_refused(runner):
    assert "`restore` is no part of protocol 1" in runner.error(
        "freeze", runner.bench("protocol = 1", check("true", restore=["a"]))
    )
    assert "protocol" in runner.error("freeze", runner.bench("protocol = 99"))


def test_a_regrade_follows_the_protocol_of_its_episode(runner):
    locks = agents(a="touch key; chmod 600 key")
    episode = runner.json("episode", runner.bench(f"protocol = 1\n{locks}"), "--attempts", 1)["episode"]
    runner("regrade", episode, runner.bench(locks, check("stat -c %a key | grep 644", "command")), *SAY_WHY)
    assert runner.json("report", episode)["arms"][0]["passes"] == 1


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
