"""Full-text search over transcripts."""

from episodes.records.run import Run
from episodes.store import Store, words
from episodes.transcript import read
from episodes.transcript.events import brief
from versions.errors import Damaged

MAX_CHARACTERS = 2 << 20  # of each transcript


def matching(store: Store, query: str) -> words.Matches:
    return words.matching(store, query, lambda run: _text(store, run))


def _text(store: Store, run: Run) -> str:
    try:
        events = brief(read.of(store.objects, run).events(), MAX_CHARACTERS)
        return "".join(
            e.text
            if e.kind == "output"
            else f"\n{e.reasoning}\n{e.commentary}\n{e.brief_arguments}\n{e.text}\n"
            for e in events
        )
    except Damaged:  # withheld from an export
        return ""
