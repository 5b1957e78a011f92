"""Expands the variables, quotes and escapes in a Dockerfile's words, as Docker does."""

import re
from collections.abc import Mapping

from versions.errors import InputError

_NAME = re.compile(r"\d+|\w+")
_BRACED = re.compile(r"\{(\w+)(?:\}|(:?)([-+?]))")
_MAX_DEPTH = 50
MAX_EXPANDED = 128 << 10  # characters; Linux passes no longer variable to a program


def words(text: str, variables: Mapping[str, str]) -> list[str]:
    """Splits at the blanks that are written outside quotes and braces."""
    reader, found = _Reader(text, variables), []
    while reader.skip_blanks():
        found.append(reader.until(" \t"))
    return found


def word(text: str, variables: Mapping[str, str]) -> str:
    return _Reader(text, variables).until("")


def plain(text: str, variables: Mapping[str, str]) -> str:
    """Expands a text in which quotes mean nothing, such as a here-document."""
    return _Reader(text, variables).unquoted("", "$")


class _Reader:
    def __init__(self, text: str, variables: Mapping[str, str]) -> None:
        self._text, self._variables = text, variables
        self._at = self._depth = self._expanded = 0

    def skip_blanks(self) -> bool:
        """Returns whether anything is left."""
        while self._next() in (" ", "\t"):
            self._take()
        return bool(self._next())

    def until(self, ends: str) -> str:
        parts = []
        while self._next() and self._next() not in ends:
            match character := self._take():
                case "\\":
                    parts.append(self._take())
                case "$":
                    parts.append(self._reference())
                case "'":
                    start = self._at
                    while self._next() not in ("'", ""):
                        self._take()
                    parts.append(self._text[start : self._at])
                    self._close("'")
                case '"':
                    parts.append(self.unquoted('"', '"$\\'))
                    self._close('"')
                case _:
                    parts.append(character)
        return "".join(parts)

    def unquoted(self, end: str, escapable: str) -> str:
        parts = []
        while self._next() not in (end, ""):
            character = self._take()
            if character == "\\" and self._next() in escapable:
                parts.append(self._take())
            else:
                parts.append(self._reference() if character == "$" else character)
        return "".join(parts)

    def _reference(self) -> str:
        """Reads what follows a $."""
        if bare := _NAME.match(self._text, self._at):
            self._at = bare.end()
            return self._value(bare[0])
        if self._next() != "{":
            return "$"
        if not (braced := _BRACED.match(self._text, self._at)) or self._depth == _MAX_DEPTH:
            written = "".join(self._text[self._at : self._at + 40].partition("}")[:2])
            raise InputError(f"the Dockerfile's `${written}` can't be expanded")
        self._at = braced.end()
        name, colon, sign = braced.groups()
        value = self._value(name)
        if not sign:
            return value
        self._depth += 1
        other = self.until("}")
        self._depth -= 1
        self._close("}")
        is_set = bool(value) if colon else name in self._variables
        if sign == "+":
            return other if is_set else ""
        if sign == "?" and not is_set:
            raise InputError(f"the Dockerfile needs a value for {name}")
        return value if is_set else other

    def _value(self, name: str) -> str:
        value = self._variables.get(name, "")
        self._expanded += len(value)
        if self._expanded > MAX_EXPANDED:
            raise InputError(f"the Dockerfile's `{self._text[:80]}` expands to over {MAX_EXPANDED >> 10} KiB")
        return value

    def _close(self, mark: str) -> None:
        if self._take() != mark:
            raise InputError(
                f"the Dockerfile's `{self._text[:80]}` can't be read, as it lacks a closing {mark}"
            )

    def _next(self) -> str:
        return self._text[self._at : self._at + 1]

    def _take(self) -> str:
        character = self._next()
        self._at += len(character)
        return character
