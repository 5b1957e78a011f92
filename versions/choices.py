"""Builds "did you mean ...?" hints for a name that is not among the valid choices."""

from collections.abc import Iterable

from versions.errors import InputError


def closest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice of which a word is most likely a misspelling, if there is one."""
    import difflib

    return next(iter(difflib.get_close_matches(word, choices, n=1)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    if close := closest(word, known):
        return f"did you mean `{close}`?"
    if not known:
        return "there is none"
    return f"choose from {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}"


def picked(noun: str, chosen: list[str], known: list[str]) -> list[str]:
    """Returns the chosen names, each once, or refuses the first that is unknown."""
    for name in chosen:
        if name not in known:
            raise InputError(f"there is no {noun} `{name}`; {suggest(name, known)}")
    return list(dict.fromkeys(chosen))
