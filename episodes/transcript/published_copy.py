"""The copy of a run's conversation that an export has in place of withheld traffic.

Pages are made from it as from the traffic, so an audit can make every one of them again.
"""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import orjson

from episodes.transcript.events import Event

FOLDER = "transcripts"


class Conversation(NamedTuple):
    events: list[Event]
    shows_output: bool
    answer: str | None


def write(site: Path, run: str, conversation: Conversation) -> None:
    (site / FOLDER).mkdir(exist_ok=True)
    events = [dataclasses.asdict(event) for event in conversation.events]
    (site / FOLDER / f"{run}.json").write_bytes(orjson.dumps(conversation._asdict() | {"events": events}))


def read(site: Path, run: str) -> Conversation | None:
    try:
        stored = orjson.loads((site / FOLDER / f"{run}.json").read_bytes())
    except FileNotFoundError:
        return None
    return Conversation(
        [Event(**event) for event in stored["events"]], stored["shows_output"], stored["answer"]
    )
