"""A check that can't start is the task's fault only if the task's solution meets the same fault."""

import pytest

from tests.driver import agents, check

SOLVED = {"tasks/t/solution/done": "", "tasks/t/hidden/crlf.sh": "#!/bin/sh\r\ntrue\r\n"}


@pytest.mark.parametrize(
    "task",
    [
        check(["no-such-runner"], "command"),
        check("no-such-runner 2> /dev/null"),
        check("/hidden/crlf.sh", "command"),
        check("python3 -c 'import no_such_library'", "command"),
        check("no-such-runner | cat", "command"),
        'writable = ["/out"]\n' + check("no-such-runner; echo 0 > /out/r", "command", reward=["/out/r"]),
    ],
)
def test_a_check_that_cannot_start_leaves_the_run_unscored_and_is_not_retried(runner, task):
    result = runner("episode", runner.bench(agents(a="touch done"), task, SOLVED), "--attempts", 1)
    assert "mend the task t" in result.stderr
    [graded] = runner.records("graded")
    assert (graded["outcome"], graded["scored"], graded["flags"]) == ("error", False, ["check_broken"])


@pytest.mark.parametrize(
    ("run", "solution", "verdict"),
    [
        ("./tool", {"tool": "#!/bin/sh\n"}, "fail"),
        ("python3 -c 'import tool'", {"tool.py": ""}, "fail"),
        ("optional-helper; test -f done", {"done": ""}, "fail"),
        ("optional-helper; test -f mine", {"mine": ""}, "pass"),
        ("no-such-runner", {"solve.sh": "exit 1"}, "fail"),
        ("sh mine", {"mine": "exit 1"}, "fail"),
    ],
)
def test_any_other_run_is_scored(runner, run, solution, verdict):
    files = {f"tasks/t/solution/{name}": text for name, text in solution.items()}
    graded = runner.attempt("echo no-such-runner > mine", check(run, "command"), files=files)
    assert (graded["outcome"], graded["scored"], graded["flags"]) == (verdict, True, [])


def test_a_broken_check_that_is_no_blocker_leaves_the_run_scored(runner):
    task = check("true", "command") + check("no-such-linter", "command", blocker=False)
    runner.expect({"a": ("touch done", "pass check_broken")}, task, SOLVED)


def test_the_life_of_a_run_on_a_broken_task(runner):
    bench = runner.bench(agents(a="touch done"), check("no-such-runner", "command"), SOLVED)
    ran = runner.json("episode", bench, "--attempts", 1)
    episode, run = ran["episode"], ran["runs"][0]["id"]
    assert ran["broken_tasks"] == ["t"] and runner.json("episodes")[0]["status"] == "finished"
    assert "can't start" in runner("show", run).stdout
    assert any("can't start" in warning for warning in runner.json("report", episode)["warnings"])
    assert runner.json("validate", bench, "--attempts", 1, code=1)["problems"][0]["problem"] == "cannot_pass"

    runner.bench(agents(a="touch done"), check("test -f done", "command"))
    runner("regrade", episode, bench, "--reason", "mended", "--author", "me")
    [arm] = runner.json("report", episode)["arms"]
    assert (arm["passes"], arm["scored"], arm["unscored"], arm["original"]["scored"]) == (1, 1, 0, 0)


def test_the_solution_is_applied_without_the_agents_options(runner):
    files = {"tasks/t/solution/solve.sh": 'test -z "$SETTING"'}
    bench = runner.bench(
        agents(a="true") + 'env = { SETTING = "1" }\n', check("no-such-runner", "command"), files
    )
    assert runner.verdicts(bench) == {"a": "error check_broken"}
