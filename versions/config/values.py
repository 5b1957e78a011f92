"""Validated value types that benchmark.toml and task.toml share: names, commands, paths, durations, sizes."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from versions import units

MAX_ARGUMENT_BYTES = 120_000  # Linux refuses a single argument of 128 KiB


def checked_name(name: str) -> str:
    if not (
        0 < len(name) <= 100 and name.isprintable() and name == name.strip() and not set(name) & set("/@")
    ):
        raise ValueError(
            f"{name!r} must be 1 to 100 printable characters, with no / or @ and no space at either end"
        )
    return name


def _argv(value: object) -> object:
    """Turns a command into an argv. A string goes to `sh -c` exactly once."""
    argv = ["/bin/sh", "-c", value] if isinstance(value, str) and value.strip() else value
    if not (isinstance(argv, list) and argv and argv[0] and all(isinstance(word, str) for word in argv)):
        raise ValueError("should be a command line, or a list of a program and its arguments")
    if sum(len(word.encode()) for word in argv) > MAX_ARGUMENT_BYTES:
        raise ValueError(f"is longer than {MAX_ARGUMENT_BYTES:,} bytes; put it in a script")
    return argv


def checked_relative_path(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or ".." in parts or not parts:
        raise ValueError(f"{path!r} should be a relative path that stays inside its folder")
    return "/".join(parts)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("should be the name of an environment variable")
    return name


def _milliseconds(text: object) -> int:
    if not 1 <= (ms := units.milliseconds(text)) <= 7 * 86_400_000:
        raise ValueError(f"{text!r} should lie between 1 ms and 7 days")
    return ms


def _size(text: object) -> int:
    if not 1 <= (size := units.size(text)) <= 1 << 44:
        raise ValueError(f"{text!r} should lie between 1 byte and 16 TiB")
    return size


Name = Annotated[str, AfterValidator(checked_name)]
Argv = Annotated[list[str], BeforeValidator(_argv)]
RelativePath = Annotated[str, AfterValidator(checked_relative_path)]
Variable = Annotated[str, AfterValidator(_variable)]
Milliseconds = Annotated[int, BeforeValidator(_milliseconds)]
Size = Annotated[int, BeforeValidator(_size)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Words = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
