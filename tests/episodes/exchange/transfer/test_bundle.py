import json
import shutil

import pytest

from episodes.exchange.transfer import merging
from tests.driver import agents
from tests.models import MESSAGE, client_bench, plain_server


def test_a_bundled_episode_replays_elsewhere_and_a_changed_one_is_refused(runner):
    with plain_server(lambda _: (200, MESSAGE)) as (url, _):
        run = runner.runs(client_bench(runner, url, "open('f', 'w').write(ask()[1])"))["a"]
    runner("correct", "latest", "--note", "--reason", "seen")
    runner("bundle", run["episode"], "e.bundle")
    before, data = runner.json("runs"), (runner.folder / "e.bundle").read_bytes()
    runner.store = runner.folder / "second"
    for broken in (data[:-200], data[:900] + bytes([data[900] ^ 1]) + data[901:], b"", b"hello"):
        (runner.folder / "bad").write_bytes(broken)
        assert "not a whole" in runner.error("import", "bundle", "bad")
    assert runner.records() == []
    assert [runner.json("import", "bundle", "e.bundle")["imported"] for _ in range(2)] == [1, 0]
    assert runner.json("runs") == before
    runner("replay", "latest")
    runner("verify")


@pytest.mark.slow
def test_a_conflicting_revision_is_named_and_nothing_is_built_on_it(runner):
    runs = runner.runs(runner.bench(agents(a="true", b="true")))
    a, b, here, there = runs["a"]["id"], runs["b"]["id"], runner.store, runner.folder / "there"
    runner("bundle", runs["a"]["episode"], "first")
    runner("import", "bundle", "first", "--store", there)
    runner("correct", a, "--note", "--reason", "ours", "--store", there)
    for run, action, reason in ((a, "--void", "theirs"), (a, "--note", "on top"), (b, "--void", "alone")):
        runner("correct", run, action, "--reason", reason, "--store", here)
    runner("bundle", runs["a"]["episode"], "second")
    runner.store = there
    done = runner("import", "bundle", "second", "--json")
    conflicts = [(c["run"], c["revision"], c["reason"]) for c in json.loads(done.stdout)["conflicts"]]
    assert conflicts == [(a, 1, "theirs"), (a, 2, "on top")] and "theirs" in done.stderr
    assert {run["id"]: run["scored"] for run in runner.json("runs")} == {a: True, b: False}
    assert runner.json("import", "bundle", "first")["conflicts"] == []
    runner("verify")


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", ["redo", "regrade"])
def test_a_new_attempt_is_left_out_where_it_would_count_twice_or_by_other_checks(runner, meanwhile):
    run, there = runner.attempt("true"), ("--store", runner.folder / "there")
    redo = ("episode", "--resume", run["episode"], "--redo-voided")
    runner("correct", run["id"], "--void", "--reason", "why")
    runner("bundle", run["episode"], "first")
    runner("import", "bundle", "first", *there)
    if meanwhile == "redo":
        runner(*redo, *there)
    else:
        other = runner.bench(f"[limits]\n{agents(a='true')}", '[[checks]]\nrun = "false"')
        runner("regrade", run["episode"], other, "--reason", "why", *there)
    before = runner.json("runs", *there)
    runner(*redo)
    runner("bundle", run["episode"], "second")
    conflicts = runner.json("import", "bundle", "second", *there)["conflicts"]
    assert [conflict["kind"] for conflict in conflicts] == ["progress", "started", "executed", "graded"]
    assert runner.json("runs", *there) == before


def test_a_regrade_that_conflicts_for_one_run_is_left_out_for_all():
    def revision(run, number, reason):
        return {"kind": "revision", "at": "t", "run": run, "revision": number, "reason": reason}

    both = [{"run": run, "revision": 1} for run in "ab"]
    offered = [
        {"kind": "rating", "at": "t", "run": "a"},
        {"kind": "regrade", "at": "t", "episode": "e", "revisions": both},
    ]
    new, left_out = merging.merge([revision("a", 1, "ours")], [*offered, revision("b", 2, "on top")])
    assert new == offered[:1]
    assert [(left["run"], left["revision"]) for left in left_out] == [("a", 1), ("b", 1), ("b", 2)]


@pytest.mark.root
@pytest.mark.parametrize("bare", [False, True])
def test_a_read_only_store_is_bundled_and_exported(runner, bare):
    run = runner.attempt("echo x >f")
    for folder in ("cache", "locks", "tmp") if bare else ():
        shutil.rmtree(runner.store / folder)
    read_only = 'mount --bind -o ro "$RUNNER_STORE" "$RUNNER_STORE" && exec "$@"'
    runner.program[:0] = ["unshare", "--mount", "sh", "-c", read_only, "sh"]
    assert "can't write" in runner.error("correct", "latest", "--note", "--reason", "no")
    runner("bundle", run["episode"], "e.bundle")
    runner("export", "site")
    assert runner.json("verify", "--store", "site")["ok"]
    assert runner.json("import", "bundle", "e.bundle", "--store", "other")["imported"] == 1
