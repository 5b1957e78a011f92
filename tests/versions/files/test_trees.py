import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from versions.errors import Damaged
from versions.files import capture, tree
from versions.files.unpack import Unpacker

names = st.sampled_from([b"a", b"b", b"A", b" ", b"\n", b"\xff", "é".encode(), "e\u0301".encode(), b"-rf"])
leaves = st.one_of(
    st.tuples(st.sampled_from("fx"), st.binary(max_size=4)),
    st.tuples(st.just("l"), st.sampled_from([b"/etc", b"..", b"a"])),
)
folders = st.dictionaries(
    names, st.recursive(leaves, lambda inner: st.dictionaries(names, inner), max_leaves=8)
)


def stored(objects, folder):
    def entry(node):
        if isinstance(node, dict):
            return tree.write(objects, {name: entry(inner) for name, inner in node.items()})
        return tree.Entry(node[0], objects.put(node[1]), len(node[1]))

    return entry(folder).hash


@given(folders, folders)
def test_a_folder_can_be_changed_into_any_other_and_read_back(store, one, other):
    before, after = stored(store.objects, one), stored(store.objects, other)
    with tempfile.TemporaryDirectory() as folder:
        Unpacker(store.objects).apply(Path(folder), None, before)
        assert capture.store_folder(store.objects, Path(folder)).hash == before
        Unpacker(store.objects).apply(Path(folder), before, after)
        assert capture.store_folder(store.objects, Path(folder)).hash == after


@given(folders, folders)
def test_hashes_differ_exactly_when_there_is_a_change_to_name(store, one, other):
    before, after = stored(store.objects, one), stored(store.objects, other)
    assert (before == after) == (one == other) == (not list(tree.changes(store.objects, before, after)))


def test_the_tree_format_is_fixed(store):
    name = stored(store.objects, {b"b": {}, b"a": ("x", b"hi")})
    assert store.objects.get(name) == (
        b"x 85052e9aab1b67b6622d94a08441b09fd5b7aca61ee360416d70de5da67d86ca 2 1 a\0"
        b"d af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262 0 1 b\0"
    )


@pytest.mark.parametrize("name", [b"..", b"a/b", b""])
def test_a_tree_cannot_name_a_path_outside_itself(store, name):
    forged = store.objects.put(b"f %s 0 1 %s\0" % (tree.EMPTY.encode(), name))
    with pytest.raises(Damaged):
        tree.read(store.objects, forged)


def test_a_changed_object_is_never_unpacked_in_silence(store, tmp_path):
    name = stored(store.objects, {b"f": ("f", b"the real bytes")})
    store.objects.commit()
    place = store.objects.place(tree.find(store.objects, name, b"f").hash)
    os.chmod(place, 0o644)
    Path(place).write_bytes(b"other bytes")
    with pytest.raises(Damaged):
        Unpacker(store.objects).apply(tmp_path, None, name)
