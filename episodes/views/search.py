"""Full-text search over transcripts, as their pages show them."""

from episodes.exchange.publish.audience import OWNER, Audience
from episodes.records.run import Run
from episodes.store import Store, search_index
from episodes.transcript import read
from episodes.transcript.events import brief
from versions.errors import Damaged
from versions.text import searchable

MAX_CHARACTERS = 2 << 20  # of each transcript


def matching(store: Store, query: str, audience: Audience, patience_s: float) -> search_index.Matches:
    """Searches transcripts. A visitor's search skips private text, which guesses could otherwise reveal."""
    return search_index.matching(store, query, lambda run: _text(store, run), audience == OWNER, patience_s)


def _text(store: Store, run: Run) -> search_index.Text:
    """Returns a run's searchable text. Streams are joined first, as a word may arrive in two pieces."""
    streams, public, private = dict[str, list[str]](), list[str](), list[str]()
    try:
        has_private = not Audience().sees_messages(store.objects, run)
        for e in brief(read.read_transcript(store.objects, run).events(), MAX_CHARACTERS):
            if e.kind == "output":
                streams.setdefault(e.name, []).append(e.text)
            elif has_private and read.is_from_the_harness(e, run):
                private.append(e.text)
            else:
                public += [e.name, e.reasoning, e.commentary, e.brief_arguments, e.text]
        if (answer := run.get("answer_blob")) and answer != run.get("stdout_blob"):
            public.append(store.objects.text(answer, MAX_CHARACTERS))
    except Damaged:  # withheld from an export
        return search_index.Text("", "")
    public += map("".join, streams.values())
    return search_index.Text(
        *("\n".join(map(searchable, filter(None, texts))) for texts in (public, private))
    )
