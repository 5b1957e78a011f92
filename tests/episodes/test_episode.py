import os
import pty
from collections import Counter

import pytest

from episodes.records import outcome
from episodes.running import plan
from tests.driver import PASSES, agents, write


def test_the_order_is_shuffled_in_blocks_and_fixed_by_the_seed():
    order = plan.shuffled(list("abcd"), ["x", "y"], ["c"], 3, seed=1)
    assert (
        order
        == plan.shuffled(list("dcba"), ["y", "x"], ["c"], 3, seed=1)
        != plan.shuffled(list("abcd"), ["x", "y"], ["c"], 3, 2)
    )
    for block in range(3):
        slots = order[8 * block : 8 * block + 8]
        assert {slot.attempt for slot in slots} == {block + 1} and len(set(slots)) == 8


def test_the_plan_is_saved_first_and_followed(runner):
    result = runner.json("episode", runner.bench(agents(a="true", b="true")), "--jobs", 2, "--seed", 5)
    kinds = [record["kind"] for record in runner.records()]
    assert kinds.index("episode") < kinds.index("started") and runner.records("episode")[0]["jobs"] == 2
    assert [(r["task"], r["agent"], r["condition"], r["attempt"]) for r in result["runs"]] == plan.shuffled(
        ["t"], ["a", "b"], ["default"], 3, 5
    )
    assert len({run["input_hash"] for run in result["runs"]}) == 2
    assert result["runs"][0]["usage"]["requests"] is None
    assert runner.json("verify", "--head", result["head"])["ok"]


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
    checks = [{"blocker": True, "passed": p, "timed_out": False} for p in passed]
    advisory = {"blocker": False, "passed": False, "timed_out": True}
    assert outcome.decide({"ended": ended, "exit_code": code}, [*checks, advisory]) == expected


def test_the_workspace_is_kept_exactly_as_left(runner):
    script = r"""
        ln -s /etc/passwd link; mkfifo pipe; mkdir empty locked; echo x >locked/f; chmod 0 locked/f locked
        echo odd >"$(printf 'a\nb\377')"; echo run >tool; chmod +x tool; truncate -s 1T sparse; rm gone
        (for i in $(seq 140); do mkdir d; cd d; done)
    """
    run = runner.attempt(script, files={"tasks/t/files/gone": "x"})
    assert (run["outcome"], run["flags"]) == ("pass", ["files_skipped"])
    reasons = {entry["path"][:6]: entry["reason"] for entry in runner.json("show", run["id"])["skipped"]}
    assert reasons["pipe"] == "a FIFO" and "size limit" in reasons["sparse"] and "nested" in reasons["d/d/d/"]
    runner("checkout", run["id"][:6], "out")
    out = runner.folder / "out"
    assert sorted(os.listdir(bytes(out))) == [b"a\nb\xff", b"d", b"empty", b"link", b"locked", b"tool"]
    assert os.readlink(out / "link") == "/etc/passwd" and (out / "locked/f").read_text() == "x\n"
    assert os.access(out / "tool", os.X_OK)
    assert "not an empty folder" in runner.error("checkout", run["id"], "out")
    assert "a\\nb\\xff" in runner("show", run["id"]).stdout


def test_a_large_start_gives_the_same_snapshot_as_a_copy_would(runner):
    edits = """
        mv a/deep moved; mv b c; mv moved/1 moved/one; rm -r gone; mkdir gone; echo new >gone/1; rm c/2
        mkdir fresh; mv a fresh/a; echo more >>fresh/a/3; rm -r swap; echo file >swap; chmod +x c/4; mv c/deep c/renamed
    """
    listing = "find . -printf '%p %y %m\\n' | sort; find . -type f | sort | xargs cat"
    files = {
        f"tasks/t/files/{d}/{n}": f"{d}{n}"
        for d in ("a", "a/deep", "b", "b/deep", "gone", "swap")
        for n in range(30)
    }
    run = runner.attempt(
        f"set -e; {edits}\n{listing}",
        f'[[checks]]\nrun = """({listing.replace("\\", "\\\\")}) | cmp - $RUNNER_ANSWER_FILE"""',
        files=files,
    )
    assert (run["exit_code"], run["outcome"]) == (0, "pass")


def test_a_stale_bytecode_cache_does_not_hide_an_edit(runner):
    script = "python3 -c 'import m'; echo 'x = 2' >m.py"
    run = runner.attempt(
        script,
        "[[checks]]\nrun = \"python3 -c 'import m; assert m.x == 2'\"",
        files={"tasks/t/files/m.py": "x = 1\n"},
    )
    assert run["outcome"] == "pass"


def test_checks_see_hidden_files_and_the_answer_but_no_leftovers(runner):
    task = """
        [[checks]]
        run = "grep -q 42 $RUNNER_ANSWER_FILE && cmp /hidden/want got && touch left && ! touch /hidden/x"
        [[checks]]
        run = "test ! -e left"
    """
    run = runner.attempt(
        "cp $RUNNER_PROMPT_FILE got; echo 42", task, files={"tasks/t/hidden/want": "Do it.\n"}
    )
    assert run["outcome"] == "pass"


def test_output_keeps_its_times_and_cannot_act_on_a_terminal(runner):
    run = runner.attempt(r"printf 'a\377\033]0;title\007\n'; sleep 0.2; echo late >&2")
    first, second = runner.json("show", "latest")["output"]
    assert second["at_ms"] - first["at_ms"] >= 100 and (second["stream"], second["text"]) == (
        "stderr",
        "late\n",
    )
    shown = runner("show", run["id"]).stdout
    assert r"a\xff\x1b]0;title\x07" in shown and "\x1b" not in shown


def test_validate_names_tasks_that_cannot_pass_or_fail(runner):
    bench = runner.bench(
        task='[[checks]]\nrun = "test -f done"', files={"tasks/t/solution/solve.sh": "\ufefftouch done\r\n"}
    )
    assert runner.json("validate", bench)["ok"]
    for name, check in (("easy", PASSES), ("hard", '[[checks]]\nrun = "false"')):
        write(bench / "tasks" / name, {"prompt.md": "x", "task.toml": check, "solution/x": ""})
    found = runner.json("validate", bench, code=1)["problems"]
    assert [(p["task"], p["problem"]) for p in found] == [("easy", "cannot_fail"), ("hard", "cannot_pass")]


def test_a_terminal_gets_a_bar_with_the_time_left(runner):
    ours, theirs = pty.openpty()
    runner.env["TERM"] = "xterm"
    with runner.start("episode", runner.bench(agents(a="sleep 0.2")), stderr=theirs) as process:
        assert "100%" in process.communicate()[0]
    drawn = os.read(ours, 1 << 16).decode()
    assert "━" in drawn and "left" in drawn


def test_the_demo_shows_every_kind_of_ending(runner):
    outcomes = Counter(run["outcome"] for run in runner.json("demo")["runs"])
    assert outcomes.keys() >= {"pass", "fail", "error", "timeout"}


def test_init_writes_a_benchmark_that_runs(runner):
    runner("init", "my bench")
    assert [run["outcome"] for run in runner.json("episode", "my bench")["runs"]] == ["pass"] * 3
    runner("validate", "my bench")


@pytest.mark.parametrize(
    "call",
    [
        "show nope",
        "episode",
        "episode nowhere",
        "runs --episode 12",
        "diff a b",
        "episode x --jobs 0",
        "frezee",
        "verify --head x",
    ],
)
def test_a_wrong_call_exits_2_with_an_error_line(runner, call):
    assert runner.error(*call.split()).startswith("error: ")
