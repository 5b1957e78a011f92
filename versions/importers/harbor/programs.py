"""Copies the shell scripts in injected/ into an imported task, and names their paths in its jail."""

import re
from pathlib import Path

BUILD = "/opt/imported-build"  # what only the build needs; removed after its last command
KEPT = "/opt/imported"
UV = f"{KEPT}/uv.sh"
IMAGE = f"{KEPT}/image"  # a real image's USER, ENTRYPOINT and the like, which the programs read
HIDDEN = "/hidden/.imported"  # for those that a check runs, since an agent can change the others
_INJECTED = Path(__file__).parent / "injected"


def text(name: str) -> str:
    return (_INJECTED / name).read_text()


def write_named(command: str, folder: str, target: Path) -> None:
    """Writes into `target` the programs that a command names in the jail's `folder`."""
    for name in set(re.findall(rf"{re.escape(folder)}/([\w-]+\.sh)", command)):
        if (_INJECTED / name).exists():
            write(target / name, text(name))


def write(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link into the source
    path.write_bytes(script.encode(errors="replace"))
    path.chmod(0o755)
