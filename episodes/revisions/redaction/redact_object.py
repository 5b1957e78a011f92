"""Masks a secret in one stored object (a file, tree, JSON document or model traffic), keeping its format.
Identifiers that link records are left alone. They are known by their key, never by their value."""

from collections.abc import Iterable
from typing import Any

from episodes.records import identity
from episodes.revisions.redaction.masking import Mask
from sandbox.gateway import traffic
from sandbox.gateway.records import Exchange
from versions.files import tree
from versions.files.objects import Objects, canonical

type _Place = tuple[str, ...]  # the keys that lead to a value; lists add none

_REFERENCES = ("_blob", "_tree", "_doc")
_MANIFEST_NAMES = [
    pattern.split(".")
    for pattern in (
        *("name", "imported", "content", "harnesses.*.kind", "*.*.redacted"),
        *("tasks.*.checks.name", "tasks.*.checks.kind", "tasks.*.limits.*", "tasks.*.base_hash"),
    )
]
# All the rest of a roster or a plan is names.
_ROSTER_TEXTS = [
    ("agents", "args"),
    *(("agents", "provider", key) for key in ("url", "auth", "headers", "headers_env", "query", "key_env")),
]
_NUMBERS_IN_A_ROW = {"stamps_blob": 3, "entries_blob": 4}
_EXCHANGE_NAMES = ("dialect", "fault", "refusal", "model", "tokens")
_DOCUMENTS = {"manifest_doc": "a version", "roster_doc": "a roster", "plan_doc": "a plan"}


class ObjectRedactor:
    def __init__(self, objects: Objects, mask: Mask) -> None:
        self._objects = objects
        self._mask = mask
        self.names_kept: set[str] = set()  # the places where the secret stays, in an identifier

    def __call__(self, name: str, key: str) -> Iterable[bytes] | None:
        """Returns the bytes that replace an object which records name under `key`, if it holds the secret."""
        objects = self._objects
        if key == "times_blob":  # only Coldbench's own numbers
            return None
        if key == "traffic_blob":
            exchanges = traffic.lines(objects.get(name))
            masked = self.traffic(exchanges)
            return [traffic.pack(masked)] if masked != exchanges else None
        if key.endswith("_tree"):
            entries = tree.read(objects, name)
            renamed = self._renamed(entries)
            return [tree.listing(renamed)] if renamed != entries else None
        if key.endswith("_doc"):
            document = objects.get_json(name)
            redacted = self.document(document, key)
            return [canonical(redacted)] if redacted != document else None
        if not self._mask.finds_in(objects.stream(name)):
            return None
        if key in _NUMBERS_IN_A_ROW:
            rows = objects.get(name)
            new_rows = b"".join(self._row(row, _NUMBERS_IN_A_ROW[key]) for row in rows.split(b"\0")[:-1])
            return [new_rows] if new_rows != rows else None
        return self._mask.stream(objects.stream(name))

    def _renamed(self, entries: dict[bytes, tree.Entry]) -> dict[bytes, tree.Entry]:
        renamed: dict[bytes, tree.Entry] = {}
        for name, entry in entries.items():
            redacted = self._mask.data(name)
            while redacted != name and (redacted in entries or redacted in renamed):
                redacted += b"~"  # two files must not become one
            renamed[redacted] = entry
        return renamed

    def _row(self, row: bytes, count: int) -> bytes:
        *numbers, rest = row.split(b" ", count)
        return b" ".join([*numbers, self._mask.data(rest)]) + b"\0"

    def document(self, document: Any, key: str) -> Any:
        redacted = self._value(document, key, ())
        if key == "manifest_doc":
            identity.mark_redacted_in_manifest(document, redacted)
        elif key in _DOCUMENTS:
            identity.mark_redacted_in_roster(document, redacted)
        return redacted

    def _value(self, value: Any, kind: str, place: _Place) -> Any:
        if isinstance(value, dict):
            if any(map(self._mask.finds, value)):
                self._keep(kind, place)
            return {key: self._value(inner, kind, (*place, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._value(inner, kind, place) for inner in value]
        if not isinstance(value, str) or not self._mask.finds(value):
            return value
        if _is_a_name(kind, place):
            self._keep(kind, place)
            return value
        return self._mask.text(value)

    def _keep(self, kind: str, place: _Place) -> None:
        where = f"`{'.'.join(place)}`" if place else "the keys"
        self.names_kept.add(self._mask.text(f"{where} of {_DOCUMENTS.get(kind, 'a document')}"))

    def traffic(self, exchanges: list[Exchange]) -> list[Exchange]:
        return [self._exchange(exchange) for exchange in exchanges]

    def _exchange(self, exchange: Exchange) -> Exchange:
        masked: Any = {
            key: value if key in _EXCHANGE_NAMES else self._payload(value) for key, value in exchange.items()
        }
        if reply := exchange.get("reply"):  # its keys are Coldbench's own, and so are those of its calls
            masked["reply"] = self._values(reply) | {"calls": [self._values(call) for call in reply["calls"]]}
        # A stream holds the text in pieces, so all of it goes.
        if masked.get("reply") != reply or masked.get("body") != exchange.get("body"):
            masked["body"] = ""
        result: Exchange = masked
        return result

    def _values(self, table: Any) -> dict[str, Any]:
        return {key: self._payload(value) for key, value in table.items()}

    def _payload(self, value: Any) -> Any:
        """Masks what an agent or a provider wrote, where even a key may be the secret."""
        if isinstance(value, dict):
            return {self._mask.text(key): self._payload(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._payload(inner) for inner in value]
        return self._mask.text(value) if isinstance(value, str) else value


def _is_a_name(kind: str, place: _Place) -> bool:
    if place and place[-1].endswith(_REFERENCES):
        return True
    if kind == "manifest_doc":
        return any(
            len(pattern) == len(place) and all(a in ("*", b) for a, b in zip(pattern, place, strict=True))
            for pattern in _MANIFEST_NAMES
        )
    if kind in _DOCUMENTS:
        return place not in _ROSTER_TEXTS
    return place in (("kind",), ("status",))  # of what was built, and of a test
