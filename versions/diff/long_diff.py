"""Computes a unified diff of texts too long for difflib, which is quadratic at worst.

Lines that each side has once are matched first, as in patience diff, and difflib only fills small gaps between
them. The result is always a true diff, if not always the shortest.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

_MAX_GAP = 40_000  # pairs of lines that difflib is given at once
_MAX_WORK = 2_000_000  # lines and pairs that are looked at in all


def unified(before: list[str], after: list[str]) -> Iterator[str]:
    for group in _Matcher(before, after).get_grouped_opcodes():
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
        for kind, i, i_end, j, j_end in group:
            if kind == "equal":
                yield from (f" {line}" for line in before[i:i_end])
            else:
                yield from (f"-{line}" for line in before[i:i_end])
                yield from (f"+{line}" for line in after[j:j_end])


def changed_ranges(before: list[str], after: list[str]) -> list[tuple[int, int]]:
    """Returns the ranges of `after` that differ from `before`. One is empty where something was removed."""
    return [(j, j_end) for kind, _, _, j, j_end in _Matcher(before, after).get_opcodes() if kind != "equal"]


def _span(start: int, end: int) -> str:
    return str(start + 1) if end - start == 1 else f"{start + 1 if end > start else start},{end - start}"


class _Matcher(SequenceMatcher[str]):
    def __init__(self, before: list[str], after: list[str]) -> None:
        super().__init__()
        self._before, self._after = before, after

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[list[int]] = []
        for i, j in sorted(_equal_lines(self._before, self._after)):
            if blocks and (i, j) == (blocks[-1][0] + blocks[-1][2], blocks[-1][1] + blocks[-1][2]):
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [*(Match(*block) for block in blocks), Match(len(self._before), len(self._after), 0)]


def _equal_lines(a: list[str], b: list[str]) -> Iterator[tuple[int, int]]:
    """Yields the positions of the lines that stay, in no order."""
    gaps, work = [(0, len(a), 0, len(b))], 0
    while gaps:
        i, i_end, j, j_end = gaps.pop()
        while i < i_end and j < j_end and a[i] == b[j]:
            yield i, j
            i, j = i + 1, j + 1
        while i < i_end and j < j_end and a[i_end - 1] == b[j_end - 1]:
            i_end, j_end = i_end - 1, j_end - 1
            yield i_end, j_end
        if not (pairs := (i_end - i) * (j_end - j)) or work > _MAX_WORK:
            continue
        old, new = a[i:i_end], b[j:j_end]
        if pairs <= _MAX_GAP:
            work += pairs
            for x, y, size in SequenceMatcher(None, old, new).get_matching_blocks():
                yield from ((i + x + n, j + y + n) for n in range(size))
            continue
        work += len(old) + len(new)
        if anchors := [(i + x, j + y) for x, y in _anchors(old, new)]:
            starts, ends = [(i, j), *anchors], [*anchors, (i_end, j_end)]
            gaps += [(x, x_end, y, y_end) for (x, y), (x_end, y_end) in zip(starts, ends, strict=True)]


def _anchors(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """Returns the longest series of lines that each side has once, and in the same order."""
    in_a, in_b = Counter(a), Counter(b)
    where = {line: j for j, line in enumerate(b) if in_a[line] == in_b[line] == 1}
    ends: list[int] = []  # where in `b` the best series of each length ends
    ranked = []
    for i, line in enumerate(a):
        if line in where:
            length = bisect_left(ends, where[line])
            ends[length : length + 1] = [where[line]]
            ranked.append((length, i, where[line]))
    series: list[tuple[int, int]] = []
    for length, i, j in reversed(ranked):
        if length == len(ends) - len(series) - 1:
            series.append((i, j))
    return series[::-1]
