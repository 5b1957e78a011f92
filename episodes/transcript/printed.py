"""Reads an attempt's stdout and stderr with their arrival times, from the store or while it runs."""

import codecs
import heapq
import io
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import orjson

from episodes.records.run import Execution
from episodes.transcript.events import Event
from sandbox.output import STREAMS
from versions.files.objects import Json, Objects

MAX_EVENT_BYTES = 4 << 20  # a longer line is passed over
_PIECE_BYTES = 16 << 10


def stored(objects: Objects, execution: Execution) -> Callable[[str], BinaryIO]:
    """Returns a function that opens the `stdout`, `stderr`, `times` or `traffic` of an attempt that has ended."""
    blobs = {
        "stdout": execution.get("stdout_blob"),
        "stderr": execution.get("stderr_blob"),
        "times": execution.get("times_blob"),
        "traffic": execution.get("traffic_blob"),
    }
    return lambda name: objects.open(blob) if (blob := blobs[name]) else io.BytesIO()


def growing(folder: Path) -> Callable[[str], BinaryIO]:
    """Like `stored`, for an attempt that is still writing to its live folder."""

    def opened(name: str) -> BinaryIO:
        try:
            return open(folder / name, "rb", buffering=0)
        except FileNotFoundError:
            return io.BytesIO()

    return opened


@dataclass(frozen=True)
class Printed:
    open: Callable[[str], BinaryIO]

    def _marks(self, stream: int) -> Iterator[tuple[int, int]]:
        """Offsets in a stream, each with its time."""
        with io.BufferedReader(self.open("times")) as times:  # type: ignore[type-var]
            for line in times:
                if line.endswith(b"\n") and int((words := line.split())[1]) == stream:
                    yield int(words[2]), int(words[0])

    def pieces(self) -> Iterator[Event]:
        """Returns both streams in whole lines, in the order in which those began to arrive.

        They are read only as far as they are asked for.
        """
        return heapq.merge(*map(self._pieces, STREAMS), key=lambda event: event.start_ms)

    def _pieces(self, stream: int) -> Iterator[Event]:
        decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        name, offset, at_ms = STREAMS[stream], 0, 0
        for at_ms, data in _in_lines(self._arrivals(stream)):
            if text := decoder.decode(data):
                yield Event("output", at_ms, 0, text, name=name, key=f"{name}-{offset}")
            offset += len(data)
        if text := decoder.decode(b"", final=True):
            yield Event("output", at_ms, 0, text, name=name, key=f"{name}-{offset}")

    def _arrivals(self, stream: int) -> Iterator[tuple[int, bytes]]:
        """Yields a stream's bytes as they arrived, each time with when."""
        marks = self._marks(stream)
        with self.open(STREAMS[stream]) as file:
            mark = next(marks, None)
            while mark:
                (offset, at_ms), mark = mark, next(marks, None)
                while data := file.read(min(mark[0] - offset, _PIECE_BYTES) if mark else _PIECE_BYTES):
                    yield at_ms, data
                    offset += len(data)

    def json_lines(self, stream: int = 1) -> Iterator[tuple[int, Json]]:
        """Yields each line of a stream that is a JSON object, with its time."""
        marks, offset = list(self._marks(stream)), 0
        with io.BufferedReader(self.open(STREAMS[stream])) as file:  # type: ignore[type-var]
            while marks and (line := file.readline(MAX_EVENT_BYTES)):
                offset += len(line)
                try:
                    if line.startswith(b"{"):
                        yield marks[bisect_right(marks, (offset, -1)) - 1][1], orjson.loads(line)
                except orjson.JSONDecodeError:
                    continue


def _in_lines(arrivals: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Regroups bytes so that each piece ends a line, unless it is the last or its line is very long.

    A piece has the time of its first byte, so it keeps its place and its key while its line is still growing.
    """
    held, since_ms = bytearray(), 0
    for at_ms, data in arrivals:
        since_ms = since_ms if held else at_ms
        held += data
        if b"\n" in data or len(held) >= _PIECE_BYTES:
            end = held.rfind(b"\n") + 1 or len(held)
            yield since_ms, bytes(held[:end])
            held, since_ms = held[end:], at_ms
    if held:
        yield since_ms, bytes(held)
