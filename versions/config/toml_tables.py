"""Loads a TOML file into a pydantic model, and turns validation errors into messages for users."""

import tomllib
import typing
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from versions import text
from versions.choices import suggest
from versions.errors import InputError
from versions.files.objects import Json

MAX_BYTES = 1 << 20
MAX_NESTING = 32


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


def read_toml(path: Path, limit: int = MAX_BYTES) -> Json:
    try:
        data = tomllib.loads(text.read(path, limit))
        _refuse_odd_values(data, path, "", 0)
    except RecursionError:
        raise InputError(f"{path}: values are nested deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return data


def _refuse_odd_values(value: object, path: Path, key: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, str) and "\0" in value:
        raise InputError(f"{path}: `{key}` holds a NUL character")
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else ((key, v) for v in value):
            _refuse_odd_values(inner, path, name, depth + 1)


def load[T: Table](path: Path, model: type[T]) -> T:
    return parse(read_toml(path), model, path)


def parse[T: Table](data: Json, model: type[T], path: Path, at: tuple[int | str, ...] = ()) -> T:
    """Reads one table of the file at `path`. `at` is the table's place in the file, for errors."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A mistyped key also makes the right one missing. Report the mistyped one.
        first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_error_message(first, model, at)}") from None


def keys_of(model: type[Table]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _error_message(error: ErrorDetails, model: type[Table], at: tuple[int | str, ...]) -> str:
    location = [part for part in error["loc"] if part != "[key]"]
    key = "".join(
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in (*at, *location)
    ).lstrip(".")
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key `{key}`; {suggest(str(location[-1]), _keys_at(model, location[:-1]))}"
        case "missing":
            return f"the key `{key}` is required"
        case "literal_error":
            choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"`{key}` can't be {error['input']!r}; {suggest(str(error['input']), choices)}"
        case "value_error":
            return f"`{key}`: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            return f"`{key}` should be a table"
    return f"`{key}` {error['msg'].removeprefix('Input ')}, not {str(error['input'])[:60]!r}"


def _keys_at(model: type[Table], location: list[int | str]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not location:
        return list(fields)
    kind: Any = fields[str(location[0])].annotation
    rest = location[1:]
    while not (isinstance(kind, type) and issubclass(kind, Table)):
        arguments = typing.get_args(kind)
        if typing.get_origin(kind) in (list, dict):
            kind, rest = arguments[-1], rest[1:]
        else:
            kind = arguments[0]
    return _keys_at(kind, rest)
