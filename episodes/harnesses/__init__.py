"""The table of harnesses. Each is a module here that says how to start it and how to read what it prints."""

from episodes.harnesses import (
    claude_code,
    codex,
    command,
    gemini_cli,
    mini_swe_agent,
    noop,
    opencode,
    reference,
)
from episodes.harnesses.interface import Harness, Published

PUBLISHED: dict[str, Published] = {
    "claude-code": claude_code,
    "codex": codex,
    "gemini-cli": gemini_cli,
    "opencode": opencode,
    "mini-swe-agent": mini_swe_agent,
}
_UNPUBLISHED: dict[str, Harness] = {"command": command, "reference": reference, "noop": noop}


def of(kind: str) -> Harness:
    return PUBLISHED.get(kind) or _UNPUBLISHED[kind]
