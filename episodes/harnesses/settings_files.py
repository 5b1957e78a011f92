"""Reads and merges harnesses' settings files, as JSON, TOML or YAML according to their extension."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from versions.errors import InputError
from versions.files.objects import Json

type Key = tuple[str, ...]

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")


def has_keys(path: str) -> bool:
    return path.endswith((".json", ".jsonc", ".toml", ".yaml"))


def read(path: str, text: str, comments: bool = True) -> Json:
    """Returns the table in a file. `comments` allows them in JSON, and a last comma too."""
    import yaml

    try:
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if path.endswith(".yaml"):
            found = yaml.safe_load(text)
        else:
            found = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)) if comments else text)
        json.dumps(found, default=str)  # refuses a table that holds itself
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path} in `home` can't be read: {error}") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} in `home` should hold a table of settings")
    return found


def leaves(table: Json, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, str(name)))
        else:
            yield (*above, str(name)), value


def joined(path: str, theirs: str, ours: str) -> str:
    """Returns a file with both sides' settings, or with one text after the other."""
    if not has_keys(path):
        return f"{theirs.rstrip()}\n\n{ours}"
    import tomlkit

    both = _merged(read(path, theirs), read(path, ours))
    return tomlkit.dumps(both) if path.endswith(".toml") else json.dumps(both, default=str)


def _merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {name: _merged(theirs.get(name), value) for name, value in ours.items()}
    if isinstance(theirs, list) and isinstance(ours, list):
        return theirs + [value for value in ours if value not in theirs]
    return ours
