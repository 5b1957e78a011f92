"""Shows a step's text with what a search found in it marked."""

import json
import re
from bisect import bisect_right
from itertools import accumulate

from markupsafe import Markup, escape

from viewer.components.markup import plain

_LEAD = 200  # characters before a match, when an excerpt has to begin near it


def marked(text: str, query: str, limit: int | None = None) -> Markup:
    """Returns up to `limit` characters of a text as HTML: its beginning, or the part with its first match."""
    if not query:
        return escape(plain(text[:limit]))
    text = plain(text)
    matches = _matches(text, query)
    start = max(matches[0][0] - _LEAD, 0) if limit and matches and matches[0][1] > limit else 0
    stop = start + (limit or len(text))
    parts = [Markup("… " if start else "")]
    for begin, end in matches:
        if start <= begin < stop:
            parts.append(Markup("{}<mark>{}</mark>").format(text[start:begin], text[begin : min(end, stop)]))
            start = end
    return Markup().join([*parts, text[start:stop]])


def _matches(text: str, query: str) -> list[tuple[int, int]]:
    """Returns the ranges that hold the query as the search reads it: in any case, and also as JSON escapes it."""
    spellings = {query, json.dumps(query)[1:-1], json.dumps(query, ensure_ascii=False)[1:-1]}
    pattern = "|".join(re.escape(each.casefold()) for each in sorted(spellings, key=len, reverse=True))
    folded = text.casefold()
    found = [match.span() for match in re.finditer(pattern, folded)]
    if len(folded) == len(text):
        return found
    ends = list(accumulate(len(character.casefold()) for character in text))  # ß folds to two letters
    return [(bisect_right(ends, begin), bisect_right(ends, end - 1) + 1) for begin, end in found]
