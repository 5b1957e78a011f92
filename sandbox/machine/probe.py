"""The self-tests of machines behind `runner doctor`. They use the host's programs, so nothing is built."""

import contextlib
import functools
import os
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sandbox import jail, mount_namespace, probe, users
from sandbox.config import JailSpec, Mount
from sandbox.machine import Machine
from sandbox.output import Tail
from sandbox.scratch import Scratch

_HOST_FOLDERS = ("usr", "bin", "sbin", "lib", "lib64")


@functools.cache
def _layer() -> Path:
    (layer := mount_namespace.WORKER_DIR / "probe").mkdir()
    for name in ("etc", "tmp"):
        (layer / name).mkdir()
    for source in (Path("/", name) for name in _HOST_FOLDERS):
        if source.is_symlink():
            (layer / source.name).symlink_to(source.readlink())
    for path in (layer, *layer.iterdir()):
        os.chown(path, users.MACHINE_ROOT, users.MACHINE_ROOT, follow_symlinks=False)
    return layer


@contextlib.contextmanager
def _machine() -> Iterator[probe.RunScript]:
    users.require()
    folders = [path for name in _HOST_FOLDERS if (path := Path("/", name)).is_dir() and not path.is_symlink()]
    programs = [Mount(path, str(path)) for path in folders]
    with Machine([_layer()]) as machine:

        def attempt(script: str, check: Scratch | None = None, **limits: int) -> tuple[jail.JailResult, str]:
            mounts = [*programs, *(check.mounts if check else ())]
            spec = JailSpec(
                ["bash", "-c", script],
                replace(probe.LIMITS, **limits),
                mounts,
                role="check" if check else "agent",
            )
            return machine.run(spec, output := Tail()), output.text.strip()

        yield attempt


def _run_script(script: str, **limits: int) -> tuple[jail.JailResult, str]:
    with _machine() as attempt:
        return attempt(script, **limits)


def _starts() -> bool:
    return _run_script("id -u")[1] == "0"


def _has_users() -> bool:
    script = "cp /usr/bin/id /id && chown 7 /id && chmod u+s /id && chroot --userspec=8:8 / /id -u"
    return _run_script(script)[1] == "7"


def _not_root_outside() -> bool:
    _, outside, _ = _run_script("cat /proc/self/uid_map")[1].split()
    escapes = "unshare -U true || unshare -m true || mknod /disk b 8 0 || ls /proc/1/root/"
    return outside != "0" and users.first_on_disk() != 0 and _run_script(escapes)[0].exit_code != 0


def _no_network() -> bool:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reached = _run_script(f"exec 3<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}")[0].exit_code == 0
    return not reached and _run_script("tail -n +2 /proc/net/route")[1] == ""


def _fresh() -> bool:
    with tempfile.NamedTemporaryFile() as hosts:
        os.chmod(hosts.name, 0o644)
        wrote = _run_script("touch /left /etc/left /dev/shm/left")[0].exit_code == 0
        return wrote and _run_script(f"ls /left /etc/left /dev/shm/left {hosts.name} 2>/dev/null")[1] == ""


def _checks_are_private() -> bool:
    """Says whether a process that the agent left is alive during a check, yet can't read its files."""
    spy = "read go </ask; cat /hidden/file /proc/[0-9]*/root/hidden/file >/seen 2>/dev/null; echo >/told"
    with _machine() as attempt, Scratch(users.MACHINE_ROOT) as check:
        (check.folder("/hidden") / "file").write_text("secret")
        attempt(f"mkfifo /ask /told; ({spy}) &")
        return attempt("echo >/ask; read done </told; cat /hidden/file /seen", check)[1] == "secret"


def _nothing_survives() -> bool:
    left, late = (f"{digit}{os.getpid()}.5" for digit in (7, 8))
    with _machine() as attempt:
        attempt(f"setsid sleep {left} &")
        result, _ = attempt(f"trap '' TERM; setsid sleep {late} & sleep {late}", time_ms=200)
        was_right = result.ended == "time_limit" and probe.is_running(left) and not probe.is_running(late)
    return was_right and not probe.is_running(left)


def _disk() -> bool:
    return "No space left" in _run_script("head -c 3M /dev/zero >/etc/a; head -c 3M /dev/zero >/dev/shm/b")[1]


def _memory_and_processes() -> bool:
    return probe.limits_memory(_run_script) and probe.limits_processes(_run_script)


PROMISES: list[probe.Promise] = [
    ("a machine starts", _starts, False),
    ("a machine has many users, and set-user-ID programs", _has_users, False),
    ("a machine's root is never root outside", _not_root_outside, False),
    ("a machine has no network", _no_network, False),
    ("every machine starts fresh, with none of the host's files", _fresh, False),
    ("what an agent left running can't read a check's files", _checks_are_private, False),
    ("nothing outlives a machine, or a time-out on it", _nothing_survives, False),
    ("a machine's disk is limited", _disk, False),
    ("a machine's memory and processes are limited", _memory_and_processes, False),
]
