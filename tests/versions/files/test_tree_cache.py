import os
import shutil
from pathlib import Path

import pytest

from tests.driver import wait_for, write
from versions.files import capture, tree_cache, watch
from versions.files.unpack import FROZEN_AT, Unpacker


def same_size_and_time(path):
    path.write_text("TWO")
    os.utime(path, (FROZEN_AT, FROZEN_AT))


DAMAGE = {
    "changed": lambda root: same_size_and_time(root / "d/f"),
    "truncated": lambda root: os.truncate(root / "d/f", 1),
    "added": lambda root: (root / "d/new").touch(),
    "removed": lambda root: (root / "d/f").unlink(),
    "chmod": lambda root: (root / "d/f").chmod(0o755),
    "folder_removed": lambda root: shutil.rmtree(root / "d"),
    "top_closed": lambda root: root.chmod(0o700),
}


def listing(root):
    return {
        p.relative_to(root): (p.stat().st_mode, p.is_file() and p.read_text())
        for p in (root, *root.rglob("*"))
    }


@pytest.mark.parametrize("watched", [True, False])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_and_never_handed_out(store, tmp_path, monkeypatch, kind, watched):
    if not watched:
        monkeypatch.setattr(watch.Watch, "add", lambda *_: False)
    name = capture.store_folder(
        store.objects, write(tmp_path, {"d/f": "two", "id": f"{kind} {watched}"})
    ).hash
    unpacker = Unpacker(store.objects)
    sound = listing(place := unpacker.cached(name))
    inode = place.stat().st_ino
    assert unpacker.cached(name).stat().st_ino == inode and not list(tree_cache.altered(store.objects))
    DAMAGE[kind](place)
    [wrong] = tree_cache.altered(store.objects)
    assert wrong.is_relative_to(place)
    assert listing(unpacker.cached(name)) == sound and not list(tree_cache.altered(store.objects))


def test_a_sound_tree_with_no_seal_is_kept(store, tmp_path):
    name = capture.store_folder(store.objects, write(tmp_path, {"f": "of the first release"})).hash
    inode = (place := Unpacker(store.objects).cached(name)).stat().st_ino
    Path(f"{place}.seal").unlink()
    assert Unpacker(store.objects).cached(name).stat().st_ino == inode


def test_one_worker_mends_it_between_attempts_and_a_running_jail_goes_on(runner):
    files = {f"h/{n}": "sound" for n in range(120)}
    settings = '[agents.a]\nharness = { kind = "command", path = "h", run = "cat /harness/7; sleep 1.5; cat /harness/8" }'
    with runner.start(
        "episode", runner.bench(settings, files=files), "--attempts", 2, "--jobs", 1
    ) as process:
        wait_for(lambda: list(runner.store.glob("live/*/stdout")))
        [cached] = runner.store.glob("cache/trees-*/*/7")
        cached.write_text("wrong")
        runner.runs(runner.bench(settings, files=files, name="other"))
        process.communicate()
    assert [run["answer"] for run in runner.json("runs")] == ["soundsound"] * 3
    assert runner.json("verify")["ok"]


def test_verify_names_the_file_and_the_remedy(runner):
    settings = '[agents.a]\nharness = { kind = "command", path = "h", run = "true" }'
    runner.runs(runner.bench(settings, files={f"h/{n}": "x" for n in range(120)}))
    [cached] = runner.store.glob("cache/trees-*/*/7")
    cached.write_text("y")
    [problem] = runner.json("verify", code=1)["problems"]
    assert str(cached.relative_to(runner.store)) in problem and "runner gc" in problem
    runner("gc")
    assert runner.json("verify")["ok"]


@pytest.mark.parametrize("user", ["runner", pytest.param("ordinary", marks=pytest.mark.root)])
def test_a_harnesss_large_file_is_stored_once_and_never_run_damaged(request, user):
    runner, program = request.getfixturevalue(user), b"#!/bin/sh\necho sound; exit\n".ljust(5 << 20)
    run = "/harness/big; chmod u+w /harness/big; echo echo wrong >/harness/big; true"
    settings = f'[agents.a]\nharness = {{ kind = "command", path = "h", run = "{run}" }}'
    bench = runner.bench(settings, files={"h/big": program})
    assert [runner.runs(bench)["a"]["answer"] for _ in range(2)] == ["sound\n"] * 2
    [stored] = (path for path in runner.store.rglob("*") if path.stat().st_size == len(program))
    assert stored.is_relative_to(runner.store / "objects") and runner.json("verify")["ok"]
    mode = stored.stat().st_mode
    stored.chmod(0o644)  # only root can write it as it is
    stored.write_bytes(program.replace(b"sound", b"wrong"))
    stored.chmod(mode)
    os.utime(stored, (FROZEN_AT, FROZEN_AT))
    assert "has changed since it was stored" in runner.error("episode", bench, code=3)
