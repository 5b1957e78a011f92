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
    if type(value) not in (int, float) or not 0 < value < 1e12:
        raise InputError(f"`{theirs}` should be a positive number")
    return {ours: f"{value:.3f}".rstrip("0").rstrip(".") + unit}


def variables(table: Json) -> dict[str, str]:
    found = {}
    for name, value in table.items():
        found[str(name)] = text = re.sub(r"\$\{\w+:-([^}]+)\}", r"\1", str(value))
        if "${" in text or value is None:
            raise from_host(name)
    return found


def from_host(name: str) -> InputError:
    return InputError(f"it takes {name} from the host, as a model judge or an online service does")


def cpus(value: object) -> dict[str, int]:
    if value is None:
        return {}
    if not re.fullmatch(r"\d{1,4}(\.\d+)?", str(value)) or not float(str(value)):
        raise InputError("`cpus` should be a positive number")
    return {"cpus": math.ceil(float(str(value)))}
