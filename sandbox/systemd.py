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
    units = [name for name in cgroup.parts if name.endswith((".scope", ".service"))]
    manager = ["--user"] if any(name.startswith("user@") for name in units[:-1]) else []
    return (
        bool(units)
        and _run("systemctl", *manager, "show", "--property=Delegate", "--value", units[-1]) == "yes"
    )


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
    if (
        _run("busctl", *(["--user"] if os.geteuid() else []), *call, str(len(properties)), *words, "0")
        is None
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
    if _run("loginctl", "--no-ask-password", "enable-linger", user) is None:
        raise SandboxError(
            "systemd would stop a detached episode at your last logout", f"sudo loginctl enable-linger {user}"
        )
    return True


def _run(program: str, *arguments: str) -> str | None:
    """Returns what a program printed, or None if it failed."""
    if not shutil.which(program):
        return None
    # cron sets neither.
    env = {"XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}", "PATH": os.environ.get("PATH", os.defpath)}
    done = subprocess.run(
        [program, *arguments], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return None if done.returncode else done.stdout.strip()
