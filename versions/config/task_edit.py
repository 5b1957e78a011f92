"""Writes lists of test ids into a task.toml, keeping its comments, layout, line endings and BOM."""

import codecs
import os
import re
import shutil
import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, Trivia

from versions import text
from versions.files.objects import Json
from versions.model.manifest import FrozenCheck

# The keys under a [[checks]] heading, without the comments that lead up to the next heading.
_BODY = re.compile(r"^[ \t]*\[\[ *checks *\]\].*\n((?:.*\n)*?)(?=(?:[ \t]*(?:#.*)?\n)*(?:[ \t]*\[|\Z))", re.M)


def multiline_array(items: list[str]) -> Array:
    return Array([tomlkit.string(item) for item in items], Trivia(), multiline=True)


def set_lists(path: Path, checks: list[FrozenCheck], name: str, lists: Mapping[str, list[str]]) -> None:
    """Sets keys of one of a task's `checks` to lists."""
    saved = path.read_bytes() if path.exists() else b""
    source = text.decode(saved, path)
    written = _edited(source.replace("\r\n", "\n"), [check["name"] for check in checks], name, lists)
    written = written.replace("\n", "\r\n" if "\r\n" in source else "\n")
    partial = path.resolve().with_suffix(".partial")
    partial.write_bytes((codecs.BOM_UTF8 if saved.startswith(codecs.BOM_UTF8) else b"") + written.encode())
    if saved:
        shutil.copymode(path, partial)
    os.replace(partial, path.resolve())


def _edited(source: str, names: list[str], name: str, lists: Mapping[str, list[str]]) -> str:
    source = source if source.endswith("\n") or not source else f"{source}\n"
    document = tomlkit.parse(source)
    tables = document.setdefault("checks", tomlkit.aot())
    index = _index_of(tables, names, name)
    _set(tables[index], lists)
    whole = tomlkit.dumps(document)
    # tomlkit regroups [[checks]] that have other tables between them. Editing only this table's lines avoids
    # that.
    try:
        body = list(_BODY.finditer(source))[index]
        _set(table := tomlkit.parse(body[1]), lists)
        spliced = source[: body.start(1)] + tomlkit.dumps(table) + source[body.end(1) :]
        return spliced if tomllib.loads(spliced) == tomllib.loads(whole) else whole
    except (IndexError, ValueError, TOMLKitError):
        return whole


def _set(table: Json, lists: Mapping[str, list[str]]) -> None:
    for key, items in lists.items():
        if "#" in (table[key].as_string() if key in table else ""):  # items that stay keep their comments
            for stale in (Counter[str](table[key]) - Counter(items)).elements():
                table[key].remove(stale)
            table[key].extend((Counter(items) - Counter(table[key])).elements())
        elif table.get(key, []) != items:
            table[key] = multiline_array(items)


def _index_of(tables: list[Json], names: list[str], name: str) -> int:
    """Finds the task's own table for a check, adding one where only benchmark.toml has the check."""
    named = {table["name"]: index for index, table in enumerate(tables) if "name" in table}
    # Shared checks come first, so the unnamed tables are the last of the checks that no table names.
    unnamed = [index for index, table in enumerate(tables) if "name" not in table]
    others = [other for other in names if other not in named]
    if (index := (named | dict(zip(reversed(others), reversed(unnamed), strict=False))).get(name)) is None:
        tables.append({"name": name})
        return len(tables) - 1
    return index
