"""Finds what the hidden tests need and no agent is told: a name, an exact message or a snapshot.

A word is needed if the solution fails when it alone says another, and passes when the tests say that one too.
So a name that a library dictates is never blamed.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from episodes.authoring.deep import source_code
from episodes.authoring.deep.finding import Finding, finding
from episodes.authoring.deep.solved_task import Edits, SolvedTask
from versions.tests_layout import is_test_program

MAX_TERMS = 12
_SHORTEST_MESSAGE = 8
_SNAPSHOT_FILE = re.compile(r"(^|/)_*snapshots_*/|\.(snap|ambr|golden)$")


class Term(NamedTuple):
    text: str
    is_message: bool
    path: str  # of the solution's file that has it
    definition: str  # the line that defines it, if it is a function or a class


def candidates(task: SolvedTask) -> list[Term]:
    """Returns the words and phrases that the solution and the tests share, and that the agent isn't given."""
    given = "\n".join([task.prompt, *task.start, *task.start.values()])
    known, in_lower_case = set(source_code.WORD.findall(given)), " ".join(given.lower().split())
    known |= {f"--{word}" for word in re.findall(r"[\w-]+", task.prompt)}
    tests = "\n".join(
        [*task.commands, *(text for path, text in task.hidden.items() if not _SNAPSHOT_FILE.search(path))]
    )
    tested = set(source_code.WORD.findall(tests))
    found, in_messages = dict[str, Term](), set[str]()
    for path, before, after in task.changes:
        code = after if source_code.is_program(path, after) else ""
        for phrase in sorted(source_code.phrases(path, code)):
            if shared := _shared_part(phrase, tests):
                in_messages.update(source_code.WORD.findall(shared))
                if shared.lower() not in in_lower_case:
                    found.setdefault(shared, Term(shared, True, path, ""))
        words = source_code.words(path, code)
        words |= set(source_code.WORD.findall(posixpath.splitext(path)[0])) if before is None else set()
        defined = source_code.definitions(path, code)
        for word in sorted(words & tested - known):
            found.setdefault(
                word, Term(word, False, path, _definition(word, after) if word in defined else "")
            )
    terms = [
        term for term in found.values() if term.is_message or term.definition or term.text not in in_messages
    ]
    return sorted(
        terms, key=lambda term: (not (term.definition or term.is_message), -len(term.text), term.text)
    )


def _shared_part(phrase: str, tests: str) -> str | None:
    """Returns the longest run of a phrase's words that the tests have too."""
    words = phrase.split()[:30]
    runs = (
        " ".join(words[start : start + size])
        for size in range(len(words), 1, -1)
        for start in range(len(words) - size + 1)
    )
    return next((run for run in runs if len(run) >= _SHORTEST_MESSAGE and run in tests), None)


def _definition(name: str, text: str) -> str:
    """Returns a function's or a class's heading, without its body."""
    heading = re.search(
        rf"^[ \t]*\w[^\n=(]*\b{re.escape(name)}\b(\((?:[^()]|\([^()]*\)){{0,400}}\))?", text, re.M
    )
    return " ".join(heading[0].split()) if heading else name


def is_needed(task: SolvedTask, term: Term) -> bool:
    pattern = re.compile(re.escape(term.text) if term.is_message else rf"(?<!\w){re.escape(term.text)}(?!\w)")
    middle = term.text.index(" ") if term.is_message else len(term.text) - 1

    def reword(text: str) -> str:
        return pattern.sub(f"{term.text[:middle]}q{term.text[middle:]}", text)

    solved = _reworded({change.path: change.after for change in task.changes}, reword, may_move=bool)
    # A test's own path stays, as it is a part of its id.
    hidden = _reworded(task.hidden, reword, may_move=lambda path: not is_test_program(path))
    return not task.passes_with(solved) and task.passes_with(solved, hidden, reword)


def _reworded(
    files: Mapping[str, str], reword: Callable[[str], str], may_move: Callable[[str], bool]
) -> Edits:
    edits: dict[str, str | None] = {}
    for path, text in files.items():
        moved = reword(path) if may_move(path) else path
        if moved != path:
            edits[path] = None
        if (moved, reword(text)) != (path, text):
            edits[moved] = reword(text)
    return edits


def as_tested(task: SolvedTask, term: Term) -> str | None:
    """Returns the string in the tests that a term is a part of, unless the term names a function or a class."""
    programs = (item for item in task.hidden.items() if source_code.is_program(*item) and not term.definition)
    strings = (string for path, text in programs for string in source_code.strings(path, text))
    return next(
        (
            each
            for each in strings
            if re.search(rf"(?<!\w){re.escape(term.text)}(?!\w)", each) and " " in each
        ),
        None,
    )


def new_snapshots(hidden: Mapping[str, str], given: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each file of snapshots with its lines that are in none of the `given` texts."""
    known = {line.strip() for text in given for line in text.splitlines()}
    for path, text in hidden.items():
        if _SNAPSHOT_FILE.search(path):
            new = [line for line in text.splitlines() if line.strip() not in known]
            # A test's title over output that is known asks for nothing new.
            if any(line.strip() and not line.startswith(("exports[", "# name:", "// ")) for line in new):
                yield path, new


def find(task: SolvedTask, to_try: list[Term]) -> Iterator[Finding]:
    for term in to_try:
        if is_needed(task, term):
            what = f"the exact words “{term.text}”" if term.is_message else f"the name `{term.text}`"
            yield finding(
                task.name,
                "unstated_name",
                term.text,
                f"the hidden tests need {what} from {term.path}, which neither the prompt nor the start gives",
                _first_use(task, term),
                "State it in the prompt, or have the tests accept any.",
            )
    for path, lines in new_snapshots(task.hidden, [task.prompt, *task.start.values()]):
        if not task.passes_with(
            {}, {path: "".join(f"q{line}" for line in task.hidden[path].splitlines(True))}
        ):
            yield finding(
                task.name,
                "unstated_name",
                path,
                f"the hidden tests need output to match the snapshot {path}, which the agent isn't given",
                "\n".join(lines),
                "Show that output in the prompt, or test what matters in it and not every character.",
            )


def _first_use(task: SolvedTask, term: Term) -> str:
    uses = (
        f"{path}:{number}: {line.strip()}"
        for path, text in (*task.hidden.items(), *(("run", each) for each in task.commands))
        for number, line in enumerate(text.splitlines(), 1)
        if re.search(rf"(?<!\w){re.escape(term.text)}", line)
    )
    return next(uses, "")
