"""Replaces a secret with asterisks, even where terminal codes, JSON escapes or a stream's events split it up.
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
_UNWRAPPING: _Decoding = (re.compile(r"\n"), lambda _: "")  # a stream may be printed a piece to a line
# A field with a text, as JSON or Python prints it, and as JSON does that was escaped once or twice.
_FIELDS = [
    re.compile(rb"\b(\w{1,40})(?:%s: ?|=)%s(.*?)(?<!\\)%s" % (quote, quote, quote))
    for quote in (b'"', b"'", rb'\\"', rb'\\\\\\"')
]
_LINE_OF_A_KEY = re.compile(r"[\w+/=-]{40,}")


class Mask:
    def __init__(self, secret: str) -> None:
        plain = _LINE_END.sub("\n", without_codes(secret))
        # A key of several lines may have been printed with indentation or line numbers.
        lines = filter(_LINE_OF_A_KEY.fullmatch, map(str.strip, plain.split("\n")))
        forms = {secret, plain, *lines}
        self._forms = [form for form in forms if form.strip("*") and len(form) >= min(len(secret), 6)]
        self._overlap = (64 << 10) + 512 * min(len(secret), 8000)  # room for an event around every character

    def finds(self, text: str) -> bool:
        if self._steps(text) is not None:
            return True
        streams = _streams(data := text.encode(errors="replace"))
        return any(self._steps(_joined(data, spans)) is not None for spans in streams)

    def text(self, text: str) -> str:
        return self.data(_encoded(text)).decode(errors="surrogateescape") if self.finds(text) else text

    def data(self, data: bytes) -> bytes:
        masked = bytearray(self._unbroken(data.decode(errors="surrogateescape")))
        for spans in _streams(bytes(masked)):
            joined, done = self._unbroken(_joined(masked, spans)), 0
            for start, end in spans:
                masked[start:end] = joined[done : done + end - start]
                done += end - start
        return bytes(masked)

    def _unbroken(self, text: str) -> bytes:
        while (steps := self._steps(text)) is not None:
            text = self._masked(text, steps)
        return _encoded(text)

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

    def _steps(self, text: str) -> list[_Decoding] | None:
        """Returns the decoding steps that it takes for the secret to appear, or None if it never does."""
        steps: list[_Decoding] = []
        for step in _DECODINGS:
            if self._is_in(text):
                return steps
            text, changes = step[0].subn(step[1], text)
            if changes:
                steps.append(step)
            elif step is _UNESCAPING:
                break
        if self._is_in(text):
            return steps
        return [*steps, _UNWRAPPING] if self._is_in(text.replace("\n", "")) else None

    def _is_in(self, text: str) -> bool:
        return any(form in text for form in self._forms)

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


def _streams(data: bytes) -> list[list[tuple[int, int]]]:
    """Returns the places of the texts that come under one key, for each key that comes more than once."""
    spans: dict[tuple[int, bytes], list[tuple[int, int]]] = {}
    for number, field in enumerate(_FIELDS):
        for found in field.finditer(data):
            spans.setdefault((number, found[1]), []).append(found.span(2))
    return [places for places in spans.values() if len(places) > 1]


def _joined(data: bytes | bytearray, spans: list[tuple[int, int]]) -> str:
    return b"".join(data[start:end] for start, end in spans).decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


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
