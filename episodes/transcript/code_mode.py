"""Reads the scripts of Codex's code mode, in which one call can use many tools. Nothing is run."""

import re

from episodes.transcript.events import Event

TOOL, SHELL = (
    "exec",
    "exec_command",
)  # the one that takes a script, and the one that a script runs commands by
_STRING = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `(?:[^`\\]|\\.)*` """
# Comments and other strings are matched so that they are passed over.
_TOKEN = re.compile(
    rf"""\btools (?: \.(?P<tool>\w+) | \[["'](?P<quoted>[\w.-]+)["']\] ) \s*\(
    | (?: \bcmd | "cmd" | 'cmd' ) \s*:\s* (?P<command>{_STRING})
    | //[^\n]* | /\*.*?\*/ | {_STRING}""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t"}
_MAX_SCRIPT = 200_000


def _script(call: Event) -> str:
    return call.arguments[:_MAX_SCRIPT] if call.name == TOOL and isinstance(call.arguments, str) else ""


def tools(call: Event) -> list[str]:
    """Returns the tools that a call's script names in a call of its own."""
    return [name for found in _TOKEN.finditer(_script(call)) if (name := found["tool"] or found["quoted"])]


def commands(call: Event) -> list[str]:
    """Returns the shell commands that are written out in a call's script."""
    literals = (found["command"] for found in _TOKEN.finditer(_script(call)) if found["command"])
    return [
        re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), each[1:-1]) for each in literals
    ]
