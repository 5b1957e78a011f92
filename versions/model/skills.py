"""Reads a SKILL.md: the name and description in its front matter, and the instructions below that."""

import re
from typing import NamedTuple

FILE = b"SKILL.md"
MAX_BYTES = 1 << 20
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(?:[|>][-+]?)?(.*(?:\n[ \t].*|\n(?=\s))*)", re.MULTILINE)


class Skill(NamedTuple):
    folder: str  # Coldbench's name for it
    name: str  # the one in its front matter, by which some harnesses go
    description: str
    body: str
    is_for_the_model: bool  # and not only for a person to invoke
    is_conditional: bool  # Claude Code offers it only once certain files are touched

    @property
    def summary(self) -> str:
        """What a harness may list it with. Without a description, that is its first line."""
        return self.description or self.body.strip().partition("\n")[0]


def parse(folder: str, text: str) -> Skill:
    """Reads the fields as plain text, since harnesses accept front matter that isn't valid YAML."""
    found = _FRONT_MATTER.match(text)
    fields = {
        key: " ".join(value.split()).strip("\"'") for key, value in _FIELD.findall(found[1] if found else "")
    }
    return Skill(
        folder,
        fields.get("name") or folder,
        fields.get("description", ""),
        text[found.end() :] if found else text,
        fields.get("disable-model-invocation") != "true",
        "paths" in fields,
    )
