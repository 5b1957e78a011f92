"""Prints the commands' text, tables, JSON and errors, escaping any terminal control codes in them."""

import errno
import io
import os
import re
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import orjson

from versions.text import without_colours

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {
    **dict.fromkeys(("pass", "ok", "added", "held", "finished"), 32),
    **dict.fromkeys(("fail", "failed", "error", "removed", "crossed", "abandoned"), 31),
    **dict.fromkeys(("partial", "timeout", "warning", "changed", "stopped", "running", "queued"), 33),
}
_json_owed = False


def prepare(wants_json: bool) -> None:
    global _json_owed
    _json_owed = wants_json
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def harmless(text: object) -> str:
    plain = without_colours(str(text)).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], plain)


def out(text: object = "") -> None:
    print(harmless(text))


def note(text: object) -> None:
    """Prints a message for people watching. It goes to stderr, so stdout stays the command's result."""
    try:
        print(harmless(text), file=sys.stderr, flush=True)
    except OSError as error:
        if error.errno not in (errno.EIO, errno.EPIPE, errno.ENOSPC):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        if error.errno == errno.EPIPE:  # a connection with no terminal has closed, which sends no signal
            signal.raise_signal(signal.SIGHUP)


def drop_if_hung_up() -> None:
    """Sends stdout and stderr nowhere if they are a terminal that has hung up, so that printing can't fail."""
    for fd in (1, 2):
        try:
            os.write(fd, b"")
        except OSError as error:
            if error.errno == errno.EIO:
                os.dup2(os.open(os.devnull, os.O_WRONLY), fd)


def indented(text: str, margin: str = "    ") -> None:
    for line in harmless(text).rstrip("\n").split("\n"):
        print(margin + line)


def data(lines: Iterable[str]) -> None:
    """Prints a file's lines: exactly, as UTF-8, unless they go to a terminal."""
    if sys.stdout.isatty():
        sys.stdout.writelines(map(harmless, lines))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(line.encode() for line in lines)


def fail(message: str, fix: str | None, exit_code: int) -> int:
    note(f"error: {message}" + (f"\nfix: {fix}" if fix else ""))
    if _json_owed:
        emit({"error": harmless(message), "fix": fix and harmless(fix)})
    return exit_code


def emit(document: Any) -> None:
    """Prints JSON. An iterator, as the document or one of its values, is streamed as a list."""
    global _json_owed
    _json_owed = False
    sys.stdout.flush()
    sys.stdout.buffer.writelines(_pieces(document))
    sys.stdout.buffer.write(b"\n")


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, Iterator):
        yield b"["
        for number, item in enumerate(value):
            yield (b",\n" if number else b"\n") + orjson.dumps(item)
        yield b"\n]"
    elif isinstance(value, dict) and any(isinstance(inner, Iterator) for inner in value.values()):
        for number, (key, inner) in enumerate(value.items()):
            yield (b",\n" if number else b"{\n") + orjson.dumps(key) + b": "
            yield from _pieces(inner)
        yield b"\n}"
    else:
        yield orjson.dumps(value, option=orjson.OPT_INDENT_2, default=harmless)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> None:
    """Prints a table. Columns named in `numbers` are right-aligned. An empty header isn't printed."""
    cells = [[harmless("–" if cell is None else cell).replace("\n", "\\n") for cell in row] for row in rows]
    lines = [list(header), *cells] if header else cells
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    colour = is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")
    for line in lines:
        parts = []
        for index, cell in enumerate(line):
            padded = (
                cell.rjust(widths[index])
                if header and header[index] in numbers
                else cell.ljust(widths[index])
            )
            style = 1 if header and line is lines[0] else _STYLES.get(cell)
            parts.append(f"\x1b[{style}m{padded}\x1b[0m" if colour and style else padded)
        print("  ".join(parts).rstrip())


def command(words: str, store: Path | None) -> str:
    """Returns a `runner` command to suggest, with --store if one was given."""
    return f"runner {words}" + (f" --store {shlex.quote(str(store))}" if store else "")
