"""Full-text search over transcripts, as their pages show them."""

from episodes.records.run import Run
from episodes.store import Store, words
from episodes.transcript import read
from episodes.transcript.events import brief
from versions.errors import Damaged
from versions.text import searchable

MAX_CHARACTERS = 2 << 20  # of each transcript


def matching(store: Store, query: str, patience_s: float) -> words.Matches:
    return words.matching(store, query, lambda run: _text(store, run), patience_s)


def _text(store: Store, run: Run) -> str:
    """A stream is put together first, since a word or a colour code may have arrived in two pieces."""
    streams, texts = dict[str, list[str]](), list[str]()
    try:
        for e in brief(read.of(store.objects, run).events(), MAX_CHARACTERS):
            if e.kind == "output":
                streams.setdefault(e.name, []).append(e.text)
            else:
                texts += [e.name, e.reasoning, e.commentary, e.brief_arguments, e.text]
        if (answer := run.get("answer_blob")) and answer != run.get("stdout_blob"):
            texts.append(store.objects.text(answer, MAX_CHARACTERS))
    except Damaged:  # withheld from an export
        return ""
    return "\n".join(map(searchable, filter(None, [*texts, *map("".join, streams.values())])))
