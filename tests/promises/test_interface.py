"""A program written against a release keeps working. Later releases may add, but never take away."""

import json
from pathlib import Path

import pytest

from episodes.build.freezing import KINDS
from episodes.store import Store
from tests.promises import observe, second_tour
from versions.config import benchmark_spec, task_spec
from versions.files.objects import canonical, digest

FIRST = json.loads(observe.RECORDED.read_text())
SECOND = json.loads(second_tour.RECORDED.read_text())
REMOVED = {"gate": {"--markdown"}, "report": {"--format"}}  # CHANGELOG.md has the upgrade steps
EVERY_KEY = Path(__file__).with_name("every_key")


def lost(before, now):
    """What an answer had and has no more: its exit code or content type, and the fields of its JSON."""
    changed = {key for key in before.keys() - {"json"} if before[key] != now[key]}
    return sorted(changed | (observe.fields(before.get("json")) - observe.fields(now.get("json"))))


@pytest.mark.slow
def test_every_command_keeps_its_flags(runner):
    assert FIRST["flags"].keys() <= SECOND["flags"].keys()
    for command, flags in SECOND["flags"].items():
        promised = {*FIRST["flags"].get(command, ()), *flags} - REMOVED.get(command, set())
        assert promised <= set(observe.flags(runner, command)), command


@pytest.mark.slow
@pytest.mark.parametrize(("release", "visit"), [(FIRST, observe), (SECOND, second_tour)], ids=["1", "2"])
def test_calls_and_routes_keep_their_exit_codes_types_and_fields(runner, release, visit):
    now = {"calls": visit.tour(runner), "routes": visit.routes(runner)}
    losses = {name: lost(before, now[part][name]) for part in now for name, before in release[part].items()}
    assert {name: loss for name, loss in losses.items() if loss} == {}


def test_a_removed_or_retyped_field_is_a_loss_and_a_new_one_is_not():
    before = {"exit": 0, "json": {"runs": [{"id": "", "scored": False}]}}
    assert lost(before, {"exit": 0, "json": {"runs": [{"id": "a", "scored": True, "new": 1}]}}) == []
    assert lost(before, {"exit": 1, "json": {"runs": [{"scored": 1}]}}) == [
        ".runs[].id",
        ".runs[].id:str",
        ".runs[].scored:bool",
        "exit",
    ]


def test_every_key_is_still_accepted():
    benchmark = benchmark_spec.load(EVERY_KEY / "benchmark.toml", KINDS)
    task = task_spec.load(EVERY_KEY / "task.toml", KINDS)
    assert list(benchmark.agents) == ["named", "inline"]
    assert [check.kind for check in task.checks] == ["command", "tests", "answer", "browser"]


def test_every_key_that_the_second_release_added_is_still_accepted():
    benchmark = benchmark_spec.load(EVERY_KEY / "second/benchmark.toml", KINDS)
    task = task_spec.load(EVERY_KEY / "second/task.toml", KINDS)
    assert benchmark.machine and benchmark.shelf.npm == ["semver"]
    assert [check.kind for check in task.checks] == ["tests", "browser"]


@pytest.mark.slow
def test_the_shipped_examples_freeze_to_the_same_bytes_but_for_the_protocol(runner):
    versions = second_tour.versions(runner)
    objects = Store(runner.store).objects
    manifests = {name: objects.get_json(version) | {"protocol": 2} for name, version in versions.items()}
    assert {name: digest(canonical(each)) for name, each in manifests.items()} == SECOND["examples"]
