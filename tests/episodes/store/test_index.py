import json
import shutil

from tests.driver import agents


def test_the_index_is_disposable(runner):
    runner.runs(runner.bench(agents(a="true")))
    runs = runner.json("runs")
    for index in runner.store.glob("cache/index*"):
        index.write_bytes(b"junk" * 5000)
    assert runner.json("runs") == runs
    for part in set(runner.store.iterdir()) - {runner.store / "objects", runner.store / "ledger.jsonl"}:
        shutil.rmtree(part)
    assert runner.json("runs") == runs
    ledger = runner.store / "ledger.jsonl"
    ledger.write_text("".join(line for line in ledger.open() if json.loads(line)["seq"] < 3))
    assert runner.json("runs") == []
