"""The registry of agent harnesses. Each is a module here that says how to start it and read its output."""

from collections.abc import Callable

from episodes.harnesses import (
    claude_code,
    codex,
    command,
    gemini_cli,
    mini_swe_agent,
    noop,
    opencode,
    options,
    reference,
)
from episodes.harnesses.interface import Harness, Launch, LaunchContext, Published

PUBLISHED: dict[str, Published] = {
    "claude-code": claude_code,
    "codex": codex,
    "gemini-cli": gemini_cli,
    "opencode": opencode,
    "mini-swe-agent": mini_swe_agent,
}
# These report a failed call only in the text around its output. Each function takes the tool's name, its
# result, and every `output` that the harness printed.
FAILURE_DETECTORS: dict[str, Callable[[str, str, set[str]], bool]] = {
    "codex": codex.says_failed,
    "gemini-cli": gemini_cli.says_failed,
    "mini-swe-agent": mini_swe_agent.says_failed,
}
_UNPUBLISHED: dict[str, Harness] = {"command": command, "reference": reference, "noop": noop}


def by_kind(kind: str) -> Harness:
    return PUBLISHED.get(kind) or _UNPUBLISHED[kind]


def launch(setting: LaunchContext) -> Launch:
    """Returns how to start an attempt's harness, with the options of its agent and condition."""
    return options.added(setting, by_kind(setting.assignment["harness"]["kind"]).launch(setting))
