"""What a Python project needs in a jail: what its `setup` installed with pip, and the name `python`."""

from versions.files import tree
from versions.files.objects import Objects

USER_BASE = ".python-user"  # in the workspace, since nothing else of a `setup` is kept
SHIM = b'#!/bin/sh\nexec python3 "$@"\n'


def settings_for_pip(workdir: str) -> dict[str, str]:
    """Returns variables that make pip install into the workspace. The system's packages are read-only."""
    return {
        "PYTHONUSERBASE": f"{workdir}/{USER_BASE}",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def home_files(objects: Objects, start: str, workdir: str) -> dict[str, str]:
    """Returns the files of a home that put what `setup` installed on Python's path, if there is any."""
    releases = tree.read(objects, tree.subtree(tree.find(objects, start, f"{USER_BASE}/lib".encode())))
    sites = [f"lib/{name}/site-packages" for name in map(tree.path_text, releases)]
    return {
        f".local/{site}/setup.pth": f"import site; site.addsitedir({f'{workdir}/{USER_BASE}/{site}'!r})\n"
        for site in sites
    }


def ignored_by_git(objects: Objects, start: str) -> str:
    if not tree.subtree(tree.find(objects, start, USER_BASE.encode())):
        return start
    return tree.edit(objects, start, {f"{USER_BASE}/.gitignore".encode(): tree.file(objects, b"*\n")}).hash
