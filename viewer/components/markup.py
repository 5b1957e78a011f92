"""Template filters that format text, times and numbers, and syntax highlighting."""

import functools
import re
from typing import TYPE_CHECKING

import orjson
from markupsafe import Markup

from versions.text import without_codes

if TYPE_CHECKING:
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexer import Lexer

MAX_HIGHLIGHTED = 100_000  # characters
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str | None) -> str:
    """Removes terminal codes, and makes other control characters visible."""
    return _CONTROL.sub("\ufffd", re.sub(r"\r\n?", "\n", without_codes(text or "")))


def literal(text: str) -> str:
    """Makes control characters visible and removes nothing, for a diff, where a terminal code may be the change."""
    return _CONTROL.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def when(timestamp: str) -> str:
    return timestamp[:16].replace("T", " ") + " UTC"


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def highlighted(name: str, text: str) -> Markup:
    from pygments import highlight

    # A lexer can take very long on a large file or a long line.
    is_large = len(text) > MAX_HIGHLIGHTED or any(len(line) > 2000 for line in text.split("\n"))
    # Each file gets a new lexer, since some keep state from the last one.
    lexer = _lexer_class("plain.txt" if is_large else name)(stripnl=False)
    return Markup(highlight(plain(text), lexer, _formatter()))


@functools.lru_cache(256)
def _lexer_class(name: str) -> "type[Lexer]":
    from pygments import lexers

    return lexers.find_lexer_class_for_filename(name) or lexers.find_lexer_class_by_name("text")


@functools.cache
def _formatter() -> "HtmlFormatter[str]":
    from pygments.formatters.html import HtmlFormatter

    return HtmlFormatter(linenos="inline", cssclass="source", linespans="L")


def as_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
