"""Describes a jail (`JailSpec`: command, mounts, limits) and renders it as an nsjail configuration."""

import functools
import os
import resource
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from nsjail import Exe, IdMap, LogLevel, Mode, MountPt, NsJailConfig, RLimitType
from nsjail.serializers.textproto import to_textproto

from sandbox import HOME, HOSTNAME, mount_namespace, seccomp

if TYPE_CHECKING:
    from sandbox.watch import Judge

type Stdin = Literal["empty", "pipe", "terminal"]  # for the last two, see `console`
type Role = Literal["boot", "agent", "check"]  # see `machine.namespaces`

TERMINAL = "/dev/pts/0"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENVIRONMENT = {"PATH": PATH, "HOME": HOME, "USER": "agent", "LANG": "C.UTF-8", "TZ": "UTC", "TERM": "dumb"}

# The descriptors that nsjail starts with, after 0, 1 and its own log on 2.
STDERR_FD, CONTROL_FD, CONFIG_FD, LIFELINE_FD, FIRST_CGROUP_FD = 3, 4, 5, 6, 7
INPUT_FD = 5  # init's copy of a piped input, as `read` borrows descriptor 0; nsjail's own 5 is not passed on

_UID = 1000
GENERATED = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nagent:x:{_UID}:{_UID}::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/sh\n",
    "group": f"root:x:0:\nagent:x:{_UID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost jail\n::1 localhost\n",
}
_HOST_ROOT = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
_HOST_ETC = ("alternatives", "ld.so.cache", "fonts", "ssl/certs", "ssl/openssl.cnf", "java-*", "python3*")
_NOT_FROM_A_TOOLCHAIN = ("dev", "proc", "sys", "tmp", "run", "home")

# Docker's default capabilities, without those for devices, raw sockets and file capabilities.
_CAPABILITIES = (
    "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE SYS_CHROOT AUDIT_WRITE"
)


@dataclass(frozen=True)
class Limits:
    time_ms: int
    memory_bytes: int
    disk_bytes: int
    processes: int
    output_bytes: int
    cpus: int | None = None


@dataclass(frozen=True)
class Mount:
    source: Path  # a path in the worker's mount namespace
    target: str
    writable: bool = False
    optional: bool = False  # the jail starts without it, should its user be unable to reach the source


@dataclass(frozen=True)
class JailSpec:
    argv: Sequence[str]
    limits: Limits
    mounts: Sequence[Mount] = ()
    cwd: str = "/"
    env: Mapping[str, str] = field(default_factory=dict)
    root: Path | None = None  # a root file system in the worker's mount namespace; None uses the host's /usr
    masked: Sequence[Path] = ()  # folders to hide, should they lie in the host's /usr
    network: bool = False  # the host's network, for building at freeze
    stdin: Stdin = "empty"  # a terminal takes the output too
    role: Role = "agent"  # on a machine
    judge: "Judge | None" = None  # may refuse each of its calls on files and programs


def render(jail: JailSpec, cgroup_fds: int, processes_by_rlimit: bool, shown: Sequence[Mount] = ()) -> bytes:
    """Returns nsjail's configuration for a jail. `shown` are the mounts from `shown_limits`.

    Serialising takes longer than a short command does, so each part is cached.
    """
    processes = jail.limits.processes + 1 if processes_by_rlimit else None
    env = _variables(jail)
    tops = frozenset(mount.target[1:] for mount in jail.mounts if mount.target.count("/") == 1)
    parts = [
        _render_process(tuple(jail.argv), env, jail.cwd, jail.network, cgroup_fds, processes, jail.stdin),
        _render_system(jail.root, tops, tuple(jail.masked), jail.network),
        *map(_render_mount, (*shown, *jail.mounts)),
    ]
    return os.fsencode("\n".join(parts))


@functools.lru_cache(64)
def _render_process(
    argv: tuple[str, ...],
    env: tuple[str, ...],
    cwd: str,
    network: bool,
    cgroup_fds: int,
    processes: int | None,
    stdin: Stdin,
) -> str:
    owner, inside = mount_namespace.jail_owner(), str(_UID)
    config = replace(
        _base_config(env, cwd, processes),
        hostname=HOSTNAME,
        pass_fd=[STDERR_FD, CONTROL_FD, *range(FIRST_CGROUP_FD, FIRST_CGROUP_FD + cgroup_fds)],
        uidmap=[IdMap(inside, str(owner or os.geteuid()))],
        gidmap=[IdMap(inside, str(owner or os.getegid()))],
        clone_newnet=not network,
        seccomp_string=[seccomp.FOR_NSJAIL],
        exec_bin=Exe("/bin/sh", ["-c", _init_script(cgroup_fds, stdin), "sh", *argv]),
    )
    return str(to_textproto(config))


def render_for_machine(
    jail: JailSpec, root: Path, shown: Sequence[Mount], processes_by_rlimit: bool
) -> bytes:
    """Returns the configuration of an nsjail that starts in a machine's namespaces and seccomp filter."""
    processes = jail.limits.processes + 1 if processes_by_rlimit else None
    # Init scripts find their daemon through /proc/PID/exe, which for another user's process needs SYS_PTRACE.
    # With it, a service of `boot` could take over the nsjail that starts the agent.
    capabilities = [*_CAPABILITIES.split(), *(["SYS_PTRACE"] if jail.role == "agent" else [])]
    config = replace(
        _base_config(_variables(jail), jail.cwd, processes),
        mode=Mode.EXECVE,
        pass_fd=[STDERR_FD, CONTROL_FD],
        clone_newuser=False,
        clone_newpid=False,
        clone_newnet=False,
        clone_newipc=False,
        clone_newuts=False,
        cap=[f"CAP_{name}" for name in capabilities],
        disable_no_new_privs=True,
        exec_bin=Exe("/bin/sh", ["-c", _init_script(0, jail.stdin, stays=False), "sh", *jail.argv]),
    )
    mounts = [
        MountPt(src=str(root), dst="/", is_bind=True, rw=True),
        MountPt(dst="/dev", fstype="tmpfs", options="mode=755,size=64k"),
        *_devices(),
        MountPt(src="/proc", dst="/proc", is_bind=True, nosuid=True, nodev=True, noexec=True, rw=True),
    ]
    return os.fsencode(
        "\n".join([str(to_textproto(config)), *map(_mount_proto, mounts), *map(_render_mount, shown)])
    )


