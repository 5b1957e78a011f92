"""Makes a root file system: from Debian's packages or a given one, then changed by the recipe's commands."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from episodes.build import jailed
from episodes.build.builder import Builder
from episodes.workspace.room import RUNNER
from sandbox import config, jail, mount_namespace
from sandbox.scratch import Scratch
from versions.errors import HostError, InputError
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.files.unpack import FROZEN_AT, Unpacker
from versions.rootfs import archive

_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*")
# What the jail supplies, and what differs from one build to the next.
_DROPPED = b"dev proc sys tmp run home/agent etc/hostname etc/machine-id root/.cache root/.npm var/cache/apt var/cache/ldconfig var/lib/apt/lists var/log/apt var/log/dpkg.log".split()
_LINES_SHOWN = 25
_MOUNTED_OVER = (*config.GENERATED, "resolv.conf")
_APT_WITH_ONE_USER = b'APT::Sandbox::User "root";\n'


def debian(builder: Builder, label: str, packages: list[str], suite: str, with_apt: bool) -> str:
    with debian_archive(builder, label, packages, suite, with_apt) as path:
        return archive.read(builder.store.objects, path)


@contextmanager
def debian_archive(
    builder: Builder, label: str, packages: list[str], suite: str, with_apt: bool
) -> Iterator[Path]:
    if not shutil.which("mmdebstrap"):
        raise HostError("a `debian` toolchain needs mmdebstrap", "runner doctor --fix")
    builder.say(f"Building Debian {suite} for {label}")
    with builder.folder() as folder:
        options = [
            f"--variant={'apt' if with_apt else 'essential'}",
            *(f"--dpkgopt=path-exclude={path}" for path in _LEFT_OUT),
        ]
        if packages:
            options.append(f"--include={','.join(packages)}")
        options += ["--verbose", suite, "-"]
        # It runs on the system's own Perl and Python, which settings for the user's would break.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PERL", "PYTHON"))}
        env["SOURCE_DATE_EPOCH"] = str(FROZEN_AT)
        log = jailed.Log(builder.say)
        with (
            open(folder / "root.tar", "wb") as tar,
            subprocess.Popen(
                ["mmdebstrap", *options],
                stdin=subprocess.DEVNULL,
                stdout=tar,
                stderr=subprocess.PIPE,
                env=env,
            ) as process,
        ):
            for line in process.stderr or ():
                log.write(2, 0, line)
        if process.returncode:
            wrong = re.search(
                "Unable to locate package|no installation candidate|does not have a Release file", log.text
            )
            end = "\n".join(line[:200] for line in log.text.strip().splitlines()[-_LINES_SHOWN:])
            raise (InputError if wrong else HostError)(f"mmdebstrap failed for {label}:\n{end}")
        yield folder / "root.tar"


def given(objects: Objects, path: Path) -> str:
    return _read_folder(objects, path) if path.is_dir() else archive.read(objects, path)


def _read_folder(objects: Objects, path: Path) -> str:
    def without_the_jails_own(prefix: bytes, names: list[bytes]) -> dict[bytes, tree.Entry | None]:
        return {name: None for name in names if prefix + name in _DROPPED}

    reader = capture.Capture(
        objects, capture.MAX_FROZEN_BYTES, capture.MAX_FROZEN_ENTRIES, without_the_jails_own
    )
    root = reader.folder(path).hash
    if lost := [
        (name, reason) for name, reason in reader.skipped if not reason.startswith("a ")
    ]:  # all but special files
        raise InputError(f"{path / tree.shown(lost[0][0])} can't be frozen: it is {lost[0][1]}")
    return root


def tidied(objects: Objects, root: str, label: str) -> str:
    top = tree.read(objects, root)
    if not any(tree.find(objects, root, path) for path in (b"bin/sh", b"usr/bin/sh")) or b"bin" not in top:
        raise InputError(f"{label} has no /bin/sh, which the jail needs")
    blank = {f"etc/{name}".encode(): tree.file(objects, b"") for name in _MOUNTED_OVER}
    kept = {
        path: entry
        for path in (b"etc/passwd", b"etc/group")
        if (entry := tree.find(objects, root, path)) and entry.is_file
    }
    return restamped(objects, tree.edit(objects, root, dict.fromkeys(_DROPPED) | blank | kept).hash)


def restamped(objects: Objects, root: str) -> str:
    """Returns the tree with its bytecode dated to match its unpacked sources.

    Python's bytecode names its source's time, which a tree doesn't keep. Stale, it would slow every start.
    """
    edits = {}
    for path, entry in tree.walk(objects, root):
        if (
            path.endswith(b".pyc")
            and entry.is_file
            and (data := objects.get(entry.hash))[2:8] == b"\r\n\0\0\0\0"
        ):
            edits[path] = tree.file(objects, data[:8] + FROZEN_AT.to_bytes(4, "little") + data[12:])
    return tree.edit(objects, root, edits).hash


def changed_by(objects: Objects, root: str, commands: list[list[str]], label: str, folder: Path) -> str:
    """Runs in a worker, where the host gives no range of users. The commands are root, the only user, in `folder`."""
    owner, empty = mount_namespace.jail_owner(), tree.write(objects, {})
    needed = dict.fromkeys(
        (b"run/runner", b"var/cache/apt/archives/partial", b"var/lib/apt/lists/partial", b"var/log/apt"),
        empty,
    )
    if tree.find(objects, root, b"etc/apt/apt.conf.d"):
        needed[b"etc/apt/apt.conf.d/one-user"] = tree.file(objects, _APT_WITH_ONE_USER)
    Unpacker(objects, owner).apply(folder, None, tree.edit(objects, root, needed).hash)
    os.chmod(folder, 0o755)
    if owner is not None:
        os.chown(folder, owner, owner)
    for command in commands:
        shutil.rmtree(folder / "dev", ignore_errors=True)  # nsjail makes its links there afresh
        with Scratch() as scratch:
            (scratch.folder(RUNNER) / jailed.CERTIFICATES).write_bytes(jailed.certificates())
            env = jailed.network_settings() | {
                "HOME": "/root",
                "USER": "root",
                "DEBIAN_FRONTEND": "noninteractive",
            }
            spec = config.JailSpec(
                command,
                jailed.LIMITS,
                scratch.mounts,
                "/",
                env,
                mount_namespace.reachable(folder),
                network=True,
                building=True,
            )
            jailed.require_success(
                jail.run(spec, log := jailed.Log()), log, f"{label}: `{command[-1][:100]}`"
            )
    result = _read_folder(objects, folder)
    objects.commit()
    return result


def packages(objects: Objects, root: str) -> list[str]:
    status = tree.find(objects, root, b"var/lib/dpkg/status")
    text = objects.get(status.hash).decode(errors="replace") if status and status.is_file else ""
    found = [
        f"debian {name} {version}"
        for name, version in re.findall(r"^Package: (\S+)\n(?:.+\n)*?Version: (\S+)", text, re.MULTILINE)
    ]
    wheels = (
        tree.shown(path).rpartition("/")[2]
        for path, _ in tree.walk(objects, root)
        if path.endswith(b".dist-info")
    )
    return sorted(found) + sorted(
        f"python {name.removesuffix('.dist-info').replace('-', ' ', 1)}" for name in wheels
    )
