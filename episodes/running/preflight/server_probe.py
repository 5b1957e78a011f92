"""Starts an arm's MCP servers in the agent's jail, and asks each for its tools.

A harness hides why a server failed, and carries on without it.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import orjson

from episodes.attempt import execute
from episodes.harnesses.interface import SERVER_START_S
from episodes.harnesses.servers import Server
from episodes.records.assignment import Assignment
from episodes.workspace.environment_factory import single_jail
from episodes.workspace.jail import limits_of
from sandbox.gateway.dialects.shapes import Json, string, table, tables
from sandbox.jail import JailResult
from sandbox.output import Tail
from versions.files.objects import Objects
from versions.text import quoted_output

_SCRIPT = Path(__file__).parent / "injected/list_tools.sh"
_MAX_BYTES, _SHOWN_BYTES = 16 << 20, 2000


class Tool(NamedTuple):
    name: str
    description: str


class Probed(NamedTuple):
    tools: list[Tool]
    failure: str | None  # what went wrong, and what the server printed


class _Streams:
    def __init__(self) -> None:
        self.tails = {1: Tail(_MAX_BYTES), 2: Tail(_SHOWN_BYTES)}

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        self.tails[stream].write(stream, at_ms, data)


def probe(objects: Objects, assignment: Assignment, server: Server) -> Probed:
    """Runs in a worker."""
    limits = replace(limits_of(assignment["limits"]), time_ms=SERVER_START_S * 1000, output_bytes=_MAX_BYTES)
    with single_jail(objects, assignment) as jail:
        execute.prepare(jail, assignment)
        ran = jail.run(["/bin/sh", "-c", _SCRIPT.read_text(), "sh", *server.argv], limits, said := _Streams())
    objects.discard()
    lines = said.tails[1].text.split("\n")
    replies = {string(reply.get("id")): reply for reply in map(_message, lines)}
    hello, listing = (
        table(replies.get(f"coldbench-{name}", {}).get("result")) for name in ("hello", "tools")
    )
    tools = [
        Tool(string(tool.get("name")), string(tool.get("description")))
        for tool in tables(listing.get("tools"))
    ]
    offers = table(hello.get("capabilities"))
    if tools or ("resources" in offers and "tools" not in offers):
        return Probed(tools, None)
    stray = "\n".join(line for line in lines if "result" not in _message(line))[-_SHOWN_BYTES:]
    printed = quoted_output(f"{stray.strip()}\n{said.tails[2].text}")
    problem = "lists no tools" if "coldbench-tools" in replies else _ending(ran)
    return Probed([], f"{problem}. It printed:\n{printed}" if printed else f"{problem}, and printed nothing")


def _message(line: str) -> Json:
    try:
        return table(orjson.loads(line))
    except orjson.JSONDecodeError:
        return {}


def _ending(ran: JailResult) -> str:
    if ran.ended == "exited":
        return f"exits with code {ran.exit_code} before it lists its tools"
    if ran.ended == "time_limit":
        return f"doesn't list its tools within {SERVER_START_S} s"
    return f"meets the {ran.ended.replace('_', ' ')}"
