"""Parses a shell script into commands with tree-sitter, and replaces parts of it. Nothing is run."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_PARSER = Parser(Language(tree_sitter_bash.language()))
_LAUNCHERS = ("sudo", "env", "timeout", "time", "nohup", "exec", "nice", "xargs")
_LAUNCHER_ARGUMENT = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?", re.S)
_QUOTING = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", re.S)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:\[[@*]\])?\}")
_MAX_VALUE = 10_000


class Span(NamedTuple):
    """A part of a script, in bytes of UTF-8."""

    start: int
    end: int


type Edit = tuple[Span, str]


class Word(NamedTuple):
    text: str  # without its quotes, and with the values that the script gave its variables
    written: str
    span: Span


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # from the program on: without `sudo`, `env A=b` and the like
    whole: Span  # with them
    piped_to: "Command | None"

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0].text)

    @property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @property
    def span(self) -> Span:
        return Span(self.words[0].span.start, self.words[-1].span.end)

    def __str__(self) -> str:
        return " ".join(" ".join(word.text for word in self.words).split())[:80]


@cache
def commands(script: str) -> tuple[Command, ...]:
    """Returns the script's commands in the order of its text, without what is only quoted or a comment."""
    found, values = [], dict[str, str]()
    for node in _nodes(script):
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if node.type == "variable_assignment" and name and value:
            parts = value.named_children if value.type == "array" else [value]
            text = " ".join(_word(part, values).text for part in parts if part.type != "comment")
            values[_text(name)] = text[:_MAX_VALUE]
        elif node.type == "command" and (command := _command(node, values, _next_in_pipe(node))):
            found.append(command)
    return tuple(found)


def all_commands(script: str) -> Iterator[Command]:
    """Also yields the commands that the script hands to another shell. Their spans mean nothing."""
    for command in commands(script):
        yield command
        if command.program in ("sh", "bash", "su", "runuser"):
            for option, text in zip(command.arguments, command.arguments[1:], strict=False):
                if re.fullmatch(r"-\w*c", option) and len(text) < len(script):
                    yield from commands(text)


def word_lists(script: str) -> Iterator[list[str]]:
    """Yields all the words of each command. A shell that reads a here-document gets it after `-c`."""
    values: dict[str, str] = {}
    for node in _nodes(script):
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if node.type == "variable_assignment" and name and value:
            values[_text(name)] = _word(value, values).text[:_MAX_VALUE]
        elif node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            redirects = node.parent.children_by_field_name("redirect") if node.parent else []
            parts += [part for each in redirects for part in each.children_by_field_name("destination")[1:]]
            words = [_word(part, values).text for part in parts]
            inputs = [part for each in redirects for part in each.children if part.type == "heredoc_body"]
            yield [*words, "-c", _text(inputs[0])] if inputs and words[-1:] in (["sh"], ["bash"]) else words


def written_files(script: str) -> Iterator[tuple[str, str]]:
    """Yields the path and the text of each file that the script writes from a here-document."""
    for node in _nodes(script):
        if node.type == "heredoc_body" and node.parent and (statement := node.parent.parent):
            head = (statement.text or b"")[: node.start_byte - statement.start_byte].decode(errors="replace")
            if paths := re.findall(r"""(?:>|\btee(?: -a)? ) *["']?([^\s"'<>&]+)""", head):
                yield paths[-1], _text(node)


def runs_in_background(script: str) -> bool:
    return any(node.type == "&" for node in _nodes(script))


def edited(script: str, edits: Iterable[Edit]) -> str:
    """Returns the script with the spans replaced. Of two that overlap, the first in the text wins."""
    data, parts, at = script.encode(errors="replace"), [], 0
    for span, text in sorted(edits):
        if span.start >= at:
            parts += [data[at : span.start], text.encode()]
            at = span.end
    return b"".join([*parts, data[at:]]).decode(errors="replace")


def _nodes(script: str) -> Iterator[Node]:
    waiting = [_PARSER.parse(script.encode(errors="replace")).root_node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def _command(node: Node, values: dict[str, str], piped_to: Node | None = None) -> Command | None:
    parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    words = [_word(part, values) for part in parts]
    while words and words[0].text in _LAUNCHERS:
        del words[0]
        while words and _LAUNCHER_ARGUMENT.fullmatch(words[0].text):
            del words[0]
    if not words:
        return None
    following = _command(piped_to, values) if piped_to else None
    return Command(tuple(words), Span(node.start_byte, node.end_byte), following)


def _next_in_pipe(node: Node) -> Node | None:
    following = node.next_named_sibling
    is_piped = node.parent and node.parent.type == "pipeline"
    return following if is_piped and following and following.type == "command" else None


def _word(node: Node, values: dict[str, str]) -> Word:
    def expanded(text: str) -> str:
        return _VARIABLE.sub(lambda match: values.get(match[1] or match[2], match[0]), text)

    def unquoted(match: re.Match[str]) -> str:
        if match[2] is not None:
            return re.sub(r'\\(["\\$`])', r"\1", match[2])
        return match[1] if match[1] is not None else match[3].strip("\n")

    written = _text(node)
    return Word(expanded(_QUOTING.sub(unquoted, written)), written, Span(node.start_byte, node.end_byte))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
