"""Makes the unified diff of two texts, in which a change to the end of a line shows like any other."""

from collections.abc import Iterator

from versions.diff import long_diff

_ENDINGS = {"\r\n": "CRLF", "\n": "LF", "\r": "CR"}


def unified(before: str, after: str) -> Iterator[str]:
    """Yields the diff's lines. Those that start with a backslash are notes, as in git.

    A file converted as a whole gets one note, so that its other edits aren't lost among all of its lines.
    """
    old, new = _ending(before), _ending(after)
    if None in (old, new):  # each carriage return is then part of its line
        old = new = "\n"
    elif old and new and old != new:
        yield f"\\ Line endings changed from {_ENDINGS[old]} to {_ENDINGS[new]}"
    for line in long_diff.unified(_lines(before, old or "\n"), _lines(after, new or "\n")):
        yield line.removesuffix("\n").replace("\r", "␍")
        if line.endswith("\n"):
            yield "\\ No newline at end of file"


def _ending(text: str) -> str | None:
    """Returns the line ending that a text uses throughout: "" if it has none, and None if it mixes them."""
    both = text.count("\r\n")
    used = [end for end in _ENDINGS if (both if end == "\r\n" else text.count(end) - both)]
    return None if len(used) > 1 else "".join(used)


def _lines(text: str, ending: str) -> list[str]:
    """Splits a text. An unended last line is marked with a line feed, which no other line can hold."""
    *lines, rest = text.split(ending)
    return [*lines, f"{rest}\n"] if rest else lines
