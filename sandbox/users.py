"""Maps a machine's 65,536 user ids to a range of host ids that belongs to no real user."""

import contextlib
import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sandbox.errors import SandboxError

COUNT = 65536
# The id of a machine's root in a worker's user namespace. Its other users follow. It lies above the ranges
# that useradd and systemd hand out. For an ordinary user, it is mapped to their range in /etc/subuid.
MACHINE_ROOT = 0x7000_0000
_MAP_SCRIPT = "read go && newuidmap $0 $1 $1 1 $2 $3 $4 && newgidmap $0 $5 $5 1 $2 $6 $4"


def _subid_start(file: str) -> int | None:
    """Returns the start of this user's first long enough range in /etc/subuid or /etc/subgid."""
    names = {str(os.geteuid())}
    with contextlib.suppress(KeyError):
        names.add(pwd.getpwuid(os.geteuid()).pw_name)
    with contextlib.suppress(OSError):
        for line in Path(file).read_text(errors="replace").splitlines():
            name, *numbers = line.strip().split(":")
            is_range = len(numbers) == 2 and all(number.isdecimal() for number in numbers)
            if name in names and is_range and int(numbers[1]) >= COUNT:
                return int(numbers[0])
    return None


@contextlib.contextmanager
def writing_id_maps() -> Iterator[None]:
    """Writes the uid and gid maps of the user namespace that an ordinary user enters in the block.

    They map the user, and a machine's range if the host grants one. Only a process outside can add that
    range.
    """
    uid, gid = os.geteuid(), os.getegid()
    uids, gids = _subid_start("/etc/subuid"), _subid_start("/etc/subgid")
    if uids is None or gids is None:
        yield
    else:
        numbers = (os.getpid(), uid, MACHINE_ROOT, uids, COUNT, gid, gids)
        command = ["/bin/sh", "-c", _MAP_SCRIPT, *map(str, numbers)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as helper:
            yield
            helper.communicate(b"\n")
    if not Path("/proc/self/uid_map").read_text():
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    if not Path("/proc/self/gid_map").read_text():
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def first_on_disk(kind: str = "uid") -> int | None:
    """In a worker: returns the host id of a machine's root, or None if no range is mapped."""
    for line in Path(f"/proc/self/{kind}_map").read_text().splitlines():
        inside, outside, count = map(int, line.split())
        if inside <= MACHINE_ROOT and inside + count >= MACHINE_ROOT + COUNT:
            return outside + MACHINE_ROOT - inside
    return None


def require() -> None:
    """In a worker: raises SandboxError, with the fix, unless a machine's range is mapped."""
    if first_on_disk("uid") is not None and first_on_disk("gid") is not None:
        return
    needs = f"a machine needs a range of {COUNT:,} users"
    if os.geteuid() == 0:
        raise SandboxError(
            f"{needs}, and this user namespace has too few", "run on a host, or in a privileged container"
        )
    if _subid_start("/etc/subuid") is None or _subid_start("/etc/subgid") is None:
        free = "1000000-1065535"
        raise SandboxError(
            f"{needs}, and /etc/subuid and /etc/subgid give you none",
            f"sudo usermod --add-subuids {free} --add-subgids {free} $USER, with numbers that no one else has there",
        )
    if not shutil.which("newuidmap"):
        raise SandboxError(f"{needs}, and newuidmap is not installed", "sudo apt-get install uidmap")
    raise SandboxError(
        f"{needs}, and newuidmap refused yours",
        "run under your own account and its main group, and without `no_new_privs`",
    )
