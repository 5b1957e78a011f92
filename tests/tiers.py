"""Sorts the tests into tiers, by their markers and fixtures.

- `make test` runs every test that isn't `slow`. It must pass for an ordinary user who has only run `make setup`.
- `make test-all` adds the `slow` ones. Mark a test so if it takes more than about three seconds, fetches packages,
  or needs a program that .ci/get-test-programs installs, such as Node.js. Add a new program there, and don't skip
  without it. Mark a test `root` if it needs root, which makes it slow too.
- `make quick` runs the tests that aren't slow and ask only for `QUICK_FIXTURES`. Nothing is marked for it by hand.
"""

import inspect
import os

import pytest

MARKERS = {
    "slow": "is left out of `make test`",
    "root": "needs root, so it is slow, and is skipped for anyone else",
    "quick": "is run by `make quick`",
}
# A test that uses one of these fixtures, directly or through another, gets its marker.
MARKER_OF_FIXTURE = {
    "cluster": "root",
    "ordinary": "root",
    "ordinary_with_range": "root",
    "debian_store": "slow",  # which `on_debian` uses
    "harness_stores": "slow",  # `real`
    "toolchain_store": "slow",  # `with_pytest`
}
QUICK_FIXTURES = {"tmp_path", "monkeypatch", "store"}


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_itemcollected(item):
    for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_OF_FIXTURE[fixture])
    if item.get_closest_marker("root"):
        item.add_marker("slow")
        item.add_marker(pytest.mark.skipif(os.geteuid() != 0, reason="needs root"))
    if not item.get_closest_marker("slow") and _fixtures_asked_for(item) <= QUICK_FIXTURES:
        item.add_marker("quick")


def _fixtures_asked_for(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return inspect.signature(item.function).parameters.keys() - parameters.keys()
