"""Creates a new benchmark folder atomically, so that a failed import leaves nothing behind."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from versions.errors import InputError


def refuse_if_used(target: Path) -> None:
    if target.is_symlink() or (target.exists() and (not target.is_dir() or any(target.iterdir()))):
        raise InputError(f"{target} exists and is not an empty folder", "name a new folder")


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `target` only if the block succeeds."""
    refuse_if_used(target)
    target = target.resolve()
    draft = (target if target.exists() else target.parent) / f".draft-{os.urandom(4).hex()}"
    with _removed_afterwards(draft):
        try:
            draft.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"can't create {target}: {error.strerror}") from None
        yield draft
        if draft.parent == target:  # it may be the current folder, so it is filled rather than replaced
            for path in list(draft.iterdir()):
                path.rename(target / path.name)
        else:
            draft.rename(target)


@contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    """Removes a folder when the block ends. If this process is killed first, a shell that waits for that does."""
    command = ["/bin/sh", "-c", 'read done || rm -rf -- "$0"', str(folder)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as shell:
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            shell.communicate(b"\n")


def write(folder: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
