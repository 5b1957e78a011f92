"""The one small Debian root that tests of machines share. It is the default toolchain of `machine = true`.

Building it takes most of a minute, so these tests share one store too, and each gives its benchmarks names of its own.
"""

import fcntl
import json
import subprocess
import uuid
from itertools import takewhile

import pytest

from episodes.store import Store
from tests.driver import PASSES, Runner


class SharingRunner(Runner):
    def bench(self, settings="", task=PASSES, files=None, name=None):
        """Like `Runner.bench`, with `machine = true` for every task."""
        return super().bench(f"machine = true\n{settings}", task, files, name or f"b{uuid.uuid4().hex[:8]}")


def lend_the_root(debian_store, store):
    """Gives another store the same Debian root, as if it had built it."""
    first = map(json.loads, (debian_store / "ledger.jsonl").read_bytes().split(b"\n")[:-1])
    built = takewhile(lambda record: record["kind"] != "version", first)
    built = [record for record in built if record["kind"] == "build"]
    with (borrower := Store(store)).writing():
        subprocess.run(["cp", "-an", debian_store / "objects", store], check=True)
        borrower.append(*(("build", {key: each[key] for key in ("recipe", "result_doc")}) for each in built))


@pytest.fixture(scope="session")
def debian_store(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    (folder := (base if worker_id == "master" else base.parent) / "machines").mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (runner := SharingRunner(folder))("freeze", runner.bench())
    return runner.store


@pytest.fixture
def on_debian(tmp_path, debian_store):
    """A runner whose store has the root already. Don't `gc` or redact in it."""
    runner = SharingRunner(tmp_path)
    runner.store = debian_store
    return runner
