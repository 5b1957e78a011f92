"""Tells which models take a thinking budget in tokens instead of a reasoning effort level."""

import re

# Newer models take a level, so this list is complete. The trial checks what is sent either way.
_BUDGETED = re.compile(r"gemini-2\.|claude-3|claude-[a-z]+-4([-.][015])?($|[-@]\d{8}|-latest)")


def is_budgeted(model: str) -> bool:
    return bool(_BUDGETED.search(model))
