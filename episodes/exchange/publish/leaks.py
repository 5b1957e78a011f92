"""Scans an export for likely leaks, such as API keys and expected answers. It only warns."""

import re
from collections.abc import Iterable, Iterator

from episodes.exchange.publish import origins
from episodes.exchange.publish.audience import Audience
from episodes.exchange.publish.selection import Selection
from episodes.records.kinds import Line
from episodes.records.run import Run
from episodes.store.ledger import tables
from episodes.transcript import read
from versions.files import tree
from versions.files.objects import Objects, canonical
from versions.model.manifest import read_manifest
from versions.text import without_colours

_KEYS = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----",
    "an API key (sk-…)": r"sk-(?<![\w-]sk-)(?=[\w-]{0,80}\d)[\w-]{20}",
    "a Google key": r"AIza[\w-]{35}",
    "an AWS key": r"A[KS]IA[0-9A-Z]{16}\b",
    "a GitHub token": r"gh[pousr]_\w{36}|github_pat_\w{22}",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{34}",
    "a Slack token": r"xox[abprs]-\d[\w-]{10}",
}
_PATTERNS = {what: re.compile(pattern, re.ASCII) for what, pattern in _KEYS.items()}
_OVERLAP = 200  # characters: a key may straddle two chunks
_MOST = 20  # warnings of each kind


def keys_in(chunks: Iterable[bytes]) -> set[str]:
    """Returns what kinds of key a text seems to hold."""
    found, text = set[str](), ""
    for chunk in chunks:
        text = text[-_OVERLAP:] + chunk.decode("latin-1")
        plain = without_colours(text).replace("\\n", "\n")
        found.update(what for what, pattern in _PATTERNS.items() if pattern.search(plain))
    return found


def warnings(objects: Objects, records: list[Line], selection: Selection, audience: Audience) -> list[str]:
    keys = [*_keys(objects, records, selection), *_transcripts(objects, records, audience)]
    kinds = (keys, _answers(objects, records), _copies(objects, selection))
    return [warning for kind in kinds for warning in _at_most(list(dict.fromkeys(kind)))]


def _at_most(found: list[str]) -> list[str]:
    return found[:_MOST] + ([f"And {len(found) - _MOST:,} more like the last."] if len(found) > _MOST else [])


def _keys(objects: Objects, records: list[Line], selection: Selection) -> Iterator[str]:
    for record in records:
        for what in sorted(keys_in([canonical(record)])):
            yield f"Record {record['seq']} of the ledger holds what looks like {what}."
    for name, named in selection.published.items():
        if not named.origin >= origins.PROGRAMS:  # other people's, and full of examples
            for what in sorted(keys_in(objects.stream(name))):
                yield f"The {named.key.rpartition('_')[0]} of {named.owner} holds what looks like {what}."


def _answers(objects: Objects, records: list[Line]) -> Iterator[str]:
    for record in (record for record in records if record["kind"] == "version"):
        tasks = read_manifest(objects, record["manifest_doc"])["tasks"]
        told = [
            name for name, task in tasks.items() if any(c["kind"] == "answer" for c in task.get("checks", ()))
        ]
        if told:
            named = ", ".join(told[:5]) + (f" and {len(told) - 5:,} more" if len(told) > 5 else "")
            yield (
                f"The manifest of {record['name']}@{record['number']} gives the expected answers of {named}."
                " To keep an answer back, put it in hidden/ and compare it in a command."
            )


def _transcripts(objects: Objects, records: list[Line], audience: Audience) -> Iterator[str]:
    """Warns of keys in transcripts, which are published even when their compressed traffic is not."""
    started = {record["run"]: record for record in records if record["kind"] == "started"}
    for record in (record for record in records if record["kind"] == "executed"):
        run: Run = tables.fields(started[record["run"]]) | tables.fields(record)
        if "traffic_blob" in (shown := audience.run(objects, run)):
            for what in sorted(keys_in(map(canonical, read.read_transcript(objects, shown).conversation))):
                yield f"The transcript of run {run['run']} holds what looks like {what}."


def _copies(objects: Objects, selection: Selection) -> Iterator[str]:
    for folder, owner in selection.hidden.items():
        files = tree.walk(objects, folder) if objects.has(folder) else ()
        if any(entry.is_file and entry.size and entry.hash in selection.published for _, entry in files):
            yield f"A hidden file of {owner} is published, because a public file has the same bytes."
