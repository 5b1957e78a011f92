"""Words the error for a name that is not among the choices."""

from collections.abc import Iterable

from versions.errors import InputError


def suggest(word: str, choices: Iterable[str]) -> str:
    import difflib

    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean `{close[0]}`?"
    if not known:
        return "there is none"
    return f"choose from {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}"


def picked(noun: str, chosen: list[str], known: list[str]) -> list[str]:
    """Returns the chosen names, each once, or refuses the first that is unknown."""
    for name in chosen:
        if name not in known:
            raise InputError(f"there is no {noun} `{name}`; {suggest(name, known)}")
    return list(dict.fromkeys(chosen))
