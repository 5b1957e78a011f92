"""Asks systemd for a scope whose cgroup is the runner's to divide, and that outlives the login that started it."""

import contextlib
import os
import pwd
import shutil
import subprocess
import time
from pathlib import Path

from sandbox.errors import SandboxError

_MANAGER = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
_WAIT_S = 30


def is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def is_delegated(cgroup: Path) -> bool:
    """Says whether systemd leaves a cgroup alone. If not, it stops the whole unit when one jail runs out of memory."""
    for attribute in ("user.delegate", "trusted.delegate"):
        with contextlib.suppress(OSError):
            return os.getxattr(cgroup, attribute) == b"1"
    # Before systemd 251 there is no attribute. A system unit's cgroup is given to its user only with `Delegate=`.
    return os.geteuid() != 0 and cgroup.stat().st_uid == os.geteuid() and "/user@" not in str(cgroup)


def enter_scope(leaving: Path | None) -> bool:
    """Moves this process to a new delegated scope, with the limits of the cgroup that it is leaving."""
    name = f"coldbench-{os.getpid()}-{os.urandom(3).hex()}.scope"
    properties = [
        ("Description", "s", "Coldbench"),
        ("PIDs", "au", "1", str(os.getpid())),
        ("Delegate", "b", "true"),
        ("CollectMode", "s", "inactive-or-failed"),
        ("TasksMax", "t", str(2**64 - 1)),  # each jail has a limit of its own
        *(_limits_of(leaving) if leaving else ()),
    ]
    words = [word for each in properties for word in each]
    call = ["call", *_MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail"]
    if not _succeeds(
        "busctl", *(["--user"] if os.geteuid() else []), *call, str(len(properties)), *words, "0"
    ):
        return False
    deadline = time.monotonic() + _WAIT_S
    while name not in Path("/proc/self/cgroup").read_text():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _limits_of(cgroup: Path) -> list[tuple[str, ...]]:
    """Returns the least memory and processor time that a cgroup and those above it allow, as a unit's properties."""
    memory, cpu = [], []
    for folder in (cgroup, *cgroup.parents):
        with contextlib.suppress(OSError, ValueError):  # `max` is no limit
            memory.append(int((folder / "memory.max").read_text()))
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            cpu.append(quota * 1_000_000 // period)
    named = (("MemoryMax", memory), ("CPUQuotaPerSecUSec", cpu))
    return [(name, "t", str(min(values))) for name, values in named if values]


def keep_after_logout() -> bool:
    """Has systemd keep this user's scopes after the last logout. Returns whether that had to be turned on."""
    if os.geteuid() == 0:
        return False
    user = pwd.getpwuid(os.geteuid()).pw_name
    if os.path.exists(f"/var/lib/systemd/linger/{user}"):
        return False
    if not _succeeds("loginctl", "--no-ask-password", "enable-linger", user):
        raise SandboxError(
            "systemd would stop a detached episode at your last logout", f"sudo loginctl enable-linger {user}"
        )
    return True


def _succeeds(program: str, *arguments: str) -> bool:
    if not shutil.which(program):
        return False
    env = {
        "XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}",
        "PATH": os.environ.get("PATH", os.defpath),
    }  # cron sets none
    return not subprocess.run(
        [program, *arguments], env=env, stdin=subprocess.DEVNULL, capture_output=True
    ).returncode
