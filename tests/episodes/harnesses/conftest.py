"""One store for each real harness, so that it is fetched once however many tests and workers use it."""

import contextlib
import fcntl
import os
import shutil

import pytest


@pytest.fixture(scope="session")
def harness_stores(tmp_path_factory):
    """A folder that all of xdist's workers share. The last to leave removes it, as it takes gigabytes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "harness-stores"
    with open(folder.with_suffix(".users"), "w") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        folder.mkdir(exist_ok=True)
        yield folder
        fcntl.flock(users, fcntl.LOCK_UN)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def real(runner, kind, harness_stores):
    """A runner that has the store of the harness `kind` to itself."""
    runner.store = harness_stores / kind
    with open(harness_stores / f"{kind}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield runner
