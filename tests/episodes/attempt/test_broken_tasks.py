"""A task is broken if its own solution fails, whatever the message. No agent attempts it, and nothing of it is scored."""

import shutil

import pytest

from tests.driver import agents, check, write

SOLVED = {"tasks/t/solution/done": "", "tasks/t/hidden/crlf.sh": "#!/bin/sh\r\ntrue\r\n"}
SOUND = {
    "tasks/sound/prompt.md": "Do it.",
    "tasks/sound/task.toml": check("test -f done", "command"),
    "tasks/sound/solution/done": "",
}
DOES_IT = agents(a="touch done")
SAY_WHY = ("--reason", "why", "--author", "me")
TRYING = "Trying the solution"


@pytest.mark.parametrize(
    "task",
    [
        check(["no-such-runner"], "command"),
        check("no-such-runner 2> /dev/null"),
        check("/hidden/crlf.sh", "command"),
        check("python3 -c 'import no_such_library'", "command"),
        check("echo 'a message that nobody has seen before'; exit 7", "command"),
        'writable = ["/out"]\n' + check("echo 1 > /out/score", "command", reward=["/out/reward"]),
        'limits.check_time = "0.2s"\n' + check("sleep 9; test -f done", "command"),
    ],
)
def test_an_episode_goes_on_without_a_task_whose_solution_fails(runner, task):
    ran = runner.json("episode", runner.bench(DOES_IT, task, SOLVED | SOUND), "--attempts", 2)
    assert (ran["broken_tasks"], ran["ending"]) == (["t"], "finished")
    assert [(run["task"], run["outcome"]) for run in ran["runs"]] == [("sound", "pass")] * 2
    assert {record["task"] for record in runner.records("started")} == {"sound"}


@pytest.mark.slow
def test_a_broken_task_is_named_everywhere_and_its_output_stays_private(runner):
    lines = '[[red_lines]]\nmetric = "pass_rate"\nat_least = 1\n'
    bench = runner.bench(DOES_IT + lines, check("echo SECRET$((6*7)); false", "command"), SOLVED | SOUND)
    printed = runner("episode", bench, "--attempts", 1)
    assert "mend the task t" in printed.stderr and "SECRET42" in printed.stdout
    [state] = runner.json("episodes")
    assert (state["status"], state["planned"], state["filled"]) == ("finished", 1, 1)
    report = runner.json("report", "latest")
    assert (report["broken_tasks"], report["flaky_tasks"], report["arms"][0]["scored"]) == (["t"], [], 1)
    assert "The task t is broken" in report["warnings"][0]
    verdicts = runner.json("gate", "latest")["verdicts"]
    assert [each["verdict"] for each in verdicts] == ["held", "skipped"] and "t (broken)" in verdicts[1][
        "detail"
    ]
    board = runner.json("leaderboard", "bench")
    assert (board["tasks"], board["arms"][0]["rank"]) == (1, 1) and "t is broken" in board["warnings"][0]

    runner("export", "site")
    assert runner.json("audit", "site")["ok"]
    published = b"".join(path.read_bytes() for path in (runner.folder / "site").rglob("*") if path.is_file())
    assert b"is broken" in published and b"SECRET42" not in published
    runner("bundle", state["episode"], "b.bundle")
    shutil.rmtree(runner.store)
    runner("import", "bundle", "b.bundle")
    assert runner.json("report", "latest") == report and runner.json("verify")["ok"]


@pytest.mark.slow
def test_an_episode_with_no_task_left_is_an_error_and_fails_its_gate(runner):
    slow = 'limits.time = "1s"\n' + agents(quick="touch done", slow="sleep 30")
    assert "no task is left" in runner.error("episode", runner.bench(slow, check("false", "command"), SOLVED))
    assert runner.records("started") == []
    assert runner.json("gate", "latest", code=1)["verdicts"][0]["verdict"] == "missed"
    assert runner.json("report", "latest")["broken_tasks"] == ["t"]
    assert runner.json("leaderboard", "bench")["arms"] == []


def test_validate_and_the_reference_still_run_a_broken_task(runner):
    bench = runner.bench(DOES_IT, check("false", "command"), SOLVED)
    assert runner.json("validate", bench, "--attempts", 1, code=1)["problems"][0]["problem"] == "cannot_pass"
    assert runner.verdicts(bench, "--agent", "reference") == {"reference": "fail"}
    both = runner.json("episode", bench, "--agent", "reference", "--agent", "a", "--attempts", 1, code=2)
    assert [(run["agent"], run["scored"], run["flags"]) for run in both["runs"]] == [
        ("reference", False, ["task_broken"])
    ]


