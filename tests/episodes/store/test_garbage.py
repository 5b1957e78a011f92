import re
import shutil
from pathlib import Path

from episodes.store import Store
from tests.driver import agents, wait_for


def test_gc_takes_only_what_no_record_names_and_never_from_under_a_runner(runner):
    runner.attempt("head -c 9 /dev/urandom >f")
    runner("replay", "latest", code=1)  # leaves objects behind
    with runner.start("episode", runner.bench(agents(a="sleep 3")), "--attempts", 1) as process:
        wait_for(lambda: len(runner.records("started")) == 2)
        assert runner.json("gc")["busy"]
        process.communicate()
    assert [runner.json("gc")["objects"] for _ in range(2)] == [3, 0]  # the file, its tree and its times
    runner("verify")
    runner("checkout", runner.json("runs")[0]["id"], "out")


def test_a_writer_that_starts_during_gc_waits_and_then_has_its_folders(runner):
    runner.attempt("true")
    bench = runner.bench(agents(a="echo new"))
    with Store(runner.store).alone() as alone:
        process = runner.start("episode", bench, "--attempts", 1)
        wait_for(lambda: re.search(rf"-> FLOCK .* {process.pid} ", Path("/proc/locks").read_text()))
        shutil.rmtree(runner.store / "tmp")  # as gc does
    process.communicate(timeout=60)
    assert alone and process.returncode == 0 and runner.json("runs")[-1]["answer"] == "new\n"
