"""Enforces `allow_commands`: a shell script that lets through one allowed program with plain arguments.

It judges the command as JSON spells it, so that a hook's input needs no parser beyond grep.
"""

import re
import shlex
from pathlib import Path

from versions.files.objects import Json

PATH = "/run/runner/guard"
REFUSAL = "Coldbench refused this command"

_BARE = r"""[^;&|<>$`\\()'"]"""
# No newline, which could end a comment that hid the opening quote.
_SINGLE_QUOTED = r"""'([^'"\\]|\\["\\t])*'"""
_DOUBLE_QUOTED = r'\\"[^"$`\\]*\\"'
_SCRIPT = Path(__file__).parent / "injected/guard.sh"


def script(programs: list[str]) -> bytes:
    names = "|".join(re.sub(r"[.+]", r"[\g<0>]", program) for program in programs)
    allowed = f'"command": ?" *({names})( ({_BARE}|{_SINGLE_QUOTED}|{_DOUBLE_QUOTED})*)?( 2>&1)?"'
    refusal = f"{REFUSAL}: only {', '.join(programs)} may be run, with plain arguments and nothing chained."
    text = _SCRIPT.read_text().replace("@ALLOWED@", shlex.quote(allowed))
    return text.replace("@REFUSAL@", shlex.quote(refusal)).encode()


def hooks(event: str) -> Json:
    return {"hooks": {event: [{"matcher": ".*", "hooks": [{"type": "command", "command": PATH}]}]}}
