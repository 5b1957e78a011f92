"""Copies the shell scripts in injected/ into an imported task, and names their paths in its jail."""

from pathlib import Path

BUILD = "/opt/imported-build"  # what only the build needs; removed after its last command
KEPT = "/opt/imported"
UV = f"{KEPT}/uv.sh"


def text(name: str) -> str:
    return (Path(__file__).parent / "injected" / name).read_text()


def write(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link into the source
    path.write_bytes(script.encode(errors="replace"))
    path.chmod(0o755)
