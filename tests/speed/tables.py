"""Tables, groups and search over 10,000 failed runs, each with 20 tests and 20 tool calls."""

import os
import subprocess
import time

from episodes.store import Store, new_id, runs
from episodes.store.ledger import tables
from sandbox.gateway import traffic
from tests.driver import agents, check
from tests.speed.stores import tool_calls
from tests.speed.timing import RUNNER, bench, episode, say, seconds

TESTS = "import unittest\nclass T(unittest.TestCase):\n" + "".join(
    f"    def test_{n}(self): {{k: 1 for k in range(15)}}[{n}]\n" for n in range(20)
)


def _add(store, model, count):
    """Copies a run. Each copy's output and tests are objects of their own, so that no cache flatters it."""
    objects, [result] = store.objects, model["checks"]
    listed, output = objects.get_json(result["tests_doc"]), objects.get(result["output_blob"])
    with store.writing():
        copies = []
        for _ in range(count):
            name = new_id()
            own = {
                "tests_doc": objects.put_json([test | {"name": test["name"] + name} for test in listed]),
                "output_blob": objects.put(output + name.encode()),
            }
            copies.append(tables.fields(model) | {"run": name, "checks": [result | own]})
        store.append(*((kind, copy) for copy in copies for kind in ("started", "executed", "graded")))
    store.index.sync()


def _time_and_memory(*arguments):
    """GNU time and wait4 would count the memory that this process had when it forked."""
    before, started, peak = os.times(), time.perf_counter(), 0
    with subprocess.Popen([RUNNER, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = next((int(line.split()[1]) for line in status if line.startswith("VmHWM")), peak)
            time.sleep(0.02)
    assert process.returncode == os.EX_OK
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.perf_counter() - started:.1f} s ({cpu:.1f} s of processor), {peak * 1024 / 1e6:.0f} MB"


def measure(folder):
    files = {
        "tasks/t/hidden/test_t.py": TESTS,
        "tasks/t/task.toml": check("python3 -m unittest discover /hidden"),
    }
    seconds(episode(bench(folder / "b", agents(a="touch f"), files), folder / "store", 1))
    store, made = Store(folder / "store"), 1
    [model] = runs.each(store)
    with store.writing():
        model["traffic_blob"] = store.objects.put(traffic.pack(tool_calls(20)))
        store.objects.commit()
    for count in (1000, 10_000):
        _add(store, model, count - made)
        made, where = count, ("--store", store.root)
        say(f"tables of {count:,} runs", _time_and_memory("tables", "latest", folder / str(count), *where))
    say("their groups", _time_and_memory("failures", "latest", *where))
    for which in ("the first search, which indexes them", "a later search"):
        say(which, _time_and_memory("runs", "--search", "zebra", *where))
