"""Changes a task.toml in place, keeping its comments, its layout and the way that it was saved."""

import codecs
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from versions import text


def set_lists(path: Path, check: int, lists: Mapping[str, list[str]]) -> None:
    """Sets keys of the check at an index to lists, with an item on each line."""
    saved = path.read_bytes()
    source = text.decode(saved, path)
    document = tomlkit.parse(source.replace("\r\n", "\n"))
    table = document["checks"][check]
    for key, items in lists.items():
        if table.get(key, []) != items:
            table[key] = tomlkit.item(items).multiline(True)
    written = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in source else "\n")
    partial = path.resolve().with_suffix(".partial")
    partial.write_bytes((codecs.BOM_UTF8 if saved.startswith(codecs.BOM_UTF8) else b"") + written.encode())
    shutil.copymode(path, partial)
    os.replace(partial, path.resolve())
