import pytest

from tests.driver import agents, write


@pytest.mark.parametrize(
    ("keys", "right", "wrong"),
    [
        ('equals = "café"', r"printf ' cafe\314\201\r\n'", "echo cafés"),
        (
            'contains = ["does not exist", "parse_date"]\nignore_case = true',
            "echo 'parse_date Does Not exist.'",
            "echo fixed parse_date",
        ),
        ("matches = '^\\d+ rows$'", "echo 12 rows", "echo some rows"),
        (
            "json = { ok = true, n = [1.0] }",
            """printf 'So:\\n```json\\n{"n": [1], "ok": true}\\n```'""",
            """echo '{"n": [1], "ok": 1}'""",
        ),
        ('file = "out"\nequals = "x"', "echo x >out", "ln -s x out"),
    ],
)
def test_an_answer_is_compared(runner, keys, right, wrong):
    runs = runner.runs(runner.bench(agents(right=right, wrong=wrong), f'[[checks]]\nkind = "answer"\n{keys}'))
    assert (runs["right"]["outcome"], runs["wrong"]["outcome"]) == ("pass", "fail")


def test_an_answer_cannot_hang_its_pattern(runner):
    run = runner.attempt(
        "echo " + "a" * 60 + "!", '[[checks]]\nkind = "answer"\nmatches = "(a+)+$"', 'check_time = "200ms"'
    )
    assert run["outcome"] == "timeout"


def test_a_regrade_revises_every_run_and_runs_no_agent(runner):
    bench = runner.bench(
        agents(good="echo right >f", bad="echo wrong >f"), '[[checks]]\nrun = "grep wrong f"'
    )
    first = runner.runs(bench)
    runner("correct", first["bad"]["id"], "--void", "--reason", "r")
    write(bench, {"tasks/t/task.toml": '[[checks]]\nrun = "cmp f /hidden/f"', "tasks/t/hidden/f": "right\n"})
    result = runner.json("regrade", "latest", bench, "--reason", "The check was backwards.")
    now = {run["agent"]: run for run in result["runs"]}
    assert [(now[a]["outcome"], now[a]["scored"], now[a]["revision"]) for a in ("good", "bad")] == [
        ("pass", True, 1),
        ("fail", False, 2),
    ]
    assert now["good"]["graded_by"] == result["version"] != now["good"]["version"] == first["good"]["version"]
    assert (len(runner.records("started")), len(runner.records("regrade"))) == (2, 1)
    runner("export", "site")
    assert "The check was backwards." in (runner.folder / "site/corrections/index.html").read_text()
    runner("verify")
    runner.runs("bench@1")
    assert "different versions" in runner.error("report", "bench@1")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("prompt.md", "Other."),
        ("files/new", ""),
        ("task.toml", 'limits.time = "1s"\n[[checks]]\nrun = "true"'),
    ],
)
def test_a_regrade_is_refused_if_the_agent_saw_anything_else(runner, path, text):
    bench = runner.bench(agents(a="true"))
    runner.runs(bench)
    write(bench / "tasks/t", {path: text})
    assert "the agents saw something that differs" in runner.error(
        "regrade", "latest", bench, "--reason", "r"
    )
    assert runner.records("regrade") == []
