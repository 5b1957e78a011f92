"""Selects runs by filters and by a search of their transcripts and their checks' output."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from episodes.exchange.publish.audience import OWNER, Audience
from episodes.records.run import Run
from episodes.store import Store, search_index
from episodes.store.listing import Selection
from episodes.transcript import read
from episodes.transcript.events import brief
from versions.errors import Damaged
from versions.files.objects import Objects
from versions.text import searchable

MAX_CHARACTERS = 2 << 20  # of a conversation, and of each stream
MAX_CHECK_BYTES = 128 << 10  # of each end of a check's output


def narrowed(
    store: Store, selection: Selection, query: str, audience: Audience, patience_s: float
) -> tuple[Selection, int]:
    """Returns a selection of only the runs that match, and how many runs the search has not read yet.

    A visitor's search skips private text, which guesses could otherwise reveal.
    """
    matches, unread = search_index.matching(
        store, query, lambda run: _text(store.objects, run), audience == OWNER, patience_s
    )
    return replace(selection, among=matches, without_agents=audience.withheld_agents), unread


def _text(objects: Objects, run: Run) -> search_index.Text:
    public, private = list[str](), list[str]()
    with contextlib.suppress(Damaged):  # withheld from an export
        has_private = not Audience().sees_messages(objects, run)
        transcript = read.read_transcript(objects, run)
        for e in brief(transcript.conversation, MAX_CHARACTERS):
            if has_private and read.is_from_the_harness(e, run):
                private.append(e.text)
            else:
                public += [e.name, e.reasoning, e.commentary, e.brief_arguments, e.text]
        # Streams are read whole, since the steps of a transcript may cut a word in two.
        streams = [run.get("stdout_blob"), run.get("stderr_blob")] if transcript.shows_output else []
        blobs = dict.fromkeys([*streams, run.get("answer_blob")])
        public += [objects.text(blob, MAX_CHARACTERS) for blob in blobs if blob]
    with contextlib.suppress(Damaged):
        private += _of_checks(objects, run)
    return search_index.Text(
        *("\n".join(map(searchable, filter(None, texts))) for texts in (public, private))
    )


def _of_checks(objects: Objects, run: Run) -> Iterator[str]:
    """Yields what each check printed, and its failed tests, which a quiet runner doesn't print."""
    for check in run.get("checks", []):
        yield check["detail"]
        if blob := check.get("output_blob"):
            size = objects.size(blob)
            if size <= 2 * MAX_CHECK_BYTES:
                yield objects.text(blob, size)
            else:
                yield from (objects.text(blob, MAX_CHECK_BYTES, at) for at in (0, size - MAX_CHECK_BYTES))
        tests = objects.get_json(doc) if (doc := check.get("tests_doc")) else []
        failed = (f"{test['name']}\n{test['message']}" for test in tests if test["status"] == "failed")
        yield "\n".join(failed)[:MAX_CHECK_BYTES]
