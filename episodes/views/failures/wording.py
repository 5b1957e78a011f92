"""Takes the names and numbers out of messages, so that those which say the same thing become equal."""

import re
from collections.abc import Iterable

BLANK = "…"
_MAX_CHARACTERS, _MAX_COMPARED = 160, 200
_VARYING = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`']*[`']|‘[^’]*’|“[^”]*”)"""  # what is quoted
    r"|\[[^\]]*\]|\{[^}]*\}|(?<!\w)\([^)]*\)"  # a value
    r"|\w+\([^)]*\)"  # a call
    r"|-?[\w/~.-]*(?:[0-9_/]|\w\.\w)[\w/.-]*",  # a number, a path, or a name that no sentence would have
    re.ASCII,
)
_BLANKS = re.compile(rf"{BLANK}(?:[\s,:]*{BLANK})+")


def masked(message: str) -> str:
    """Returns a message with a blank for each quotation, value, number, path and identifier."""
    blanked = _VARYING.sub(BLANK, " ".join(message[: 4 * _MAX_CHARACTERS].split()))
    return _BLANKS.sub(BLANK, blanked)[:_MAX_CHARACTERS]


def has_words(message: str) -> bool:
    return sum(map(str.isalpha, message)) >= 4


def templates(messages: Iterable[str]) -> dict[str, str]:
    """Maps each masked message to what it shares with those like it, as log parsers do.

    A name that looks like a word shows itself only by varying. So messages are alike if they have as many words,
    and at most a third of those differ.
    """
    found: dict[str, list[str]] = {}
    by_length: dict[int, list[list[str]]] = {}
    for message in sorted(set(messages)):
        words = message.split()
        known = by_length.setdefault(len(words), [])
        if shared := next((each for each in known[-_MAX_COMPARED:] if _are_alike(each, words)), None):
            shared[:] = [a if a == b else BLANK for a, b in zip(shared, words, strict=True)]
        else:
            known.append(shared := words)
        found[message] = shared
    return {message: _BLANKS.sub(BLANK, " ".join(words)) for message, words in found.items()}


def _are_alike(template: list[str], words: list[str]) -> bool:
    pairs = list(zip(template, words, strict=True))
    differing = sum(a != b and BLANK not in (a, b) for a, b in pairs)
    equal = sum(a == b != BLANK for a, b in pairs)
    return equal > 0 and equal >= 2 * differing
