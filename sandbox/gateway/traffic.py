"""Writes and reads an attempt's recorded model traffic: JSON lines in one zstd stream, flushed after each.

A request repeats its whole history, so each value in it is written once, as a numbered part. An exchange
lists the parts that are new, and gives its request as part numbers: one for each key, and ranges for the history.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import zstandard
from blake3 import blake3

from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import Json
from sandbox.gateway.records import Exchange, Finding
from sandbox.gateway.request import Request

_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(6, window_log=23)


class Recorder:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = open(path, "wb")  # noqa: SIM115
        self._compressor = zstandard.ZstdCompressor(compression_params=_PARAMETERS).compressobj()
        self._numbers: dict[bytes, int] = {}
        self.part_bytes = 0

    def write(self, exchange: Exchange, request: Request | None) -> None:
        parts: list[orjson.Fragment] = []

        def number(value: Any) -> int:
            key = blake3(text := orjson.dumps(value)).digest(16)
            if key not in self._numbers:
                self._numbers[key] = len(self._numbers)
                self.part_bytes += len(text)
                parts.append(orjson.Fragment(text))
            return self._numbers[key]

        if request:
            history = DIALECTS[request.dialect].HISTORY
            keys = {key: number(value) for key, value in request.body.items() if key != history}
            exchange = exchange | {
                "keys": keys,
                "history": _ranges(map(number, request.history)),
                "parts": parts,
            }
        self.append(exchange)

    def append(self, record: Exchange | Finding) -> None:
        line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        self._file.write(
            self._compressor.compress(line) + self._compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        )
        self._file.flush()

    def close(self) -> None:
        with self._file:
            self._file.write(self._compressor.flush())


def _ranges(numbers: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for number in numbers:
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    return ranges


def lines(data: bytes) -> list[Exchange]:
    """Returns the exchanges on all whole lines, even of a stream that was cut off, with their findings merged in."""
    try:
        text = zstandard.ZstdDecompressor().decompressobj().decompress(data) if data else b""
    except zstandard.ZstdError:
        text = b""
    records = [orjson.loads(line) for line in text.split(b"\n")[:-1]]
    exchanges = [record for record in records if "settles" not in record]
    if findings := [record for record in records if "settles" in record]:
        _merge(findings, {exchange["number"]: exchange for exchange in exchanges})
    return exchanges


def _merge(findings: list[Finding], exchanges: dict[int, Exchange]) -> None:
    for finding in findings:
        for number in finding["settles"]:
            exchanges[number]["fault"] = finding["fault"]
        last = exchanges[finding["settles"][-1]]
        last["probes"] = [*last.get("probes", ()), *finding["probes"]]


def pack(exchanges: list[Exchange]) -> bytes:
    text = b"".join(orjson.dumps(exchange, option=orjson.OPT_APPEND_NEWLINE) for exchange in exchanges)
    return zstandard.ZstdCompressor(compression_params=_PARAMETERS).compress(text)


@dataclass(frozen=True)
class Traffic:
    exchanges: list[Exchange]  # in the order of arrival
    parts: list[Any]

    @classmethod
    def read(cls, data: bytes) -> "Traffic":
        exchanges = lines(data)
        parts = [part for exchange in exchanges for part in exchange.pop("parts", ())]
        return cls(sorted(exchanges, key=lambda exchange: exchange["number"]), parts)

    def history(self, exchange: Exchange, skip: int = 0) -> Iterator[Json]:
        for start, end in exchange.get("history", ()):
            yield from (self.parts[number] for number in range(start + skip, end))
            skip = max(skip - (end - start), 0)

    def length(self, exchange: Exchange) -> int:
        return sum(end - start for start, end in exchange.get("history", ()))

    def request(self, exchange: Exchange) -> Json:
        keys = {key: self.parts[number] for key, number in exchange["keys"].items()}
        return keys | {DIALECTS[exchange["dialect"]].HISTORY: list(self.history(exchange))}
