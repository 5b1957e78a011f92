"""Tells a program that was compiled or generated in the usual way from one that only takes its name."""

import re

_ELF = b"\x7fELF"
_WORD = re.compile(rb"[A-Za-z_]{6,}")
_BLOCK = 1024
_SHARED_WORDS, _SHARED_BLOCKS = 0.5, 0.8
_LAUNCHER = re.compile(
    r"#!(?P<python>/\S+)(?: -\w+)?\n(?:# -\*- coding: utf-8 -\*-\n|import (?:re|sys)\n|\n)*"
    r"from (?P<module>[\w.]+) import (?P<name>\w+)\n+if __name__ == .__main__.:\n"
    r"(?P<tidying>(?: .*\n)*) +sys\.exit\((?P<call>(?P=name)[\w.]*)\(\)\)\n*"
)
_TIDYING = {"if", "elif", "sys", "argv", "re", "sub", "r", "script", "pyw", "exe", "endswith", "removesuffix"}


def is_another_build(new: bytes, old: bytes) -> bool:
    """Says whether a binary has most of an older one's symbols and messages."""
    if not (new.startswith(_ELF) and old.startswith(_ELF)):
        return False
    words = set(_WORD.findall(old))
    return len(words.intersection(_WORD.findall(new))) > len(words) * _SHARED_WORDS


def is_patched_copy(new: bytes, old: bytes) -> bool:
    starts = range(0, len(old), _BLOCK)
    return sum(new[at : at + _BLOCK] == old[at : at + _BLOCK] for at in starts) > len(starts) * _SHARED_BLOCKS


def is_python(binary: bytes) -> bool:
    return binary.startswith(_ELF) and bool(re.search(rb"Py_(Bytes)?Main\0", binary))


def launched_by(script: str) -> tuple[str, str] | None:
    """Returns the interpreter and the entry point, if a script is as pip and uv write them for a package."""
    match = _LAUNCHER.fullmatch(script)
    if not match or not set(re.findall(r"[^\W\d]+", match["tidying"])) <= _TIDYING:
        return None
    return match["python"][1:], f"{match['module']}:{match['call']}"
