"""Replaces a secret with asterisks, even where terminal codes or JSON escapes split it up.
The length is kept, so that sizes in trees and the offsets of output times stay true."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from versions.text import CODES, without_codes

# A match becomes one character or none.
type _Decoding = tuple[re.Pattern[str], Callable[[re.Match[str]], str]]

_LINE_END = re.compile(r"\r\n?")
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u[0-9a-fA-F]{4})')
_TERMINAL_DECODINGS: list[_Decoding] = [
    *((code, lambda _: "") for code in CODES),
    (_LINE_END, lambda _: "\n"),
]
_UNESCAPING: _Decoding = (_ESCAPE, lambda found: json.loads(f'"{found[0]}"'))
# A harness prints JSON that holds a tool's arguments as JSON, which may hold a JSON file.
_DECODINGS = _TERMINAL_DECODINGS + [_UNESCAPING, *_TERMINAL_DECODINGS] * 3


class Mask:
    def __init__(self, secret: str) -> None:
        forms = {secret, _LINE_END.sub("\n", without_codes(secret))}
        self._forms = [form for form in forms if form.strip("*") and len(form) >= min(len(secret), 6)]
        self._overlap = (64 << 10) + 128 * len(secret)  # room for codes around every character

    def finds(self, text: str) -> bool:
        return self._depth(text) is not None

    def text(self, text: str) -> str:
        while (depth := self._depth(text)) is not None:
            text = self._masked(text, _DECODINGS[:depth])
        return text

    def data(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields the same bytes, masked. The secret may straddle chunks."""
        held = b""
        for chunk in chunks:
            held = self.data(held + chunk)
            yield held[: -self._overlap]
            held = held[-self._overlap :]
        yield held

    def finds_in(self, chunks: Iterable[bytes]) -> bool:
        held = b""
        for chunk in chunks:
            held = held[-self._overlap :] + chunk
            if self.finds(held.decode(errors="surrogateescape")):
                return True
        return False

    def _depth(self, text: str) -> int | None:
        """Returns how many decoding steps it takes for the secret to appear, or None if it never does."""
        if any(form in text for form in self._forms):
            return 0
        for depth, (pattern, read) in enumerate(_DECODINGS, 1):
            text, changes = pattern.subn(read, text)
            if changes and any(form in text for form in self._forms):
                return depth
            if not changes and pattern is _ESCAPE:
                break
        return None

    def _masked(self, text: str, steps: list[_Decoding]) -> str:
        """Masks the characters that these steps decode into the secret. Codes between them stay."""
        shown, starts, ends = text, list(range(len(text))), list(range(1, len(text) + 1))
        for step in steps:
            shown, starts, ends = _traced(step, shown, starts, ends)
        characters = list(text)
        for form in self._forms:
            at = shown.find(form)
            while at >= 0:
                for position in range(at, at + len(form)):
                    for source in range(starts[position], ends[position]):
                        characters[source] = "*" * _width(text[source])
                at = shown.find(form, at + len(form))
        return "".join(characters)


def _traced(
    step: _Decoding, text: str, starts: list[int], ends: list[int]
) -> tuple[str, list[int], list[int]]:
    """Applies one decoding step, keeping each character's span in the original text."""
    pattern, read = step
    pieces, new_starts, new_ends, done = list[str](), list[int](), list[int](), 0
    for found in pattern.finditer(text):
        pieces += [text[done : found.start()], character := read(found)]
        new_starts += starts[done : found.start()]
        new_ends += ends[done : found.start()]
        if character:
            new_starts.append(starts[found.start()])
            new_ends.append(ends[found.end() - 1])
        done = found.end()
    return "".join(pieces) + text[done:], new_starts + starts[done:], new_ends + ends[done:]


def _width(character: str) -> int:
    return len(character.encode(errors="replace"))
