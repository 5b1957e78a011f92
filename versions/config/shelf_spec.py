"""Defines and validates `[shelf]`: the Debian, pip and npm packages that an agent can install offline."""

import re

from pydantic import Field, field_validator

from versions.config.toml_tables import Table
from versions.model.manifest import Registry

MAX_ENTRIES = 1000
_DEBIAN = re.compile(r"[a-z0-9][a-z0-9+.-]+(:[a-z0-9]+)?(=[A-Za-z0-9.+:~-]+)?")
_NPM = re.compile(r"(@[\w~-][\w.~-]*/)?[A-Za-z0-9][\w.~-]*(@[\w^~<>=*][\w.+^~<>=*| -]*)?", re.ASCII)


class Shelf(Table):
    """Each entry names one package of a registry, as its installer's command line would."""

    debian: list[str] = Field([], max_length=MAX_ENTRIES)
    pip: list[str] = Field([], max_length=MAX_ENTRIES)
    npm: list[str] = Field([], max_length=MAX_ENTRIES)

    @field_validator("debian")
    @classmethod
    def _debian_names(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            if not _DEBIAN.fullmatch(entry):
                raise ValueError(f"{entry[:100]!r} should be a package's NAME or NAME=VERSION")
        return entries

    @field_validator("pip")
    @classmethod
    def _pip_requirements(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            if not is_from_an_index(entry):
                raise ValueError(
                    f"{entry[:100]!r} should be a requirement such as `requests` or `flask[async]==3.1.1`,"
                    " with no address or path"
                )
        return entries

    @field_validator("npm")
    @classmethod
    def _npm_names(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            if not _NPM.fullmatch(entry) or entry.endswith((".tgz", ".tar", ".tar.gz")):
                raise ValueError(f"{entry[:100]!r} should be a package's NAME, NAME@VERSION or NAME@RANGE")
        return entries

    def entries(self) -> dict[Registry, list[str]]:
        """Returns the lists that aren't empty, in an order that doesn't depend on how they were written."""
        lists: dict[Registry, list[str]] = {"debian": self.debian, "pip": self.pip, "npm": self.npm}
        return {registry: sorted(set(listed)) for registry, listed in lists.items() if listed}


def is_from_an_index(requirement: str) -> bool:
    """Whether pip would look for this in an index, and not at an address or in a file."""
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import, and seldom needed

    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        return False
    return not parsed.url and not parsed.name.endswith((".whl", ".zip", ".tar.gz", ".tgz"))
