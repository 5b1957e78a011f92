"""Sorts the tests into tiers, by their markers and fixtures.

- `make test` runs every test that isn't `slow`. It must pass for an ordinary user who has only run `make setup`.
- `make test-all` adds the `slow` ones. Mark a test so if it takes more than about three seconds, fetches packages,
  or needs a program that .ci/get-test-programs installs, such as Node.js. Add a new program there, and don't skip
  without it. Mark a test `root` if it needs root, which makes it slow too.
- CI runs the slow tests too, but for those in `LONG`, which would take it past 30 minutes.
- `make quick` runs the tests that aren't slow and ask only for `QUICK_FIXTURES`. Nothing is marked for it by hand.
"""

import inspect
import os
import re

import pytest

MARKERS = {
    "slow": "is left out of `make test`",
    "long": "is run only by `make test-all`",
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
# Most are further cases of a test that CI runs for another harness, page or language.
LONG = re.compile(
    "|".join(
        [
            r"test_real_programs\.py.*mini-swe-agent",
            r"test_a_long_run_keeps.*(opencode|gemini-cli)",
            r"test_a_run_replays_after_each_kind_of_fault.(mini-swe-agent|opencode|gemini-cli)",
            r"test_each_lava_lamp.*\[(?!good)",
            r"test_(an_effort_reaches|a_model_or_effort|all_four_options).*(opencode|gemini-cli)",
            r"test_a_debian_toolchain_gives_the_same_hashes",
            r"test_cluster\.py::test_(what_a_cut_off|machines_run|a_shelf_reaches)",
            r"test_a_difference_is_seldom_false.*very skewed",
            r"test_treatments\.py.*test_a_(dead_server|real_harness).*(opencode|gemini-cli|agent4)",
            r"test_curve\.py.*(mini-swe-agent|opencode|gemini-cli)",
            r"test_go_(collisions|by_any_route)",
            r"test_a_real_harness_(works_as_root|can_be_held).*(opencode|gemini-cli)",
            r"test_an_outage_of_a_minute|test_logging_and_new_files_change_no_verdict.jest",
            r"test_a_project_with_setup_py|test_the_cli_example|test_packages_of_the_shelf",
        ]
    )
)


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_itemcollected(item):
    for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_OF_FIXTURE[fixture])
    if LONG.search(item.nodeid):
        item.add_marker("long")
        item.add_marker("slow")
    if item.get_closest_marker("root"):
        item.add_marker("slow")
        item.add_marker(pytest.mark.skipif(os.geteuid() != 0, reason="needs root"))
    if not item.get_closest_marker("slow") and _fixtures_asked_for(item) <= QUICK_FIXTURES:
        item.add_marker("quick")


def _fixtures_asked_for(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return inspect.signature(item.function).parameters.keys() - parameters.keys()
