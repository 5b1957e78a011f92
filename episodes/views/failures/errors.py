"""Finds errors in what a program printed, by their shape: a traceback, a stack, a panic or a diagnostic.

The text is anyone's, so this only sorts failures for a reader. It decides no verdict and no blame.
"""

import re
import textwrap
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from versions.text import without_codes

ASSERTION, DIAGNOSTIC, PANIC = "AssertionError", "error", "panic"
_MAX_LINE, _MAX_FRAMES, _CONTEXT = 400, 50, 8


class Frame(NamedTuple):
    file: str
    line: int


class Error(NamedTuple):
    kind: str  # the exception's class, Node's or a compiler's code, or one of the three names above
    message: str  # its first line
    frames: tuple[Frame, ...]  # the innermost first
    excerpt: str


_CLASS = r"(?:[\w$<>]+(?:\.|::))*(?P<kind>[A-Za-z_]\w*)"
_RAISED = re.compile(rf"{_CLASS}(?: \[\w+\])?(?:: ?(?P<message>.*))?")
_NAMED = re.compile(
    r"(?:^|[\s'\"])(?:[\w$]+\.)*(?P<kind>(?:[A-Z]\w*)?(?:Error|Exception))(?: \[\w+\])?(?:: ?(?P<message>.*)|'?$)"
)
_PYTHON_FRAME = re.compile(r'(?P<before>(?:\w+: .*?)? *)File "(?P<file>[^"]+)", line (?P<line>\d+)')
_PYTEST_FRAME = re.compile(r"(?P<file>[^\s:]+):(?P<line>\d+):(?: in \S+| (?P<kind>\w+)| ?)")
_PYTEST_MARK = re.compile(r"E(?: {3}|$)")
_PYTEST_HEADING = re.compile(r"_{3,} .* _{3,}")
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_STACK_FRAME = re.compile(
    r"\s*(?:at|❯) (?:.*[ (])?(?:file://)?(?P<file>[^\s()]+?):(?P<line>\d+)(?::\d+)?\)?( \{)?"
)
_PLACE = re.compile(r"\s*(?:--> |file://)?(?P<file>[^\s:]+\.\w+):(?P<line>\d+)(?::\d+| \+0x\w+)?")
_PANIC = re.compile(r"panic: (?P<message>.*)|thread .* panicked at (?P<file>[^\s:]+):(?P<line>\d+):\d+:")
_DIAGNOSTIC = re.compile(
    r"(?P<file>[^\s:(]+\.\w+)[:(](?P<line>\d+)(?:[:,]\d+\)?:(?: (?:fatal )?error:?)?|: error:)"
    r" (?!warning|note)(?:(?P<code>[A-Z]+\d+):? )?(?P<message>.+)"
)
_RUST_DIAGNOSTIC = re.compile(r"error(?:\[(?P<code>\w+)\])?: (?P<message>.+)")
_GO_FAILURE = re.compile(r"\s*(?P<file>\S+_test\.go):(?P<line>\d+): (?P<message>.*)")
# How assertion libraries write a failure that has no class of its own.
_ASSERTS = re.compile(r"\s*(?:assert(?:ion)?\b|expect\()")
_COMPARISON = re.compile(r"\s*operator: |@@ -\d+.* @@|\d+(,\d+)?[acd]\d+(,\d+)?$")  # in TAP, or from diff
# Node tells its plain errors apart by a code. A failed `require` has its own stack, even where the code is left out.
_NODE_CODE = re.compile(
    r"Error \[(?P<named>\w+)\]|^\s*code: '(?P<listed>(?!ERR_TEST_)[A-Z_]+)'|^\s*Require stack:", re.M
)
_SUBCLASSES = {"IndentationError": "SyntaxError", "TabError": "SyntaxError", "Failed": ASSERTION}


def find(text: str) -> list[Error]:
    """Returns the errors in a text, in order. The most exact shape that occurs in it is the only one read."""
    # TAP passes on what a program printed as comments.
    lines = [line[:_MAX_LINE].rstrip().removeprefix("# ") for line in without_codes(text).split("\n")]
    for shape in (_pytest, _python, _panics, _named, _diagnostics, _unnamed_assertions):
        if found := list(shape(lines)):
            return found
    return []


def _error(kind: str, message: str | None, frames: list[Frame], lines: list[str]) -> Error:
    message = (message or "").strip()
    if "assertion" in kind.lower() or (kind in ("Error", PANIC) and _ASSERTS.match(message)):
        kind = ASSERTION
    excerpt = textwrap.dedent("\n".join(line for line in lines[: 2 * _CONTEXT] if line.strip()))
    return Error(_SUBCLASSES.get(kind, kind), message, tuple(frames[:_MAX_FRAMES]), excerpt)


