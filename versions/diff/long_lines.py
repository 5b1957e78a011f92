"""Shortens the long lines of a unified diff to the parts in which they changed."""

import re
from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

from versions.diff import long_diff

_CONTEXT = 80  # characters on each side of a change
_NEIGHBOURS = 10  # lines on each side of its own place, among which a line's counterpart is looked for
_MAX_COMPARED = 200_000  # characters that are compared word by word
_WORD = re.compile(r"\w{1,40}\W{0,40}|\W{1,40}")


class Part(NamedTuple):
    kind: Literal["text", "changed", "gap"]
    text: str = ""
    left_out: int = 0  # characters, of a gap


def shortened(lines: list[str], start: int, count: int, longest: int) -> list[list[Part]]:
    """Returns `count` of a diff's lines from `start`, each in parts that show about `longest` characters at most."""
    shown = range(start, min(start + count, len(lines)))
    long = {n for n in shown if len(lines[n]) > longest}
    others = dict(_counterparts(lines, long)) if long else {}
    return [
        list(_parts(lines[n], others.get(n), longest)) if n in long else [Part("text", lines[n])]
        for n in shown
    ]


def _counterparts(lines: list[str], wanted: set[int]) -> Iterator[tuple[int, str]]:
    """Yields each wanted line's position with the line that it most likely replaced, or was replaced by."""
    edits = (n for n, line in enumerate(lines) if not line.startswith("\\"))
    for _, group in groupby(edits, key=lambda n: lines[n][0] in "+-"):
        block = list(group)
        removed, added = ([n for n in block if lines[n][0] == sign] for sign in "-+")
        for own, opposite in ((removed, added), (added, removed)):
            for place, n in enumerate(own):
                if n in wanted and opposite:
                    middle = min(place, len(opposite))
                    near = (lines[m] for m in opposite[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS])
                    yield n, max((sum(_same_ends(lines[n][1:], line[1:])), line) for line in near)[1]


def _same_ends(a: str, b: str) -> tuple[int, int]:
    """Returns how many characters two texts share at their start, and how many more at their end."""
    head = _same_start(a, b)
    return head, _same_start(a[head:][::-1], b[head:][::-1])


def _same_start(a: str, b: str) -> int:
    low, high = 0, min(len(a), len(b))
    while low < high:  # by halves, as a line can have millions of characters
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def _changes(text: str, other: str) -> list[tuple[int, int]]:
    """Returns the ranges in which a text differs from another."""
    head, tail = _same_ends(text, other)
    own, theirs = text[head : len(text) - tail], other[head : len(other) - tail]
    if max(len(own), len(theirs)) > _MAX_COMPARED:
        return [(head, head + len(own))]
    words = _WORD.findall(own)
    offsets = list(accumulate(map(len, words), initial=head))
    return [(offsets[i], offsets[j]) for i, j in long_diff.changed_ranges(_WORD.findall(theirs), words)]


def _parts(line: str, other: str | None, longest: int) -> Iterator[Part]:
    text = line[1:]
    if not (changes := _changes(text, other[1:]) if other else []):
        yield from (Part("text", line[:longest]), Part("gap", left_out=len(line) - longest))
        return
    yield Part("text", line[0])
    done = 0
    for start, end in changes:
        if longest <= 0:
            break
        yield from _unchanged(text[done:start])
        longest -= min(start - done, 2 * _CONTEXT)
        done = min(end, start + max(longest, _CONTEXT))
        yield Part("changed", text[start:done])
        longest -= done - start
    yield Part("text", text[done : done + _CONTEXT])
    if text[done + _CONTEXT :]:
        yield Part("gap", left_out=len(text) - done - _CONTEXT)


def _unchanged(text: str) -> list[Part]:
    if len(text) <= 2 * _CONTEXT:
        return [Part("text", text)]
    gap = Part("gap", left_out=len(text) - 2 * _CONTEXT)
    return [Part("text", text[:_CONTEXT]), gap, Part("text", text[-_CONTEXT:])]
