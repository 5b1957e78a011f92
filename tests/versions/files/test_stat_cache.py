import mmap
import os
import tempfile
import time
from pathlib import Path

import pytest

from episodes.build import freezing
from tests.driver import agents, write
from versions.files import capture, stat_cache
from versions.files.objects import digest
from versions.files.stat_cache import StatCache

FILES = {f"d/{n}": f"file {n}" for n in range(101)}


@pytest.fixture(autouse=True)
def quick_to_settle(monkeypatch):
    monkeypatch.setattr(stat_cache, "SETTLE_NS", 20_000_000)


def files_read(monkeypatch, function):
    read, plain = [], capture.Capture._file
    with monkeypatch.context() as patch:
        patch.setattr(capture.Capture, "_file", lambda *args: read.append(args[2]) or plain(*args))
        function()
    return read


def remember(store, folder):
    time.sleep(0.03)
    entry = StatCache(store.objects).store_folder(folder)
    store.objects.commit()
    return entry


def is_true(store, folder):
    return StatCache(store.objects).store_folder(folder) == capture.store_folder(store.objects, folder)


def rewrite(path, anew=False):
    before = path.stat()
    if anew:
        path.unlink()  # ext4 hands the inode out again
    path.write_text("FILE 1")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "same_size_and_time": rewrite,
    "made_anew": lambda path: rewrite(path, anew=True),
    "replaced": lambda path: path.with_name("2").rename(path),
    "chmod": lambda path: path.chmod(0o755),
    "removed": Path.unlink,
    "added": lambda path: path.with_name("new").touch(),
    "linked": lambda path: path.unlink() or path.symlink_to("2"),
    "folder_renamed": lambda path: path.parent.rename(path.parent.with_name("e")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(store, tmp_path, change):
    before = remember(store, write(tmp_path, FILES))
    CHANGES[change](tmp_path / "d/1")
    assert is_true(store, tmp_path) and remember(store, tmp_path) != before


def test_unchanged_files_are_read_only_by_a_refresh(store, tmp_path, monkeypatch):
    monkeypatch.setattr(stat_cache, "_file_system", lambda fd: stat_cache._TRUSTED_FILE_SYSTEMS[0])
    write(tmp_path, {"benchmark.toml": f'name = "b"\n{agents(a="true")}', "tasks/t/prompt.md": "Go."})
    write(tmp_path / "tasks/t", {"task.toml": '[[checks]]\nrun = "true"'})
    remember(store, write(tmp_path / "tasks/t/files", FILES))
    assert not files_read(monkeypatch, lambda: freezing.freeze(store, tmp_path, print))
    assert len(files_read(monkeypatch, lambda: freezing.freeze(store, tmp_path, print, refresh=True))) == 101


def test_a_file_that_just_changed_is_not_remembered(store, tmp_path, monkeypatch):
    monkeypatch.setattr(stat_cache, "SETTLE_NS", 3600 * 10**9)
    os.utime(write(tmp_path, FILES) / "d/1", (0, 0))
    remember(store, tmp_path)
    assert len(files_read(monkeypatch, lambda: remember(store, tmp_path))) == 101


def test_a_write_through_a_mapping_that_was_open_is_seen(store, tmp_path):
    with open(write(tmp_path, FILES) / "d/1", "r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    with mapped:
        mapped[0] = 1
        remember(store, tmp_path)
        mapped[0] = 2
    assert is_true(store, tmp_path)


@pytest.mark.parametrize("place", [None, "/dev/shm"])
def test_a_write_through_a_new_mapping_is_seen(store, place):
    with tempfile.TemporaryDirectory(dir=place) as name:
        remember(store, folder := write(Path(name), FILES))
        with open(folder / "d/1", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[0] += 1
        assert is_true(store, folder)


def test_a_removed_object_is_stored_again(store, tmp_path):
    root = remember(store, write(tmp_path, FILES))
    for name in (digest(b"file 1"), root.hash):
        os.unlink(store.objects.place(name))
        assert remember(store, tmp_path) == root and store.objects.has(name)


def test_what_is_left_out_may_differ_from_one_freeze_to_the_next(store, tmp_path):
    whole = remember(store, write(tmp_path, FILES))
    without = StatCache(store.objects).store_folder(tmp_path, lambda prefix, names: {b"1": None})
    assert without.count == whole.count - 1 and remember(store, tmp_path) == whole


def test_a_damaged_cache_is_ignored(store, tmp_path):
    before = remember(store, write(tmp_path, FILES))
    for cache in store.root.glob("cache/stat/*"):
        sound = cache.read_bytes()
        swapped = sound.replace(digest(b"file 1").encode(), digest(b"file 2").encode())
        for damaged in (swapped, sound[:-9], b""):
            cache.write_bytes(damaged)
            assert remember(store, tmp_path) == before