def _frame(found: re.Match[str]) -> Frame:
    return Frame(found["file"], int(found["line"]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_handled(lines: list[str], after: int) -> bool:
    """Says whether Python goes on to print the exception that took this one's place."""
    return any(map(_CHAINED.match, lines[after : after + 5]))


def _pytest(lines: list[str]) -> Iterator[Error]:
    """Reads each block of lines that pytest marks with E, with the frames before it and the one after."""
    frames, at = list[Frame](), 0
    while at < len(lines):
        if not _PYTEST_MARK.match(lines[at]):
            if frame := _PYTEST_FRAME.fullmatch(lines[at]):
                frames.append(_frame(frame))
            elif _PYTEST_HEADING.fullmatch(lines[at]):
                frames = []
            at += 1
            continue
        start = at
        while at < len(lines) and _PYTEST_MARK.match(lines[at]):
            at += 1
        block = textwrap.dedent("\n".join(line[1:] for line in lines[start:at])).split("\n")
        closings = (_PYTEST_FRAME.fullmatch(line) for line in lines[at : at + 2])
        closing = next((each for each in closings if each and each["kind"]), None)
        inner = [*frames, *([_frame(closing)] if closing else [])][::-1]
        frames, raised = [], _RAISED.fullmatch(block[0])
        if _is_handled(lines, at) or not any(block):
            continue
        if quoted := list(_python(block)):  # a syntax error, or the traceback of a program that the test ran
            yield quoted[-1]
        elif raised:
            yield _error(raised["kind"], raised["message"], inner, block)
        else:
            yield _error(closing["kind"] if closing else ASSERTION, block[0], inner, block)


def _python(lines: list[str]) -> Iterator[Error]:
    """Reads tracebacks. The exception is on the first line that is less indented than the frames."""
    frames, depth, start = list[Frame](), 0, 0
    for at, line in enumerate(lines):
        if frame := _PYTHON_FRAME.match(line):
            frames.append(_frame(frame))
            # Where another error's message quotes the frame, only the source line below shows the indent.
            indented = "".join(lines[at + 1 : at + 2]) if frame["before"].strip() else line
            depth, start = _indent(indented), at
        elif frames and line and _indent(line) < max(depth, 1):
            if (raised := _RAISED.fullmatch(line.strip())) and not _is_handled(lines, at + 1):
                excerpt = lines[max(start, at - _CONTEXT) : at + 1]
                yield _error(raised["kind"], raised["message"], frames[::-1], excerpt)
            frames = []


def _named(lines: list[str]) -> Iterator[Error]:
    """Reads an exception's name and the stack below it, as JavaScript and Java print them."""
    starts = [(at, found) for at, line in enumerate(lines) if (found := _exception_at(lines, at))]
    for (at, raised), end in zip(starts, [*(at for at, _ in starts[1:]), len(lines)], strict=False):
        below = lines[at : min(end, at + _MAX_FRAMES)]
        # Node names the file above the source line that it quotes. For a syntax error, no frame has it.
        heading = map(_PLACE.fullmatch, lines[max(at - 5, 0) : at])
        frames = [_frame(each) for each in (*heading, *map(_STACK_FRAME.fullmatch, below)) if each]
        said = takewhile(lambda line: not _STACK_FRAME.fullmatch(line), below)
        kind = raised["kind"]
        if kind == "Error" and (code := _NODE_CODE.search("\n".join(below))):
            kind = code["named"] or code["listed"] or "MODULE_NOT_FOUND"
        yield _error(kind, raised["message"], frames, list(islice(said, _CONTEXT)))


def _exception_at(lines: list[str], at: int) -> re.Match[str] | None:
    line = lines[at]
    if _STACK_FRAME.fullmatch(line) or _DIAGNOSTIC.fullmatch(line):
        return None
    if ("Error" in line or "Exception" in line) and (named := _NAMED.search(line)):
        return named
    has_a_stack = any(map(_STACK_FRAME.fullmatch, lines[at + 1 : at + 2]))
    return _RAISED.fullmatch(line.strip()) if has_a_stack and ": " in line else None


def _panics(lines: list[str]) -> Iterator[Error]:
    for at, line in enumerate(lines):
        if found := _PANIC.match(line):
            below = lines[at + 1 : at + _MAX_FRAMES]
            if found["file"]:  # Rust's message is on the next line
                yield _error(PANIC, "".join(below[:1]), [_frame(found)], [line, *below[:3]])
            else:
                frames = [_frame(each) for each in map(_PLACE.fullmatch, below) if each]
                yield _error(PANIC, found["message"], frames, [line])


def _diagnostics(lines: list[str]) -> Iterator[Error]:
    """Reads the first complaint of a compiler or linter. The later ones often follow from it."""
    for at, line in enumerate(lines):
        if found := _DIAGNOSTIC.fullmatch(line):
            place, excerpt = found, [line]
        elif (found := _RUST_DIAGNOSTIC.fullmatch(line)) and (
            below := _PLACE.fullmatch("".join(lines[at + 1 : at + 2]))
        ):
            place, excerpt = below, lines[at : at + 5]
        else:
            continue
        kind = f"{DIAGNOSTIC} {found['code']}" if found["code"] else DIAGNOSTIC
        yield _error(kind, found["message"], [_frame(place)], excerpt)
        return


def _unnamed_assertions(lines: list[str]) -> Iterator[Error]:
    for at, line in enumerate(lines):
        if found := _GO_FAILURE.fullmatch(line):
            yield _error(ASSERTION, found["message"], [_frame(found)], [line])
        elif _ASSERTS.match(line):
            yield _error(ASSERTION, line, [], lines[at : at + _CONTEXT])
        elif _COMPARISON.match(line):
            yield _error(ASSERTION, "", [], lines[at : at + _CONTEXT])
