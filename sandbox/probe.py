"""The self-tests behind `runner doctor`: each starts a real jail and checks one guarantee or limit."""

import errno
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sandbox import cgroups, jail, remedies
from sandbox.config import ENVIRONMENT, JailSpec, Limits
from sandbox.errors import RUN_DOCTOR, SandboxError
from sandbox.output import Tail
from sandbox.scratch import Scratch
from sandbox.watch import Judge
from sandbox.workers import Workers

LIMITS = Limits(time_ms=20_000, memory_bytes=64 << 20, disk_bytes=4 << 20, processes=32, output_bytes=1 << 20)


type Promise = tuple[str, Callable[[], bool], bool]  # a description, its test, and whether it needs a cgroup
type RunScript = Callable[..., tuple[jail.JailResult, str]]


@dataclass(frozen=True)
class Finding:
    promise: str
    status: str  # ok, warning (runs are flagged) or failed (no runs)
    detail: str = ""
    fix: str | None = None


def _run_script(script: str, judge: Judge | None = None, **limits: int) -> tuple[jail.JailResult, str]:
    with Scratch() as scratch:
        scratch.folder("/workspace", writable=True)
        scratch.set_disk_limit(LIMITS.disk_bytes)
        spec = JailSpec(
            ["bash", "-c", script],
            replace(LIMITS, **limits),
            scratch.mounts,
            "/workspace",
            masked=[Path.home()],
            judge=judge,
        )
        result = jail.run(spec, output := Tail())
    return result, output.text.strip()


def _starts() -> bool:
    return _run_script("echo ready")[1] == "ready"


def _not_root() -> bool:
    inside, outside, _ = _run_script("cat /proc/self/uid_map")[1].split()
    return "0" not in (inside, outside) and _run_script("unshare -Ur true")[0].exit_code != 0


def _no_network() -> bool:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reached = _run_script(f"exec 3<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}")[0].exit_code == 0
    return not reached and _run_script("tail -n +2 /proc/net/route")[1] == ""


def _host_is_invisible() -> bool:
    with tempfile.NamedTemporaryFile() as secret:
        os.chmod(secret.name, 0o644)
        script = (
            f"ls -A {secret.name} /root /var 2>/dev/null; touch /usr/x /x 2>/dev/null && echo wrote; ls /home"
        )
        return _run_script(script)[1] == "agent"


def _fresh() -> bool:
    folders = "/workspace /tmp /dev/shm $HOME"
    wrote = _run_script(f"set -e; for d in {folders}; do touch $d/left; done")[0].exit_code == 0
    return wrote and _run_script(f"find {folders} -mindepth 1")[1] == ""


def _environment() -> bool:
    os.environ["COLDBENCH_PROBE"] = "secret"
    names = {line.partition("=")[0] for line in _run_script("env")[1].splitlines()}
    return "HOME" in names and names <= {*ENVIRONMENT, "PWD", "OLDPWD", "SHLVL", "_"}


def _watched() -> bool:
    script = "echo a >a; echo b >b; ln -s b c; cat a c 2>/dev/null"
    refused = ("read", "/workspace/b")
    return (
        _run_script(script, lambda call: errno.EACCES if (call.action, call.path) == refused else "allow")[1]
        == "a"
    )


def _stdin() -> bool:
    return _run_script("cat", time_ms=5000)[0].ended == "exited"


def _time() -> bool:
    mark = f"9{os.getpid()}.5"
    result, _ = _run_script(f"trap '' TERM; setsid sleep {mark} & sleep {mark}", time_ms=200)
    return result.ended == "time_limit" and not is_running(mark)


def is_running(mark: str) -> bool:
    return any(mark.encode() in line for line in _command_lines())


def _command_lines() -> Iterator[bytes]:
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes()
        except OSError:
            continue


def limits_memory(attempt: RunScript = _run_script) -> bool:
    return attempt("head -c 200M /dev/zero | tail -c 200M >/dev/null")[0].ended == "memory_limit"


def limits_processes(attempt: RunScript = _run_script) -> bool:
    script = "exec sh -c 'for i in $(seq 64); do sleep 5 & done; echo all started'"
    return "all started" not in attempt(script, time_ms=3000)[1]


def _disk() -> bool:
    return "No space left" in _run_script("head -c 3M /dev/zero >a; head -c 3M /dev/zero >/tmp/b")[1]


def _output() -> bool:
    return _run_script("yes")[0].ended == "output_limit"


def _cpus() -> bool:
    """Says whether a jail is given one core, and a quota that holds it to one if it leaves that core."""
    return _run_script("nproc", cpus=1)[1] == "1" and cgroups.can_limit_cpus(1)


def _limits_are_shown() -> bool:
    files = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes"
    return _run_script(f"cat {files} 2>/dev/null")[1] == str(LIMITS.memory_bytes)


def _measured() -> bool:
    usage = _run_script("head -c 20M /dev/zero | tail -c 20M >/dev/null")[0].usage
    return usage.cpu_ms is not None and (usage.peak_memory_bytes or 0) > 20 << 20


PROMISES: list[Promise] = [
    ("the jail starts", _starts, False),
    ("the agent is never root", _not_root, False),
    ("there is no network", _no_network, False),
    ("the host's files are out of reach", _host_is_invisible, False),
    ("every attempt starts fresh", _fresh, False),
    ("the environment is cleared", _environment, False),
    ("a check can keep files from the work", _watched, False),
    ("stdin is closed", _stdin, False),
    ("a time-out ends every process", _time, False),
    ("disk is limited", _disk, False),
    ("output is limited", _output, False),
    ("processes are limited", limits_processes, False),
    ("memory is limited", limits_memory, False),
    ("CPUs are limited", _cpus, True),
    ("programs can learn their limits", _limits_are_shown, False),
    ("CPU time and peak memory are measured", _measured, True),
]


def findings(promises: list[Promise] = PROMISES, is_optional: bool = False) -> Iterator[Finding]:
    """Yields each test's result. With `is_optional`, a host that can't run them gets only a warning."""
    with Workers() as workers:
        for promise, holds, by_cgroup in promises:
            try:
                held = workers.call(holds)
            except SandboxError as error:
                fix = None if error.fix == RUN_DOCTOR else error.fix
                yield Finding(promise, "warning" if is_optional else "failed", error.message, fix)
                return
            if held:
                yield Finding(promise, "ok")
            elif by_cgroup and (holds is _measured or not cgroups.can_limit_cpus(1)):
                yield Finding(promise, "warning", "the runner has no cgroup to itself", remedies.GET_A_CGROUP)
            else:
                yield Finding(promise, "failed", "it was tried, and it did not hold")
