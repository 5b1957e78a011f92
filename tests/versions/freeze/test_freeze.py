import os
import shutil

import pytest

from tests.driver import PASSES, agents, git, write

SETTINGS = '[limits]\ntime = "1m"\nmemory = "1GiB"\n[harnesses.h]\nkind = "command"\npath = "h"\nrun = "sh /harness/a"\n'
AGENT = '[agents.a]\nharness = "h"\n'
FILES = {"h/a": "echo hi", "tasks/t/files/é x.txt": "1", "tasks/t/hidden/h": "2", "tasks/t/solution/s": "3"}


def test_only_content_decides_the_hash(runner):
    bench = runner.bench(SETTINGS + AGENT, files=FILES)
    first = runner.json("freeze", bench)
    copy = shutil.copytree(bench, runner.folder / "else where")
    for path in copy.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
        os.utime(path, (1, 1))
    reordered = '\ufeff# note\nname="bench"\n[harnesses.h]\nrun="sh /harness/a"\npath="h"\nkind="command"\n'
    reordered += '[limits]\nmemory="1024MiB"\ntime="60s"\nprocesses=512\n[agents.new]\nharness="h"\n'
    write(copy, {"benchmark.toml": reordered.replace("\n", "\r\n")})
    again = runner("freeze", copy, "--store", runner.folder / "other", umask=0o077).stdout
    assert first["version"] in again
    assert runner.json("freeze", copy)["new"] is False


@pytest.mark.slow
def test_every_change_makes_a_version_and_diff_names_it(runner):
    bench = runner.bench(SETTINGS, files=FILES)
    runner("freeze", bench)
    changes = {
        "tasks/t/prompt.md": lambda: write(bench, {"tasks/t/prompt.md": "Do it!\n"}),
        "tasks/t/files/é x.txt": lambda: (bench / "tasks/t/files/é x.txt").chmod(0o755),
        "tasks/t/files/empty": lambda: (bench / "tasks/t/files/empty").mkdir(),
        "tasks/t/hidden/h": lambda: write(bench, {"tasks/t/hidden/h": "4"}),
        "tasks/t/solution/s": lambda: (bench / "tasks/t/solution/s").unlink(),
        "harnesses/h/files/a": lambda: write(bench, {"h/a": "echo ho"}),
        "tasks/t/limits/time_ms": lambda: runner.bench(
            SETTINGS.replace("1m", "2m"), files={"tasks/t/prompt.md": "Do it!\n"}
        ),
        "tasks/t/checks/check 1/run": lambda: write(
            bench, {"tasks/t/task.toml": '[[checks]]\nrun = "false"'}
        ),
    }
    for number, (path, change) in enumerate(changes.items(), 2):
        change()
        assert runner.json("freeze", bench)["label"] == f"bench@{number}"
        assert [d["path"] for d in runner.json("diff", f"bench@{number - 1}", "latest")["differences"]] == [
            path
        ]
    assert "+Do it!" in runner("diff", "bench@1", "bench@2", "--patch").stdout
    assert [v["status"] for v in runner.json("versions")][-2:] == ["superseded", "current"]


def test_a_version_runs_after_its_folder_is_deleted(runner):
    bench = runner.bench(SETTINGS + AGENT, files=FILES)
    version = runner.json("freeze", bench)["version"]
    shutil.rmtree(bench)
    assert runner.runs(version[:7])["a"]["answer"] == "hi\n"


@pytest.mark.parametrize(
    ("settings", "task", "words"),
    [
        ('[limits]\nmemroy = "1GiB"', PASSES, ["benchmark.toml", "limits.memroy", "`memory`"]),
        ("", '[[checks]]\nrnu = "x"', ["task.toml", "checks[1].rnu", "`run`"]),
        ('[harnesses.x]\nkind = "comand"', PASSES, ["harnesses.x.kind", "`command`"]),
        ('[agents.a]\nharness = "b"', PASSES, ["agents.a.harness"]),
        ("[limits]\ntime = 5", PASSES, ["limits.time", "unit"]),
        ('[limits]\ntime = "0s"', PASSES, ["limits.time"]),
        ("attempts = 0", PASSES, ["attempts"]),
        ("x = [", PASSES, ["not valid TOML"]),
        ("x = " + "[" * 5000, PASSES, ["nested"]),
        ("", '[[checks]]\nrun = "a\\u0000"', ["NUL"]),
        ("", '[[checks]]\nrun = "a"\nequals = "b"', ["`equals`", '"answer"']),
        ("", "", ["`checks` is required"]),
        ('[harnesses.h]\nkind = "command"\nrun = "x"\npath = "."', PASSES, ["would show", "hidden"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(runner, settings, task, words):
    message = runner.error("freeze", runner.bench(settings, task, FILES))
    assert all(word in message for word in words), message
    assert runner.records() == []


def test_a_fifo_is_refused_rather_than_waited_on(runner):
    bench = runner.bench(files=FILES)
    os.mkfifo(bench / "tasks/t/files/pipe")
    assert "pipe can't be frozen: it is a FIFO" in runner.error("freeze", bench)


def test_a_repository_keeps_its_past_and_loses_its_future(runner):
    look = "git log --format=%s; git status --short; git cat-file --batch-all-objects --batch | grep -ac ANSWER; git for-each-ref; git reflog"
    bench = runner.bench(agents(a=look), files={"tasks/t/files/f": "start"})
    files = bench / "tasks/t/files"
    git(files, "init", "-b", "trunk")
    git(files, "add", ".")
    git(files, "commit", "-m", "past")
    before = runner.json("freeze", bench)["version"]
    write(files, {"f": "ANSWER"})
    git(files, "commit", "-am", "ANSWER")
    git(files, "branch", "fixed")
    git(files, "tag", "-am", "ANSWER", "v2")
    git(files, "reset", "--hard", "HEAD~")
    write(files, {"f": "ANSWER 2"})
    git(files, "stash")
    git(files, "gc")
    assert runner.json("freeze", bench)["version"] == before
    head = git(files, "rev-parse", "HEAD")
    assert runner.runs(bench)["a"]["answer"] == f"past\n0\n{head} commit\trefs/heads/trunk\n"
