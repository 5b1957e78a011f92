"""Stores of 10,000 and 100,000 runs, made by repeating a real episode's records under new ids."""

import contextlib
import json
import random
import shutil
import statistics
import subprocess
import time
import urllib.request

import orjson

from episodes.store import Store, new_id
from episodes.store.ledger import tables
from sandbox.gateway import traffic
from tests.driver import agents
from tests.speed.timing import RUNNER, WORK, bench, episode, medians, say, seconds

PER_EPISODE = 500


def _grow(folder, runs):
    store = Store(folder)
    model = [
        record
        for record in map(orjson.loads, store.ledger.lines())
        if record["kind"] not in ("version", "roster")
    ][: 3 * PER_EPISODE + 2]
    store.index.sync()
    for _ in range((runs - store.index.rows("SELECT count(*) FROM runs")[0][0]) // PER_EPISODE):
        ids = {}
        renamed = [
            r | {key: ids.setdefault(r[key], new_id()) for key in ("run", "episode") if key in r}
            for r in model
        ]
        store.append(*((record["kind"], tables.fields(record)) for record in renamed))
    store.index.sync()
    return store


def milliseconds(url):
    started = time.perf_counter()
    with urllib.request.urlopen(url) as response:
        response.read()
    return (time.perf_counter() - started) * 1000


@contextlib.contextmanager
def viewer(store):
    with subprocess.Popen(
        [RUNNER, "view", "--port", "0", "--json", "--store", store.root], stdout=subprocess.PIPE
    ) as process:
        try:
            yield json.loads(b"".join(process.stdout.readline() for _ in range(3)))["url"]
        finally:
            process.kill()


def _viewing(store, pages):
    with viewer(store) as url:
        for what, paths in pages.items():
            times = [milliseconds(url + path) for path in paths]
            say(what, f"{statistics.quantiles(times[1:], n=20)[-1] if len(times) > 20 else times[0]:.0f} ms")


def _pages(store, label):
    chance = random.Random(8)
    episodes, runs = (
        [name for (name,) in store.index.rows(f"SELECT id FROM {table}")] for table in ("episodes", "runs")
    )
    lists = [
        f"runs?{query}"
        for query in ("", "page=20", "sort=-time", "outcome=pass", "task=t&sort=-tokens", "agent=a")
    ]
    paths = {
        "list": lists * 20,
        "episode": [f"episodes/{chance.choice(episodes)}" for _ in range(100)],
        "run": [f"runs/{chance.choice(runs)}" for _ in range(100)],
    }
    _viewing(store, {f"{label}: {name} pages, 95th percentile": each for name, each in paths.items()})


def tool_calls(count):
    """The traffic of requests that each made a tool call."""
    lines = []
    for n in range(count):
        result = {"role": "tool", "tool_call_id": f"c{n - 1}", "content": "a line of output\n" * 10}
        reply = {
            "text": "Next.",
            "reasoning": "",
            "calls": [{"id": f"c{n}", "name": "bash", "arguments": {"command": f"cat {n}"}}],
        }
        parts = (
            [{"role": "assistant", "content": "Next."}, result] if n else [{"role": "user", "content": "Go."}]
        )
        timing = {
            "number": n,
            "start_ms": n * 10,
            "end_ms": n * 10 + 5,
            "fault": None,
            "status": 200,
            "free": False,
            "thread": "",
        }
        lines.append(
            timing
            | {
                "dialect": "chat",
                "keys": {},
                "history": [[0, 2 * n + 1]],
                "parts": parts,
                "reply": reply,
                "tokens": None,
                "cost_usd": None,
            }
        )
    return lines


def _long_transcript(store):
    """A stored run again, with 10,000 requests."""
    [run] = store.index.docs("SELECT doc FROM run_docs LIMIT 1")
    with store.writing():
        blob = store.objects.put(traffic.pack(tool_calls(10_000)))
        copy = tables.fields(run) | {"run": new_id(), "traffic_blob": blob}
        store.append(*((kind, copy) for kind in ("started", "executed", "graded")))
    return copy["run"]


def measure(folder):
    small, full = bench(folder / "b"), folder / "full"
    seconds(episode(small, full, PER_EPISODE, 3))
    _pages(_grow(full, 10_000), "10,000 runs")
    _pages(store := _grow(full, 100_000), "100,000 runs")
    starts = medians({name: episode(small, folder / name, 1) for name in ("empty", "full")}, 9)
    say("starting an episode, against an empty store", f"{starts['full'] / starts['empty']:.2f}x")
    say("checking the chain", f"{medians({0: [RUNNER, 'verify', '--chain-only', '--store', full]})[0]:.1f} s")
    say("checking the chain and every object", f"{seconds([RUNNER, 'verify', '--store', full]):.1f} s")
    shutil.rmtree(full / "cache")
    say("rebuilding the index", f"{seconds([RUNNER, 'versions', '--store', full]):.1f} s")
    seconds(episode(bench(folder / "loud", agents(a=f"{WORK}; yes a line of output | head -c 50M")), full, 1))
    (store := Store(full)).index.sync()
    [(loud,)] = store.index.rows("SELECT id FROM runs ORDER BY seq DESC LIMIT 1")
    _viewing(
        store,
        {
            "a run with 50 MB of output": [f"runs/{loud}"],
            "a run with 20,000 events": [f"runs/{_long_transcript(store)}"],
        },
    )
