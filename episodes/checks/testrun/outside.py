"""Tells what a command prints outside pytest and unittest from what the work may print inside them.

`injected/records/processes.py` writes marks to the check's streams, each with a process id: `^` when Python starts, `<` when
it begins to run tests, and `>` when it then exits.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from episodes.checks.testrun.records import MAX_BYTES

_PREFIX = b"\xf8runner"  # no UTF-8 text has that first byte
_MARK = re.compile(_PREFIX + rb"([<>^])(\d{8})")
_MARK_BYTES = len(_PREFIX) + 9


@dataclass
class _Stream:
    outside: bytearray = field(default_factory=bytearray)
    starts: dict[bytes, int] = field(default_factory=dict)  # how long that was when each process started
    testing: set[bytes] = field(default_factory=set)
    held: bytes = b""  # what may be the start of a mark


class Outside:
    def __init__(self) -> None:
        self.has_shown_tests = False  # whether a runner wrote to the check's output
        self._streams: dict[int, _Stream] = defaultdict(_Stream)

    @property
    def text(self) -> bytes:
        return b"\n".join(stream.outside for stream in self._streams.values())

    def sift(self, number: int, data: bytes) -> bytes:
        """Takes the next piece of a stream, and returns it without the marks."""
        stream = self._streams[number]
        data, stream.held = stream.held + data, b""
        cut = data.rfind(_PREFIX[:1], 1 - _MARK_BYTES)
        if cut >= 0 and _PREFIX.startswith(data[cut : cut + len(_PREFIX)]):
            data, stream.held = data[:cut], data[cut:]
        parts = _MARK.split(data)
        for i in range(0, len(parts), 3):
            if i:
                self._note(stream, parts[i - 2], parts[i - 1])
            if not stream.testing and len(stream.outside) < MAX_BYTES:
                stream.outside += parts[i]
        return b"".join(parts[::3])

    def _note(self, stream: _Stream, kind: bytes, process: bytes) -> None:
        if kind == b"^":
            stream.starts[process] = len(stream.outside)
        elif kind == b"<":
            self.has_shown_tests = True
            stream.testing.add(process)
            del stream.outside[stream.starts.pop(process, len(stream.outside)) :]
        else:
            stream.testing.discard(process)
