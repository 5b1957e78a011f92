"""Reads UTF-8 files within a size limit, and strips terminal codes from what programs print."""

import json
import re
from io import BufferedIOBase, BytesIO
from pathlib import Path

from versions.errors import InputError

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\(B|\x0f")  # the last two are part of `tput sgr0`
# Window titles, links and the like.
_OTHER_CODES = re.compile(r"\x1b(\][^\x07\x1b\n]{0,2000}(\x07|\x1b\\)|[ -/]*[0-~])?")
CODES = (_COLOUR, _OTHER_CODES)  # what `without_codes` removes, in its order
_JSON_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')


def without_colours(text: str) -> str:
    """Removes the codes with which programs colour their output and move the cursor."""
    return _COLOUR.sub("", text)


def without_codes(text: str) -> str:
    """Removes every terminal code, as a page does before it shows a text."""
    return _OTHER_CODES.sub("", without_colours(text))


def quoted_output(text: str) -> str:
    """Returns what another program printed, for an error. A traceback's heading would read as Coldbench's crash."""
    return without_codes(text).replace("Traceback (most recent call last):\n", "").strip()


def searchable(text: str) -> str:
    """Returns text to search in: without terminal codes, then again with any JSON escapes decoded."""
    shown = without_codes(text)
    unescaped = without_codes(_JSON_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), shown))
    return shown if unescaped == shown else f"{shown}\n{unescaped.encode(errors='replace').decode()}"


def read_up_to(file: BufferedIOBase, size: int) -> bytes:
    """Like `file.read(size)`, which would take all that memory however short the file is."""
    data = BytesIO()
    while data.write(file.read(min(size - data.tell(), 1 << 20))):
        pass
    return data.getvalue()


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file")
        with open(path, "rb") as file:
            data = read_up_to(file, limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


def decode(data: bytes, origin: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}: line {line} is not UTF-8", "save the file as UTF-8") from None


def read(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), path)
