"""Works out which files a tool call read and edited, from its arguments. Shell commands are estimated."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field

from episodes.transcript import code_mode
from episodes.transcript.events import Event

_READING_TOOLS = ("read", "read_file", "view")
_EDITING_TOOLS = ("write", "edit", "multiedit", "notebookedit", "write_file", "replace")
_READERS = ("cat", "head", "tail", "less", "nl", "bat")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)", re.DOTALL)


@dataclass
class FileAccess:
    read: set[str] = field(default_factory=set)
    edited: set[str] = field(default_factory=set)


def files_accessed(call: Event, workdir: str) -> FileAccess:
    """Returns the paths that a call read and edited, relative to the workspace. Others are left out."""
    found, text = FileAccess(), call.brief_arguments[:200_000]
    given = call.arguments if isinstance(call.arguments, dict) else {}
    named = {str(given[key]) for key in ("file_path", "filePath", "path", "notebook_path") if key in given}
    found.read |= named if call.name.lower() in _READING_TOOLS else set()
    found.edited |= named if call.name.lower() in _EDITING_TOOLS else set(_PATCHED.findall(text))
    for command in [text] if call.command else code_mode.commands(call):
        _scan_shell(command, found)

    def inside(paths: set[str]) -> set[str]:
        whole = (posixpath.normpath(posixpath.join(workdir, path.strip())) for path in paths)
        return {path.removeprefix(f"{workdir}/") for path in whole if path.startswith(f"{workdir}/")}

    return FileAccess(inside(found.read), inside(found.edited))


def _scan_shell(command: str, found: FileAccess) -> None:
    lexer = shlex.shlex(
        _HERE_DOCUMENT.sub(r"\2", command).replace("\n", " ; "), posix=True, punctuation_chars=True
    )
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        for token in (tokens := iter([*lexer, ";"])):
            if token in (">", ">>", "&>", "<", ">&"):
                if (target := next(tokens, "")).strip(";&|") and token in (">", ">>", "&>"):
                    found.edited.add(target)
            elif token and not token.strip(";&|()"):
                _scan_simple_command(words, found)
                words = []
            else:
                words.append(token)
    except ValueError:  # an unclosed quote
        return


def _scan_simple_command(words: list[str], found: FileAccess) -> None:
    program = "".join(words[:1])
    operands = [word for word in words[1:] if not word.startswith(("-", "+")) and not word.isdigit()]
    if program == "sed":
        in_place = any(word.startswith(("-i", "--in-place")) for word in words)
        (found.edited if in_place else found.read).update(operands[1:])
    elif program in _READERS:
        found.read.update(operands)
    elif program in ("tee", "touch", "cp", "mv"):
        found.edited.update(operands if program in ("tee", "touch") else operands[-1:])
