"""Prints the output of `runner show --requests`: the system prompt, tools and settings sent to a model."""

import textwrap

import orjson

from episodes.records import labels
from episodes.transcript.requests import Sent, SentTool
from runner import terminal


def show(requests: list[Sent], full: bool) -> None:
    if not requests:
        terminal.out("This run sent nothing to a model.")
    shown: dict[tuple[str, str], int] = {}  # the first request that had each text
    for sent in requests:
        terminal.out(f"{labels.requests(sent['numbers'])} to {sent['model']}\n")
        settings = (f"{key}: {orjson.dumps(value).decode()}" for key, value in sent["settings"].items())
        sections = {
            "System prompt": sent["system"],
            "Tools": "\n".join(_tool(tool, full) for tool in sent["tools"]),
            "Settings": "\n".join(settings),
            "Opening messages": "\n\n".join(sent["opening"]),
        }
        for title, text in sections.items():
            first = shown.setdefault((title, text), sent["numbers"][0])
            terminal.out(f"  {title}")
            repeated = text and first != sent["numbers"][0]
            terminal.indented(f"(as in request {first})" if repeated else text or "(none)")
            terminal.out()
    if not full and any(sent["tools"] for sent in requests):
        terminal.out("--full shows each tool's whole definition.")


def _tool(tool: SentTool, full: bool) -> str:
    if full:
        return orjson.dumps(tool["definition"], option=orjson.OPT_INDENT_2).decode()
    return f"{tool['name']}  {textwrap.shorten(tool['description'], 90, placeholder='…')}".rstrip()
