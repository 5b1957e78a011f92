"""The leaderboard of a benchmark with 100,000 runs: 167 episodes, each of 6 arms on 100 tasks.

One episode is real. The others repeat its records under new ids, with drawn outcomes and a version each, in which
one harness has changed.
"""

import random
import statistics

from episodes.records.plan import read_plan
from episodes.store import Store, catalog, new_id
from episodes.store.ledger import tables
from tests.driver import PASSES, agents, write
from tests.speed.stores import milliseconds, viewer
from tests.speed.timing import episode, say, seconds
from versions.model.manifest import read_manifest
from versions.model.roster import read_roster

TASKS, ARMS, RUNS = 100, 6, 100_000


def real_episode(folder):
    files = {"benchmark.toml": 'name = "shop"\n' + agents(**{f"arm{n}": "true" for n in range(ARMS)})}
    for task in range(TASKS):
        files |= {f"tasks/t{task}/prompt.md": f"Task {task}.", f"tasks/t{task}/task.toml": PASSES}
    seconds(episode(write(folder / "shop", files), folder / "store", 1, 3))
    store = Store(folder / "store")
    return store, list(store.records())


def add_day(store, records, day):
    chance, ids = random.Random(day), {}
    version, roster, head, *rest = records
    manifest = read_manifest(store.objects, version["version"])
    manifest["harnesses"]["arm0"]["run"].append(str(day))
    arms = {r["run"]: (int(r["agent"][3:]), int(r["task"][1:])) for r in rest if r["kind"] == "started"}
    with store.writing():
        name = store.objects.put_json(manifest)
        catalog.record(store, name, "shop", read_roster(store.objects, roster["roster_doc"]))
        plan = store.objects.put_json(read_plan(store.objects, head["plan_doc"]) | {"version": name})
        copies = []
        for record in (head | {"plan_doc": plan}, *rest):
            record = (
                record
                | {key: ids.setdefault(record[key], new_id()) for key in ("run", "episode") if key in record}
                | {"old": record.get("run")}
            )
            if "version" in record:
                record["version"] = name
            if (old := record.pop("old")) and record["kind"] == "graded":
                arm, task = arms[old]
                record["outcome"] = "pass" if chance.gauss(task / TASKS, 0.2) < 0.8 - arm / 12 else "fail"
            copies.append((record["kind"], tables.fields(record)))
        store.append(*copies)
    store.index.sync()


def measure(folder):
    store, records = real_episode(folder)
    days = RUNS // (TASKS * ARMS)
    for day in range(days):
        add_day(store, records, day)
    with viewer(store) as url:
        page = f"{url}benchmarks/shop"
        say("the leaderboard, asked for as the viewer starts", f"{milliseconds(page):.0f} ms")
        times = [milliseconds(page) for _ in range(60)]
        say("the leaderboard, 95th percentile", f"{statistics.quantiles(times, n=20)[-1]:.0f} ms")
        times = []
        for day in range(days, days + 5):
            add_day(store, records, day)
            times.append(milliseconds(page))
        say("the leaderboard, first after a new version and episode", f"{statistics.median(times):.0f} ms")
        episodes = [name for (name,) in store.index.rows("SELECT id FROM episodes LIMIT 60")]
        times = [milliseconds(f"{url}episodes/{name}") for name in episodes]
        say(
            "an episode of 100 tasks by 6 arms, 95th percentile",
            f"{statistics.quantiles(times[1:], n=20)[-1]:.0f} ms",
        )
