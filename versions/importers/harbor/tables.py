"""Reads type-checked settings from Harbor's and Terminal-Bench's YAML and TOML, which may hold anything."""

import math
import re
from pathlib import Path
from typing import Any

import yaml

from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source

_KINDS: dict[type, str] = {dict: "table", list: "list", str: "text"}
_REFERENCE = re.compile(r"\$\{(?P<name>[^}:]+)(?::-(?P<default>.*))?\}")


def read_yaml(path: Path, kind: type = dict) -> Any:
    try:
        data = yaml.safe_load(source.read(path))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}") from None
    except (AttributeError, LookupError):  # PyYAML's, at the likes of `!!bool a`
        raise InputError(f"{path} is not valid YAML: a value does not fit its tag") from None
    if not isinstance(data, kind):
        raise InputError(f"{path} should hold a {_KINDS[kind]}")
    return data


def get(table: Json, key: str, kind: type) -> Any:
    value = table.get(key)
    if value is not None and not isinstance(value, kind):
        raise InputError(f"`{key}` should be a {_KINDS[kind]}")
    return value or kind()


def limit(table: Json, theirs: str, ours: str, unit: str, default: int | None = None) -> dict[str, str]:
    if (value := table.get(theirs, default)) is None:
        return {}
    if isinstance(value, str) and re.fullmatch(r"\d{1,12}(\.\d+)?", value):  # Harbor takes these too
        value = float(value)
    if type(value) not in (int, float) or not 0 < value < 1e12:
        raise InputError(f"`{theirs}` should be a positive number")
    return {ours: f"{value:.3f}".rstrip("0").rstrip(".") + unit}


def size(table: Json, theirs: str, ours: str) -> dict[str, str]:
    """Reads `memory` or `storage`, from its field in MiB or from the older one, as in "2G"."""
    if not isinstance(older := table.get(theirs), str):
        return limit(table, f"{theirs}_mb", ours, "MiB")
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([KMG])", older.strip().upper())):
        raise InputError(f'`{theirs}` should be a size such as "2G"')
    return limit({theirs: int(float(found[1]) * 1024 ** ("KMG".index(found[2]) - 1))}, theirs, ours, "MiB")


def variables(table: Json, notes: list[str]) -> dict[str, str]:
    """Returns Harbor's `env` as on a host that sets no variable. Only a whole value can refer to one."""
    found = {}
    for name, value in get(table, "env", dict).items():
        if isinstance(value, list | dict):
            raise InputError(f"the variable {name} should be a text")
        if not (reference := _REFERENCE.fullmatch(str(value))):
            found[name] = str(value)
        elif reference["default"] is None:
            raise from_host(reference["name"])
        else:
            found[name] = reference["default"]
            notes.append(f"{name} has its default, whatever the host's {reference['name']} is")
    return found


def from_host(name: str) -> InputError:
    return InputError(
        f"it takes a variable from the host, as a model judge or an online service does: {name}"
    )


def user(value: object) -> str:
    """Returns a user's name or number, with one spelling for root. It is empty if none is given."""
    if value is not None and type(value) not in (str, int):
        raise InputError("`user` should be a name or a number")
    name = "" if value is None else str(value)
    return "root" if name in ("0", "0:0", "root:root") else name


def cpus(value: object) -> dict[str, int]:
    if value is None:
        return {}
    if not re.fullmatch(r"\d{1,4}(\.\d+)?", str(value)) or not float(str(value)):
        raise InputError("`cpus` should be a positive number")
    return {"cpus": math.ceil(float(str(value)))}
