"""Writes a stored root layer to disk for overlayfs, and stores a machine's changes as a new layer."""

import contextlib
import errno
import os
import stat
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from versions.files import tree
from versions.files.capture import MAX_FROZEN_BYTES, Capture, open_folder
from versions.files.objects import CHUNK, Objects, write_all
from versions.files.tree import Entry
from versions.model.manifest import RootLayer
from versions.rootfs import root_layers
from versions.rootfs.root_layers import Attributes

_ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")
_TAGS_WITH_ID = (2, 8)  # the tags of the ACL entries that hold a uid or a gid
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# The errors from reading an entry that a running process removes, replaces or leases just then.
_RACES = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO, errno.EAGAIN, errno.ESTALE)


def _is_kept(xattr: str) -> bool:
    return xattr in _ACCESS_LISTS or (xattr.startswith("user.") and not xattr.startswith("user.overlay."))


def _shifted(xattr: str, value: bytes, by: int) -> bytes:
    if xattr not in _ACCESS_LISTS or len(value) % 8 != 4:
        return value
    rows = (
        (tag, rights, (number + by) % 2**32 if tag in _TAGS_WITH_ID else number)
        for tag, rights, number in struct.iter_unpack("<HHI", value[4:])
    )
    return value[:4] + b"".join(struct.pack("<HHI", *row) for row in rows)


def write(objects: Objects, folder: Path, below: str | None, layer: RootLayer, first_user: int) -> None:
    """Fills an empty folder with the overlayfs layer that turns the tree `below` into `layer`'s tree."""
    with open_folder(folder) as fd:
        writer = Writer(objects, root_layers.written_by(objects, layer), first_user, fd)
        writer.folder(fd, b"", below, tree.root(objects, layer["root_tree"]))


def set_attributes(fd: int, given: Attributes, first_user: int) -> None:
    """Sets an open file's owner, mode and extended attributes."""
    os.fchown(fd, first_user + given.uid, first_user + given.gid)  # first, as it clears set-user-ID
    for name in filter(_is_kept, os.listxattr(fd)):
        os.removexattr(fd, name)
    for name, value in given.xattrs:
        if _is_kept(name):
            os.setxattr(fd, name, _shifted(name, value.encode("latin-1"), first_user))
    os.fchmod(fd, stat.S_IMODE(given.mode))


@dataclass(frozen=True)
class Writer:
    """Writes stored entries below the folder `top`, with the attributes that `written` has for their paths."""

    objects: Objects
    written: root_layers.AttributesByPath
    first_user: int
    top: int
    # The first path of each file that has hard links.
    _first_paths: dict[tuple[Entry, Attributes], bytes] = field(default_factory=dict)

    def folder(self, fd: int, path: bytes, below: str | None, folder: Entry) -> None:
        old, new = tree.read(self.objects, below), tree.read(self.objects, folder.hash)
        for name in old.keys() - new.keys():
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=fd)  # a whiteout: overlayfs's mark for a removed entry
        for name, entry in new.items():
            inner = path + b"/" + name if path else name
            if old.get(name) != entry or inner in self.written:
                self.entry(fd, name, inner, tree.subtree(old.get(name)), entry)
        self.set_attributes(fd, self.attributes(path, folder))

    def attributes(self, path: bytes, entry: Entry) -> Attributes:
        return self.written.get(path) or Attributes.implied(entry)

    def entry(self, parent: int, name: bytes, path: bytes, below: str | None, entry: Entry) -> None:
        given = self.attributes(path, entry)
        if entry.kind == tree.FOLDER:
            os.mkdir(name, dir_fd=parent)
            with open_folder(name, parent) as fd:
                self.folder(fd, path, below, entry)
        elif entry.kind == tree.LINK:
            os.symlink(self.objects.get(entry.hash), name, dir_fd=parent)
            os.chown(name, *self._owners(given), dir_fd=parent, follow_symlinks=False)
            os.utime(name, ns=(given.time_ns, given.time_ns), dir_fd=parent, follow_symlinks=False)
        elif (
            root_layers.SAME_FILE in dict(given.xattrs)
            and self._first_paths.setdefault((entry, given), path) != path
        ):
            os.link(self._first_paths[entry, given], name, src_dir_fd=self.top, dst_dir_fd=parent)
        else:
            if is_fifo := stat.S_ISFIFO(given.mode):
                os.mkfifo(name, 0o600, dir_fd=parent)
            flags = _OPEN if is_fifo else os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=parent), "rb", buffering=0) as file:
                for chunk in () if is_fifo else self.objects.stream(entry.hash):
                    write_all(file.fileno(), chunk)
                self.set_attributes(file.fileno(), given)

    def _owners(self, given: Attributes) -> tuple[int, int]:
        return self.first_user + given.uid, self.first_user + given.gid

    def set_attributes(self, fd: int, given: Attributes) -> None:
        set_attributes(fd, given, self.first_user)
        os.utime(fd, ns=(given.time_ns, given.time_ns))


