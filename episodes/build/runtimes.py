"""Copies this host's Node.js or Python, so that a harness doesn't depend on what a toolchain holds."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from episodes.build import registries
from episodes.harnesses.places import RUNTIME
from versions.errors import HostError

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv)\.so")  # these must match the jail's own loader
_NOT_NEEDED = (
    "site-packages",
    "dist-packages",
    "test",
    "idlelib",
    "tkinter",
    "_tkinter*",
    "__pycache__",
    "config-*",
    "ensurepip",
    "sitecustomize.py",
)


def program(name: str, runtime: Path) -> str:
    if not (found := shutil.which(name)):
        raise HostError(f"this harness needs the program {name}", "runner doctor --fix")
    (runtime / "bin").mkdir(exist_ok=True)
    shutil.copy(found, runtime / "bin" / name)
    return f"{RUNTIME}/bin/{name}"


def node(runtime: Path, at: str = RUNTIME) -> tuple[list[str], str]:
    """Returns the command that starts it in the jail, and its version."""
    path, version = registries.run(
        ["node", "-p", "process.execPath + '\\n' + process.versions.node"], "this harness"
    ).splitlines()
    if int(version.split(".")[0]) < 20 or "libnode" in _libraries([Path(path)]):
        raise HostError(
            "this harness needs a self-contained Node.js 20 or later", "put a build from nodejs.org on PATH"
        )
    shutil.copy(path, runtime / "node")  # not in bin/, or agents would find a node that other harnesses lack
    return [f"{at}/node"], f"node {version}"


def python(runtime: Path, at: str = RUNTIME) -> tuple[list[str], str]:
    home = runtime / "python"
    ignored = shutil.ignore_patterns(*_NOT_NEEDED)
    shutil.copytree(
        sysconfig.get_path("stdlib"),
        home / f"lib/python{PYTHON}",
        ignore=ignored,
        ignore_dangling_symlinks=True,
    )
    (home / "bin").mkdir()
    shutil.copy(executable := Path(sys.executable).resolve(), home / "bin/python3")
    listing = _libraries([executable, *home.glob("lib/*/lib-dynload/*.so")])
    for name, path in set(re.findall(r"(\S+) => (/.+) \(0x", listing)):
        if not _GLIBC.match(name):
            shutil.copy(path, home / "lib" / Path(name).name)
    loader = re.findall(r"\s(/\S*ld-linux\S+) \(0x", listing)[0]
    # Unlike LD_LIBRARY_PATH, the loader's option is not inherited by the agent's commands.
    command = [loader, "--library-path", f"{at}/python/lib", f"{at}/python/bin/python3", "-I", "-S"]
    return command, f"python {sys.version.split()[0]}"


def compile_python(folder: Path, seen_at: str) -> None:
    """Compiles a folder's Python files. The jail can't write bytecode, and starts slowly without it."""
    options = ["-qq", "-j0", "--invalidation-mode", "unchecked-hash", "-s", str(folder), "-p", seen_at]
    subprocess.run(
        [sys.executable, "-W", "ignore", "-m", "compileall", *options, folder], capture_output=True
    )


def _libraries(programs: list[Path]) -> str:
    return subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
