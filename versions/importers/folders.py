"""Creates a new benchmark folder atomically, so that a failed import leaves nothing behind."""

import os
import shutil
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
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"can't create {target}: {error.strerror}") from None
    try:
        yield draft
        if draft.parent == target:  # it may be the current folder, so it is filled rather than replaced
            for path in list(draft.iterdir()):
                path.rename(target / path.name)
        else:
            draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write(folder: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
