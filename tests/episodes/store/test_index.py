import contextlib
import json
import os
import shutil
import sqlite3
import urllib.request

import pytest

from episodes.store import Store, runs, status
from tests.driver import agents, write


def test_the_index_is_disposable(runner):
    runner.runs(runner.bench(agents(a="true")))
    before = runner.json("runs")
    for index in runner.store.glob("cache/index*"):
        index.write_bytes(b"junk" * 5000)
    assert runner.json("runs") == before
    for part in set(runner.store.iterdir()) - {runner.store / "objects", runner.store / "ledger.jsonl"}:
        shutil.rmtree(part)
    assert runner.json("runs") == before
    ledger = runner.store / "ledger.jsonl"
    ledger.write_text("".join(line for line in ledger.open() if json.loads(line)["seq"] < 3))
    assert runner.json("runs") == []


def answers(store):
    [episode] = status.newest(store)
    return episode, list(runs.each(store)), runs.count_outcomes(store, episode["episode"])


@pytest.mark.slow
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_corrupt_page_anywhere_is_met_by_rebuilding(runner, filler):
    checks = "".join(f'[[checks]]\nname = "c{n}"\nrun = "true"\n' for n in range(20))  # fills overflow pages
    runner("episode", runner.bench(agents(a="true"), checks), "--attempts", 3)
    [index] = runner.store.glob("cache/index-*.sqlite")
    sound, copy = index.read_bytes(), runner.folder / "copy"
    expected = answers(Store(runner.store))
    for start in range(0, len(sound), 4096):
        shutil.rmtree(copy, ignore_errors=True)
        damaged = sound[:start] + filler * 4096 + sound[start + 4096 :]
        write(
            copy,
            {"ledger.jsonl": (runner.store / "ledger.jsonl").read_bytes(), f"cache/{index.name}": damaged},
        )
        assert answers(Store(copy)) == expected, start


def spoil(runner, table):
    [index] = runner.store.glob("cache/index-*.sqlite")
    with contextlib.closing(sqlite3.connect(index)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    with open(index, "r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 4096, (page - 1) * 4096)


@pytest.mark.slow
def test_commands_and_the_viewer_get_over_a_corrupt_page(runner):
    run = runner.attempt("true")
    spoil(runner, "run_docs")
    assert runner.json("export", "site")["pages"] > 5
    assert runner.json("runs") == [run]
    spoil(runner, "run_docs")
    with runner.serving("view") as url, urllib.request.urlopen(f"{url}runs/{run['id']}") as page:
        assert run["id"] in page.read().decode()


def test_an_index_that_is_held_still_is_rebuilt_to_the_same_moment(runner):
    first = runner.attempt("true")
    spoil(runner, "run_docs")
    store = Store(runner.store)
    with store.index.snapshot():
        runner.attempt("false")
        assert [run["run"] for run in runs.each(store)] == [first["id"]]
    assert len(list(runs.each(store))) == 2
