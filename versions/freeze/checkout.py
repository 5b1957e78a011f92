"""Chooses what to leave out when a harness's folder is frozen: `.git`, and the dot-files that git ignores.

Those hold keys, caches and history. Other ignored files, such as `dist/`, are often the program itself.
"""

import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from versions.errors import HostError, InputError
from versions.files.capture import Substitute
from versions.files.tree import Entry

_ANY_NAME = "coldbench-any-name"


def _is_private(name: str) -> bool:
    """Says whether a name is a dot-file's. One such as prod.env counts too."""
    return name.startswith(".") or name.endswith(".env")


class Ignored:
    """Asks one `git check-ignore` about paths, with the user's own settings."""

    def __init__(self, top: Path, git: subprocess.Popen[bytes], tracked: set[bytes]) -> None:
        self._top, self._git, self._tracked = top, git, tracked
        self._ignores_all_in = functools.cache(lambda folder: self._matches(folder / _ANY_NAME, False))

    def is_ignored_dot_file(self, path: Path, root: Path) -> bool:
        """Says whether a path is an ignored dot-file, or is ignored inside a dot-folder below `root`."""
        if not any(map(_is_private, path.relative_to(root).parts)):
            return False
        if os.fsencode(path.relative_to(self._top)) in self._tracked:
            return False
        is_folder = path.is_dir() and not path.is_symlink()
        # Inside a folder that is ignored whole, as node_modules is, only a name's own pattern counts.
        ignored = path
        while ignored.parent != self._top and self._ignores_all_in(ignored.parent):
            ignored = ignored.parent
        if any(map(_is_private, ignored.parts[len(root.parts) :])):
            return self._matches(path, is_folder) or (is_folder and self._ignores_all_in(path))
        return _is_private(path.name) and self._matches(ignored.parent / path.name, is_folder)

    def _matches(self, path: Path, is_folder: bool) -> bool:
        assert self._git.stdin and self._git.stdout
        self._git.stdin.write(b"./%s%s\0" % (os.fsencode(path.relative_to(self._top)), b"/" * is_folder))
        self._git.stdin.flush()
        reply = b""
        while reply.count(b"\0") < 4:
            if not (more := os.read(self._git.stdout.fileno(), 1 << 16)):
                raise InputError(f"git can't tell whether it ignores {path}")
            reply += more
        pattern = reply.split(b"\0")[2]
        return bool(pattern) and not pattern.startswith(b"!")


@contextmanager
def _ignored_around(folder: Path) -> Iterator[Ignored]:
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with tempfile.TemporaryDirectory() as spare:
        git = ["git", "-C", str(top), "-c", "core.fsmonitor=false", "--work-tree=.", "--git-dir=.git"]
        try:
            listed = subprocess.run([*git, "ls-files", "-z"], env=env, capture_output=True)
        except FileNotFoundError:
            raise HostError(f"git is needed to freeze {folder}", "runner doctor --fix") from None
        if listed.returncode:  # there is no repository, but there may be a .gitignore
            subprocess.run(["git", "init", "-q", "--bare", spare], env=env, capture_output=True)
            git[-1] = f"--git-dir={spare}"
        files = (PurePosixPath(os.fsdecode(name)) for name in listed.stdout.split(b"\0"))
        tracked = {os.fsencode(each) for file in files for each in (file, *file.parents)}
        ask = [*git, "check-ignore", "--stdin", "-z", "--verbose", "--non-matching", "--no-index"]
        pipe = subprocess.PIPE
        with subprocess.Popen(ask, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
            yield Ignored(top, process, tracked)


@contextmanager
def leaving_out(
    folder: Path, include: Sequence[str], otherwise: Substitute, left_out: list[str]
) -> Iterator[Substitute]:
    """Yields a `Substitute` for a resolved folder. It adds the paths that it leaves out to `left_out`."""
    included = [folder / name for name in include]

    def is_left_out(path: Path) -> bool:
        if any(each.is_relative_to(path) for each in included):
            return False
        if path.name == ".git":
            return True
        return not any(map(path.is_relative_to, included)) and ignored.is_ignored_dot_file(path, folder)

    def substitute(prefix: bytes, names: list[bytes]) -> dict[bytes, Entry | None]:
        dotted = (
            names if b"/." in b"/" + prefix else [name for name in names if _is_private(os.fsdecode(name))]
        )
        gone = [name for name in sorted(dotted) if is_left_out(folder / os.fsdecode(prefix + name))]
        left_out.extend(os.fsdecode(prefix + name) for name in gone)
        return otherwise(prefix, [name for name in names if name not in gone]) | dict.fromkeys(gone)

    with _ignored_around(folder) as ignored:
        yield substitute
