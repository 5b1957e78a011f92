"""Reads text, however an editor saved it or a program coloured it."""

import codecs
import re
from pathlib import Path

from versions.errors import InputError

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\(B|\x0f")  # the last two are part of `tput sgr0`


def without_colours(text: str) -> str:
    """Removes the codes with which programs colour their output and move the cursor."""
    return _COLOUR.sub("", text)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file")
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


def decode(data: bytes, origin: Path, fallback: str | None = None) -> str:
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        if fallback:
            return data.decode(fallback, errors="replace")
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}: line {line} is not UTF-8", "save the file as UTF-8") from None


def read(path: Path, limit: int, fallback: str | None = None) -> str:
    return decode(read_bytes(path, limit), path, fallback)
