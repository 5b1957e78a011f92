import mmap
import os
import shutil

import pytest

from tests.driver import write
from versions.files import capture, pack, packed_copy, stamps
from versions.files.objects import digest
from versions.files.unpack import FROZEN_AT, Unpacker


@pytest.fixture(autouse=True)
def workers_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def start(store, tmp_path):
    files = {"a/b/f": "one", "a/b/g": "two", "a/c/tool": "x", "a/c/none": "", "d/large": "x" * 70_000}
    (write(tmp_path / "start", files) / "a/c/tool").chmod(0o755)
    (tmp_path / "start/a/empty").mkdir()
    (tmp_path / "start/d/link").symlink_to("large")
    return capture.store_folder(store.objects, tmp_path / "start").hash


def filled(store, name, folder):
    folder.mkdir()
    packed_copy.fill(folder, packed := pack.Pack(store.objects, name), None)
    return packed


def stored(reader, folder):
    return reader.folder(folder), stamps.listing(reader.stamps), reader.skipped, reader.bytes_left


def plainly(store, folder, size=10**6, count=99):
    return stored(capture.Capture(store.objects, size, count), folder)


def write_through_a_mapping(folder):
    with open(folder / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] += 1


def link_to_a_twin(folder):
    folder.rename(folder.parent.parent / "twin")
    folder.symlink_to("../twin")


CHANGES = {
    "none": lambda folder: None,
    "mapped": write_through_a_mapping,
    "longer": lambda folder: (folder / "f").write_text("one more"),
    "renamed": lambda folder: (folder / "f").rename(folder / "h"),
    "added": lambda folder: (folder / "h").touch(),
    "removed": lambda folder: (folder / "f").unlink(),
    "fifo": lambda folder: (folder / "f").unlink() or os.mkfifo(folder / "f"),
    "file_mode": lambda folder: (folder / "f").chmod(0o600),
    "file_time": lambda folder: os.utime(folder / "g", (5, 5)),
    "folder_mode": lambda folder: folder.chmod(0o700),
    "folder_time": lambda folder: os.utime(folder.parent / "c", (5, 5)),
    "folder_removed": shutil.rmtree,
    "folder_linked": link_to_a_twin,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_is_stored_as_it_was_left_though_its_times_are_put_back(store, tmp_path, change):
    packed = filled(store, start(store, tmp_path), copy := tmp_path / "copy")
    CHANGES[change](copy / "a/b")
    for path in filter(os.path.exists, (copy / "a", copy / "a/b", copy / "a/b/f", copy / "a/b/h")):
        os.utime(path, (FROZEN_AT, FROZEN_AT))
    for limits in ((10**6, 99), (4, 99), (10**6, 3)):
        reader = packed_copy.CopyCapture(store.objects, *limits, pack=packed)
        assert stored(reader, copy) == plainly(store, copy, *limits)


DAMAGE = {
    "none": lambda data: data,
    "content": lambda data: data.replace(b"one", b"ONE"),
    "cut": lambda data: data[:-20],
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_copy_is_what_unpacking_gives_whatever_the_state_of_the_pack(store, tmp_path, damage):
    (plain := tmp_path / "plain").mkdir()
    Unpacker(store.objects).apply(plain, None, name := start(store, tmp_path))
    filled(store, name, tmp_path / "first")
    [path] = store.root.glob("cache/trees-*/*.pack")
    path.write_bytes(DAMAGE[damage](sound := path.read_bytes()))
    for copy in (tmp_path / "second", tmp_path / "third"):
        filled(store, name, copy)
        assert plainly(store, copy) == plainly(store, plain)
    assert path.read_bytes() == sound


def test_a_redacted_file_leaves_the_pack(store, tmp_path):
    filled(store, name := start(store, tmp_path), tmp_path / "first")
    starred = store.objects.put(b"***")
    store.objects.commit()
    store.objects.write_tombstone(digest(b"one"), starred)
    pack.remove_all(store.root)
    packed = filled(store, name, copy := tmp_path / "second")
    assert (copy / "a/b/f").read_text() == "***"
    assert stored(packed_copy.CopyCapture(store.objects, 10**6, 99, pack=packed), copy) == plainly(
        store, copy
    )
