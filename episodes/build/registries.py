"""Installs packages from npm and PyPI through npm and uv. No package's own code runs."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from versions.errors import HostError, InputError

_NOT_FOUND = re.compile(
    r"E404|ETARGET|EINVALID|No solution found|Failed to parse|not found in the package registry|repository .* (does not exist|not found)"
)


def run(command: list[str], what: str, stdin: str = "", cwd: Path | None = None) -> str:
    if not shutil.which(command[0]):
        raise HostError(f"{what} needs {command[0]}, which is not installed", f"install {command[0]}")
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, errors="replace", cwd=cwd or "/"
    )
    if done.returncode:
        log = (done.stderr or done.stdout).strip()[-2000:]
        raise (InputError if _NOT_FOUND.search(log) else HostError)(f"{what} failed:\n{log}")
    return done.stdout


def uv() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def stable_release(registry: str, name: str, wanted: str) -> str | None:
    """Returns the newest stable release that fits what was written, or else the newest of all."""
    for request in dict.fromkeys((wanted, "latest")):
        try:
            if registry == "npm":
                found = json.loads(
                    run(["npm", "view", "--json", f"{name}@{request or 'latest'}", "version"], name) or "[]"
                )
            else:
                requirement = name + (request if request.startswith(tuple("<>=~!")) else "")
                pins = run(
                    [uv(), "pip", "compile", "--no-deps", "--no-header", "--python", sys.executable, "-"],
                    name,
                    requirement,
                )
                found = re.findall(r"==(\S+)", pins)
        except (InputError, HostError):
            continue
        if stable := [v for v in ([found] if isinstance(found, str) else found) if is_exact(v)]:
            return max(stable, key=lambda version: [int(part) for part in version.split(".")])
    return None


def is_exact(release: str) -> bool:
    return bool(re.fullmatch(r"\d+\.\d+\.\d+", release, re.ASCII))


def npm_install(
    packages: list[str], folder: Path, without: Sequence[str] = (), optional: Sequence[str] = ()
) -> list[str]:
    """Installs into `folder`/node_modules, and returns every package with its version.
    Each copy of a package in `without` is replaced by a link to the workspace."""
    ranges = {line[: line.index("@", 1)]: line[line.index("@", 1) + 1 :] for line in optional}
    (folder / "package.json").write_text(json.dumps({"optionalDependencies": ranges}))
    quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    run(["npm", "install", *quiet, "--prefix", str(folder), *packages], f"npm install {' '.join(packages)}")
    lock = folder / "node_modules/.package-lock.json"
    installed = json.loads(lock.read_text())["packages"] if lock.exists() else {}
    for place in [place for place in installed if place.rpartition("node_modules/")[2] in without]:
        del installed[place]
        if (folder / place).is_dir():
            shutil.rmtree(folder / place)
            (folder / place).symlink_to("/workspace")
    # These name this host's registry.
    for path in (lock, folder / "package.json", folder / "package-lock.json"):
        path.unlink(missing_ok=True)
    return sorted(
        f"{path.rpartition('node_modules/')[2]} {entry.get('version')}" for path, entry in installed.items()
    )


def pip_install(
    packages: list[str], folder: Path, python_version: str, without: Sequence[str] = ()
) -> list[str]:
    """Installs wheels into `folder`, and returns every package with its version."""
    wheels = ["--only-binary", ":all:", "--link-mode", "copy"]
    wheels += ["--python", sys.executable, "--python-version", python_version]
    with tempfile.NamedTemporaryFile("w") as overrides:
        overrides.write("".join(f"{name}; sys_platform == 'never'\n" for name in without if "@" not in name))
        overrides.flush()
        left_out = ["--overrides", overrides.name] if without else []
        run(
            [uv(), "pip", "install", "--quiet", *wheels, *left_out, "--target", str(folder), *packages],
            f"pip install {' '.join(packages)}",
        )
    (folder / ".lock").unlink(missing_ok=True)
    for script in folder.glob("bin/*"):  # they name this host's Python
        if script.stat().st_size < 1 << 16 and os.fsencode(sys.executable) in (text := script.read_bytes()):
            body = text.split(b"\n", 3 if text.startswith(b"#!/bin/sh\n") else 1)[-1]
            script.write_bytes(b"#!/usr/bin/env python3\n" + body)
    for record in folder.glob("*.dist-info/RECORD"):
        record.write_bytes(
            b"".join(line for line in record.read_bytes().splitlines(True) if not line.startswith(b"bin/"))
        )
    return sorted(path.stem.replace("-", " ", 1) for path in folder.glob("*.dist-info"))
