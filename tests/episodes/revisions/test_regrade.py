import pytest

from tests.driver import agents, write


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


@pytest.mark.slow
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


def test_a_regrade_skips_starred_work_and_keeps_the_secret_out(runner, here):
    secret, who = "hunter2-hunter2", ("--reason", "r")
    scripts = agents(file="rev start >f", answer="rev start", noisy="rev start >&2", clean="true")
    shows = '[[checks]]\nrun = "cat /hidden/key; exit {}"'
    files = {"tasks/t/hidden/key": secret, "tasks/t/files/start": secret[::-1]}
    bench = runner.bench(scripts, shows.format(0), files)
    first = {name: run["id"] for name, run in runner.runs(bench).items()}
    here("correct", first["file"], *who, "--redact", secret)
    here("correct", first["clean"], *who, "--outcome", "partial")
    write(bench, {"tasks/t/task.toml": shows.format(1)})
    assert "no run can be regraded" in runner.error("regrade", "latest", bench, *who)
    write(
        bench,
        {
            "tasks/t/hidden/key": secret[::-1],
            "tasks/t/task.toml": '[[checks]]\nrun = "rev /hidden/key; date +%N; false"',
        },
    )
    done = runner.json("regrade", "latest", bench, *who)
    assert {run["agent"]: run["outcome"] for run in done["runs"]} == {"noisy": "fail", "clean": "fail"}
    assert {each["run"]: each["scored"] for each in done["not_regraded"]} == {
        first["file"]: False,
        first["answer"]: False,
    }
    assert done["replaced_by_hand"] == [{"run": first["clean"], "outcome": "partial"}]
    assert not any(secret.encode() in path.read_bytes() for path in runner.store.rglob("*") if path.is_file())
    assert first["file"][:8] in " ".join(here("report", "latest")["warnings"])
    here("correct", first["file"], *who, "--void")
    assert not here("correct", first["file"], *who, "--reinstate")["scored"]
    assert here("verify")["notes"] == []


def test_a_regrade_does_not_record_a_run_line_that_was_redacted(runner, here):
    run, bench = runner.attempt("true hunter2-hunter2"), runner.folder / "bench"
    here("correct", run["id"], "--reason", "r", "--redact", "hunter2-hunter2")
    write(bench, {"tasks/t/task.toml": '[[checks]]\nrun = "false"'})
    regrade = ("regrade", "latest", bench, "--reason", "r", "--checks-only")
    assert "where one was redacted" in runner.error(*regrade)
    assert not any(b"hunter2" in path.read_bytes() for path in runner.store.rglob("*") if path.is_file())
    runner.bench(agents(a="true"), '[[checks]]\nrun = "false"')
    assert runner.json(*regrade)["changed"] == 1
