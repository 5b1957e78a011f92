"""Expands an agent that lists several models or efforts into one named agent for each combination."""

import re
from typing import NamedTuple

from versions.config.values import checked_name

type Choices = str | list[str] | None


class Cell(NamedTuple):
    name: str
    model: str | None
    effort: str | None


def cells(name: str, model: Choices, effort: Choices) -> list[Cell]:
    """Returns the agents of one table. Every listed value goes into a name, so a list can grow safely."""
    return [
        Cell(checked_name(name + of_model + of_effort), one_model, one_effort)
        for one_model, of_model in _suffixes(model)
        for one_effort, of_effort in _suffixes(effort)
    ]


def _suffixes(choices: Choices) -> list[tuple[str | None, str]]:
    if isinstance(choices, list):
        return [(choice, "-" + re.sub(r"[^\w.+]+", "-", choice)) for choice in choices]
    return [(choices, "")]