@dataclass
class Reader(Capture):
    """Stores a root with its owners and modes, even while processes change it. Sockets are left out."""

    first_user: int = 0
    holes_left: int = MAX_FROZEN_BYTES  # a sparse file can claim more than the disk holds
    too_large: Entry | None = None  # what stands for a file that is past a limit
    written: dict[bytes, Attributes] = field(default_factory=dict)
    _linked: dict[tuple[int, int], tuple[bytes, Entry]] = field(default_factory=dict)  # by device and inode

    def whole(self, root: Path) -> RootLayer:
        with open_folder(root) as fd:
            return self._layer(self._read_folder(fd, None, b"", None))

    def changes(self, root: Path, upper: Path, below: str | None) -> RootLayer:
        """Reads only those entries of a mounted overlay that are in its upper folder."""
        with open_folder(root) as fd, open_folder(upper) as changed:
            return self._layer(self._read_folder(fd, changed, b"", below))

    def _layer(self, root: Entry) -> RootLayer:
        return root_layers.store_layer(self.objects, root.hash, self.written)

    def _read_folder(self, fd: int, upper: int | None, path: bytes, below: str | None) -> Entry:
        names = sorted(map(os.fsencode, os.listdir(fd)))
        lower = tree.read(self.objects, below)
        changed = set(names if upper is None else map(os.fsencode, os.listdir(upper)))
        prefix = path + b"/" if path else b""
        found = self.substitute(prefix, names) if self.substitute else {}
        attributes = self._attributes(os.fstat(fd), fd)
        for name in (name for name in names if name not in found):
            if name in lower and name not in changed:
                found[name] = lower[name]
                continue
            try:
                found[name] = self._read(fd, upper, name, prefix + name, tree.subtree(lower.get(name)))
            except OSError as error:
                if error.errno not in _RACES:
                    raise
        self.written[path] = attributes
        return tree.write(self.objects, {name: entry for name, entry in found.items() if entry})

    def _read(
        self, parent: int, upper: int | None, name: bytes, path: bytes, below: str | None
    ) -> Entry | None:
        status = os.lstat(name, dir_fd=parent)
        if stat.S_IFMT(status.st_mode) in (stat.S_IFSOCK, stat.S_IFCHR, stat.S_IFBLK):
            return None
        self.entries_left -= 1
        if self.entries_left < 0:
            self.skip(path, "past the limit on the number of files")
        elif stat.S_ISLNK(status.st_mode):
            target = os.readlink(name, dir_fd=parent)
            self.written[path] = self._attributes(status)
            return Entry(tree.LINK, self.objects.put(target), len(target))
        elif stat.S_ISFIFO(status.st_mode):  # opening it would wake a writer that waits
            self.written[path] = self._attributes(status)
            return tree.file(self.objects, b"")
        elif stat.S_ISREG(status.st_mode):
            return self._read_file(parent, name, path)
        elif path.count(b"/") >= tree.MAX_DEPTH:
            self.skip(path, f"nested deeper than {tree.MAX_DEPTH} folders")
        else:
            with open_folder(name, parent) as fd, _changes_in(upper, name) as changed:
                return self._read_folder(fd, changed, path, None if changed is None else below)
        return None

    def _read_file(self, parent: int, name: bytes, path: bytes) -> Entry | None:
        fd = os.open(name, _OPEN, dir_fd=parent)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                return None
            if status.st_nlink > 1 and (earlier := self._linked.get((status.st_dev, status.st_ino))):
                return self._hard_link(path, *earlier)
            holes = _holes_in(fd, status)
            if status.st_size > self.bytes_left or holes > self.holes_left:
                self.skip(path, f"past the size limit ({status.st_size:,} bytes)")
                return self.too_large
            self.bytes_left -= status.st_size
            self.holes_left -= holes
            self.written[path] = self._attributes(status, fd)
            if status.st_size < CHUNK:
                content = self.objects.put(os.read(fd, status.st_size))
            else:
                starts = range(0, status.st_size, CHUNK)
                content = self.objects.put_stream(
                    os.read(fd, min(CHUNK, status.st_size - at)) for at in starts
                )
            kind = tree.EXECUTABLE if status.st_mode & stat.S_IXUSR else tree.FILE
            entry = Entry(kind, content, os.lseek(fd, 0, os.SEEK_CUR))
            if status.st_nlink > 1:
                self._linked[status.st_dev, status.st_ino] = path, entry
            return entry
        finally:
            os.close(fd)

    def _hard_link(self, path: bytes, first: bytes, entry: Entry) -> Entry:
        xattrs = dict(self.written[first].xattrs) | {root_layers.SAME_FILE: first.decode("latin-1")}
        self.written[path] = self.written[first] = self.written[first]._replace(
            xattrs=tuple(sorted(xattrs.items()))
        )
        return entry

    def _attributes(self, status: os.stat_result, fd: int | None = None) -> Attributes:
        """Returns a file's attributes. An owner outside the machine's range of ids is recorded as root."""
        ids = (number - self.first_user for number in (status.st_uid, status.st_gid))
        uid, gid = (number if 0 <= number < root_layers.USERS else 0 for number in ids)
        xattrs = []
        for name in sorted(filter(_is_kept, os.listxattr(fd))) if fd is not None else ():
            with contextlib.suppress(OSError):  # it was removed meanwhile
                assert fd is not None
                value = _shifted(name, os.getxattr(fd, name), -self.first_user)
                if name.isascii() and len(value) <= self.bytes_left:
                    self.bytes_left -= len(value)
                    xattrs.append((name, value.decode("latin-1")))
        return Attributes(status.st_mode, uid, gid, status.st_mtime_ns, tuple(xattrs))


def _holes_in(fd: int, status: os.stat_result) -> int:
    """Returns how many of a file's bytes take no room. A file system that compresses makes no holes by that."""
    unstored = status.st_size - status.st_blocks * 512
    if unstored <= 0:
        return 0
    first_hole = os.lseek(fd, 0, os.SEEK_HOLE)
    os.lseek(fd, 0, os.SEEK_SET)
    return unstored if first_hole < status.st_size else 0


@contextlib.contextmanager
def _changes_in(upper: int | None, name: bytes) -> Iterator[int | None]:
    """Opens a folder of the upper layer. Yields None if the whole folder must be read, as after a rename."""
    if upper is None:
        yield None
        return
    with open_folder(name, upper) as fd:
        yield None if "trusted.overlay.redirect" in os.listxattr(fd) else fd
