"""Asks git which commit a folder is at, and whether its files differ from that."""

import os
import shutil
import subprocess
from pathlib import Path

from versions.model.roster import Checkout


def state(folder: Path, ignored: list[Path]) -> Checkout | None:
    """Returns None unless git tracks a file in the folder."""
    commit = _git(folder, "rev-parse", "--verify", "HEAD")
    if not commit or not _git(folder, "ls-files"):
        return None
    # A repository's own settings can name programs for `status` to run.
    filters = _git(folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\.").split("\0")
    left_out = (f":(exclude,literal){path.relative_to(folder)}" for path in ignored)
    changes = _git(
        folder,
        *(
            "status",
            "--porcelain",
            "--untracked-files=normal",
            "--ignore-submodules=dirty",
            "--",
            ".",
            *left_out,
        ),
        cleared=[name for name in filters if name],
    )
    return {"commit": commit, "dirty": bool(changes)}


def last_tag(folder: Path) -> str | None:
    return _git(folder, "describe", "--tags", "--abbrev=0") or None


def _git(folder: Path, *args: str, cleared: list[str] | None = None) -> str:
    """Returns what git prints, or "" if it fails."""
    if not shutil.which("git"):
        return ""
    settings = ["core.fsmonitor", *(cleared or ())]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    for number, name in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": ""}
    done = subprocess.run(["git", "-C", folder, *args], env=env, capture_output=True)
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()
