"""Parses the text of a Dockerfile into instructions, with their options and here-documents."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from versions.errors import InputError

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_OPENER = re.compile(rf"""(?<!\S)\d*<<(-?)\s*(["']?)([A-Za-z_][\w.-]*)\2|{_QUOTED}""")


class HereDocument(NamedTuple):
    name: str
    text: str
    expands: bool  # its name is not quoted


@dataclass(frozen=True)
class Instruction:
    name: str
    options: list[tuple[str, str]]
    rest: str
    documents: list[HereDocument]

    def as_list(self) -> list[str] | None:
        """Returns the arguments of the JSON (exec) form, or None for the shell form, such as `[ -f x ]`."""
        try:
            words = json.loads(self.rest)
        except (ValueError, RecursionError):
            return None
        return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None

    def without_documents(self) -> str:
        return _OPENER.sub(lambda match: "" if match[3] else match[0], self.rest).strip()

    def __str__(self) -> str:
        return f"{self.name} {self.rest}"[:80]


def parse(text: str) -> list[Instruction]:
    if re.match(r"(#.*\n)*?#\s*escape\s*=\s*`", text):
        raise InputError("the Dockerfile changes its escape character")
    found, lines = [], iter(text.split("\n"))
    while line := _joined(lines):
        name, *others = line.split(None, 1)
        name, rest, options = name.upper(), "".join(others).strip(), []
        while option := re.match(r"--([\w-]+)(?:=(\S*))?\s+", rest):
            options.append((option[1], option[2] or ""))
            rest = rest[option.end() :]
        openers = _OPENER.finditer(rest) if name in ("RUN", "COPY", "ADD") else ()
        documents = [_document(opener, lines) for opener in openers if opener[3]]
        found.append(Instruction(name, options, rest, documents))
    return found


def _joined(lines: Iterator[str]) -> str:
    """Returns the next instruction's line with its continuations, or nothing at the end."""
    parts: list[str] = []
    for line in lines:
        if line.strip() and not line.lstrip().startswith("#"):
            if not line.rstrip().endswith("\\"):
                return "".join([*parts, line])
            parts.append(line.rstrip()[:-1])
    return "".join(parts).strip()


def _document(opener: re.Match[str], lines: Iterator[str]) -> HereDocument:
    body: list[str] = []
    for written in lines:
        line = written.lstrip("\t") if opener[1] else written
        if line == opener[3]:
            return HereDocument(opener[3], "".join(body), not opener[2])
        body.append(f"{line}\n")
    raise InputError(f"the Dockerfile's here-document {opener[3]} has no end")