def _variables(jail: JailSpec) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in {**ENVIRONMENT, **jail.env}.items())


def _base_config(env: tuple[str, ...], cwd: str, processes: int | None) -> NsJailConfig:
    return NsJailConfig(
        cwd=cwd,
        log_level=LogLevel.INFO,  # only at this level does it say that a signal ended it
        envar=list(env),
        # nsjail's own defaults would break ordinary programs. The supervisor and the cgroup set the real limits.
        time_limit=0,
        nice_level=os.nice(0),
        rlimit_as_type=RLimitType.HARD,
        rlimit_cpu_type=RLimitType.HARD,
        rlimit_fsize_type=RLimitType.HARD,
        rlimit_nofile=_capped_rlimit(resource.RLIMIT_NOFILE, 16384),
        rlimit_nproc=_capped_rlimit(resource.RLIMIT_NPROC, processes or 1),
        rlimit_nproc_type=RLimitType.VALUE if processes else RLimitType.HARD,
    )


@functools.lru_cache(256)
def _render_mount(mount: Mount) -> str:
    point = _bind(mount.source, mount.target, mount.writable)
    if mount.optional:
        point.mandatory = False
    return _mount_proto(point)


def _capped_rlimit(limit: int, wanted: int) -> int:
    hard = resource.getrlimit(limit)[1]
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)


def _init_script(cgroup_fds: int, stdin: Stdin, stays: bool = True) -> str:
    """Returns the shell script that runs as the jail's PID 1.

    It joins the cgroups, reports ready, waits for the go signal, then reaps orphans until the command ends.
    Without `stays` it execs the command instead, as a machine has its own PID 1.
    """
    cgroups = range(FIRST_CGROUP_FD, FIRST_CGROUP_FD + cgroup_fds)
    join = "".join(f"echo 0 >&{fd} && " for fd in cgroups)
    close = " ".join(f"{fd}>&-" for fd in (CONTROL_FD, *cgroups))
    offer, attach = {
        "empty": ("", ""),
        "pipe": (f"exec {INPUT_FD}<&0; ", f"exec {INPUT_FD}<&-; "),
        # Init leads its session, so the first terminal that it opens controls the jail. It must outlive Ctrl-C.
        "terminal": ("", f"trap : INT QUIT; exec <>{TERMINAL} >&0 {STDERR_FD}>&0; "),
    }[stdin]
    command = f'exec "$@" 2>&{STDERR_FD} {STDERR_FD}>&-'
    return (
        f"{offer}{join}echo >&{CONTROL_FD} && read go <&{CONTROL_FD} || exit; exec {close} 2>/dev/null; {attach}"
        + (f"({command}); exit $?" if stays else command)
    )


def _bind(source: Path, target: str, writable: bool = False) -> MountPt:
    if source.is_symlink():
        return MountPt(src=os.readlink(source), dst=target, is_symlink=True)
    return MountPt(src=str(source), dst=target, is_bind=True, rw=writable, nosuid=True, nodev=True)


def _mount_proto(mount: MountPt) -> str:
    return f"mount {{\n{to_textproto(mount)}\n}}"


@functools.cache
def _render_system(root: Path | None, taken: frozenset[str], masked: tuple[Path, ...], network: bool) -> str:
    """Returns the mounts that every jail on one root file system has."""
    generated = GENERATED | (network_files() if network else {})
    if root:
        mounts = [
            _bind(p, f"/{p.name}") for p in root.iterdir() if p.name not in (*_NOT_FROM_A_TOOLCHAIN, *taken)
        ]
    else:
        shown = [Path("/", name) for name in _HOST_ROOT] + [
            p for g in _HOST_ETC for p in Path("/etc").glob(g)
        ]
        mounts = [_bind(path, str(path)) for path in shown if path.exists()]
        mounts += [
            MountPt(dst=str(p), fstype="tmpfs", mandatory=False) for p in masked if p.is_relative_to("/usr")
        ]
    mounts += [MountPt(src_content=text.encode(), dst=f"/etc/{name}") for name, text in generated.items()]
    mounts += [*_devices(), MountPt(dst="/proc", fstype="proc", nosuid=True, nodev=True, noexec=True)]
    return "\n".join(map(_mount_proto, mounts))


def network_files() -> dict[str, str]:
    """Returns the files of /etc that let a jail resolve host names as the host does."""
    return {
        "hosts": GENERATED["hosts"] + Path("/etc/hosts").read_text(),
        "resolv.conf": Path("/etc/resolv.conf").read_text(),
    }


def _devices() -> list[MountPt]:
    mounts = []
    for device in ("null", "zero", "full", "random", "urandom", "tty"):
        mounts.append(MountPt(src=f"/dev/{device}", dst=f"/dev/{device}", is_bind=True, rw=True))
    links = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}
    mounts += [MountPt(src=target, dst=f"/dev/{name}", is_symlink=True) for name, target in links.items()]
    mounts.append(
        MountPt(dst="/dev/pts", fstype="devpts", options="newinstance,ptmxmode=0666,max=256", rw=True)
    )
    return mounts
