"""Whatever is done to a mounted root, the stored step brings the same root back."""

import os
import stat
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import users, workers
from sandbox.machine.root import Root, open_or_make, remove
from versions.rootfs import overlay, root_layers

PATHS = st.lists(st.sampled_from([b"a", b"b", b"\xff \n"]), min_size=1, max_size=3)
ACTIONS = st.tuples(
    st.sampled_from(["file", "folder", "link", "fifo", "remove", "rename", "attributes", "name"]),
    PATHS,
    st.sampled_from([0o644, 0o755, 0o4711, 0o2770, 0o1777, 0]),
    st.sampled_from([0, 1000, 65535]),
)


def act(root, kind, path, mode, owner):
    parent = os.open(root, os.O_RDONLY)
    for name in path[:-1]:
        above, parent = parent, open_or_make(parent, name)
        os.close(above)
    name, place = path[-1], f"/proc/self/fd/{parent}/".encode() + path[-1]
    if kind == "rename" and os.path.lexists(place):
        remove(parent, b"moved")
        os.rename(name, b"moved", src_dir_fd=parent, dst_dir_fd=parent)
    elif kind == "name" and os.path.isfile(place) and not os.path.lexists(place + b"2"):
        os.link(place, place + b"2")
    elif kind != "attributes":
        remove(parent, name)
    if kind == "file":
        with open(place, "wb") as file:
            file.write(b"%d" % mode)
    makers = {"folder": os.mkdir, "fifo": os.mkfifo, "link": lambda at: os.symlink("/nowhere", at)}
    makers.get(kind, lambda _: None)(place)
    if os.path.lexists(place):
        os.lchown(place, users.MACHINE_ROOT + owner, users.MACHINE_ROOT + owner // 2)
        if not os.path.islink(place):
            os.chmod(place, mode)
        if kind == "attributes" and not os.path.islink(place) and not stat.S_ISFIFO(os.lstat(place).st_mode):
            os.setxattr(place, "user.note", b"\0\xff%d" % owner)
    os.close(parent)


def state(root):
    found = {}
    for path in root.rglob("*"):
        s = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(s.st_mode) else None
        notes = [os.getxattr(path, name) for name in os.listxattr(path, follow_symlinks=False)]
        found[path.relative_to(root)] = (s.st_mode, s.st_uid, s.st_gid, s.st_mtime_ns, content, notes)
    return found


def each_step_brings_back_its_root(objects, folder, rounds):
    folders, steps, last = [folder / "empty"], [], {}
    folders[0].mkdir(parents=True)
    for number, actions in enumerate([*rounds, []]):
        with Root(folders, None) as root:
            assert state(root.path) == last
            for action in actions:
                act(root.path, *action)
            last, below = state(root.path), root_layers.root_of(steps)
            reader = overlay.Reader(objects, 1 << 20, 1000, first_user=users.MACHINE_ROOT)
            steps.append(reader.changes(root.path, root.upper, below))
        (written := folder / str(number)).mkdir()
        overlay.write(objects, written, below, steps[-1], users.MACHINE_ROOT)
        folders.append(written)
    objects.discard()


@pytest.mark.root
def test_steps_bring_back_every_owner_mode_time_and_removal(store, tmp_path):
    numbers = count()
    with workers.Workers() as pool:

        @given(st.lists(st.lists(ACTIONS, min_size=1, max_size=8), min_size=2, max_size=4))
        def holds(rounds):
            pool.call(each_step_brings_back_its_root, store.objects, tmp_path / str(next(numbers)), rounds)

        holds()