@pytest.mark.slow
def test_a_pass_is_remembered_by_task_and_host_and_a_failure_never(runner):
    bench = runner.bench(DOES_IT, check("false", "command"), SOLVED | SOUND)

    def tried():
        printed = runner("episode", bench, "--attempts", 1).stderr
        return printed.partition(f"{TRYING} of ")[2][:1]

    assert [tried(), tried()] == ["2", "1"]
    write(bench, {"tasks/t/task.toml": check("test -f done", "command", name="mended")})
    runner("validate", bench, "--attempts", 1)
    assert tried() == ""
    runner.env["RUNNER_HOST"] = "another"
    assert tried() == "2"


def test_one_condition_under_which_the_solution_passes_is_enough(runner):
    settings = DOES_IT + '[conditions.bare]\n[conditions.helped]\nfiles = "help"\n'
    bench = runner.bench(settings, check("test -f hint", "command"), SOLVED | {"help/hint": ""})
    runs = runner.json("episode", bench, "--attempts", 1)["runs"]
    assert {run["condition"]: (run["outcome"], run["scored"]) for run in runs} == {
        "bare": ("fail", True),
        "helped": ("pass", True),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "solution", "verdict"),
    [
        ("./tool", {"tool": "#!/bin/sh\n"}, "fail"),
        ("python3 -c 'import tool'", {"tool.py": ""}, "fail"),
        ("optional-helper; test -f done", {"done": ""}, "fail"),
        ("optional-helper; test -f mine", {"mine": ""}, "pass"),
        ("sh mine", {"mine": "true"}, "fail"),
    ],
)
def test_work_that_looks_like_a_broken_task_is_scored(runner, run, solution, verdict):
    files = {f"tasks/t/solution/{name}": text for name, text in solution.items()}
    graded = runner.attempt("echo no-such-runner > mine", check(run, "command"), files=files)
    assert (graded["outcome"], graded["scored"], graded["flags"]) == (verdict, True, [])


def test_a_check_that_is_no_blocker_breaks_no_task(runner):
    task = check("true", "command") + check("no-such-linter", "command", blocker=False)
    runner.expect({"a": ("touch done", "pass")}, task, SOLVED)


@pytest.mark.slow
def test_a_task_with_no_solution_is_scored_and_the_report_says_if_nobody_has_passed_it(runner):
    bench = runner.bench(agents(idle="true", a="touch done"), check("test -f done", "command"))
    first = runner.runs(bench, "--agent", "idle")["idle"]
    assert (first["outcome"], first["scored"]) == ("fail", True)
    assert "Nobody has ever passed" in runner("report", first["episode"]).stdout
    runner.runs(bench, "--agent", "a")
    assert "Nobody has ever passed" not in runner("report", first["episode"]).stdout


@pytest.mark.slow
def test_a_regrade_and_work_by_hand_try_the_solution_too(runner):
    episode = runner.runs(runner.bench(DOES_IT, check("test -f done", "command"), SOLVED))["a"]["episode"]

    def regraded(run):
        runner("regrade", episode, runner.bench(DOES_IT, check(run, "command")), *SAY_WHY)
        report = runner.json("report", episode)
        return report["broken_tasks"], report["arms"][0]["scored"], report["arms"][0]["original"]["scored"]

    assert regraded("no-such-runner") == (["t"], 0, 1)
    work = write(runner.folder / "work", {"done": ""})
    assert runner.json("submit", "bench", "--task", "t", "--agent", "me", work)["scored"] is False
    assert regraded("test -e done") == ([], 1, 1)
    runner("export", "site")
    assert runner.json("audit", "site")["ok"]


def test_a_resumed_episode_tries_the_solution_on_its_new_host(runner):
    priced = "--attempts", 2, "--max-cost", 0
    bench = runner.bench(DOES_IT, check("test -f done", "command"), SOLVED)
    episode = runner.json("episode", bench, *priced)["episode"]
    runner.env["RUNNER_HOST"] = "another"
    assert TRYING in runner("episode", "--resume", episode).stderr


def test_a_task_whose_attempts_were_cancelled_stays_out_after_a_regrade(runner):
    wants_it_empty = check("test $(cat done)x = x", "command")
    bench = runner.bench(DOES_IT, wants_it_empty, {"tasks/t/solution/done": "wrong"} | SOUND)
    ran = runner.json("episode", bench, "--agent", "a", "--agent", "noop", "--attempts", 1)
    runner("regrade", ran["episode"], runner.bench(DOES_IT, check("true", "command")), *SAY_WHY)
    report = runner.json("report", ran["episode"])
    assert (report["broken_tasks"], [arm["scored"] for arm in report["arms"]]) == (["t"], [1, 1])
    runner("correct", next(run["id"] for run in ran["runs"] if run["task"] == "t"), "--void", *SAY_WHY)
    assert "0 voided runs" in runner("episode", "--resume", ran["episode"], "--redo-voided").stderr


def test_the_solution_is_applied_without_the_agents_options(runner):
    files = {"tasks/t/solution/solve.sh": 'test -z "$SETTING" && touch done'}
    settings = agents(a="true") + 'env = { SETTING = "1" }\n'
    assert runner.verdicts(runner.bench(settings, check("test -f done", "command"), files)) == {"a": "fail"}
