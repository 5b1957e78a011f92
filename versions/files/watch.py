"""Watches folders for changes with inotify, so that `tree_cache` need not rescan unchanged ones."""

import contextlib
import ctypes
import os
import socket
from pathlib import Path

# modify, attrib, close_write; moved_from, moved_to, create, delete, delete_self, move_self
_CHANGES = 0x2 | 0x4 | 0x8 | 0xFC0
# An ordinary user's jails share the inotify quota. So only this many processes watch, using half of it in
# all.
_SLOTS = min(max(2 * (os.cpu_count() or 1), 8), 64)
_libc = ctypes.CDLL(None, use_errno=True)


class Watch:
    """One process's inotify instance. If `add` returns False, the caller must check that folder itself."""

    def __init__(self) -> None:
        self._slot = socket.socket(socket.AF_UNIX)
        self._fd: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if _claim_slot(self._slot) else -1
        self._watched: set[int] = set()
        try:
            allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
        except OSError:
            allowed = 0
        self.capacity = 0 if self._fd < 0 else allowed // 2 // _SLOTS

    @property
    def remaining(self) -> int:
        return self.capacity - len(self._watched)

    def add(self, folder: bytes) -> bool:
        """Watches a folder and the files directly in it."""
        if self.remaining <= 0 or (number := _libc.inotify_add_watch(self._fd, folder, _CHANGES)) < 0:
            return False
        self._watched.add(number)
        return True

    def saw_a_change(self) -> bool:
        """Says whether anything has changed since it was last asked."""
        changed = False
        try:
            while self._fd >= 0 and os.read(self._fd, 1 << 16):
                changed = True
        except BlockingIOError:
            pass
        return changed

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._slot.close()


def _claim_slot(slot: socket.socket) -> bool:
    """Claims a free slot by binding an abstract socket name, which is released when the process dies."""
    for number in range(_SLOTS):
        with contextlib.suppress(OSError):
            slot.bind(f"\0coldbench-watch-{os.geteuid()}-{number}")
            return True
    return False
