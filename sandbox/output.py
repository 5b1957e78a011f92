"""Collects a jail's stdout and stderr, either in files or as a short tail, using constant memory."""

from pathlib import Path
from typing import BinaryIO, Protocol, Self

STREAMS = {1: "stdout", 2: "stderr"}


class Output(Protocol):
    def write(self, stream: int, at_ms: int, data: bytes) -> None: ...


class Tail:
    """The last bytes of both streams together, for error messages."""

    def __init__(self, keep: int = 1 << 16) -> None:
        self._keep = keep
        self.data = b""

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        self.data = (self.data + data)[-self._keep :]

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class Spool:
    """Writes output to the files `stdout` and `stderr`, and its timing to `times`, creating each on use.

    A line of `times` is `MILLISECONDS STREAM OFFSET`: the stream's bytes from that offset on arrived then.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, BinaryIO] = {}
        self._marked = dict.fromkeys(STREAMS, -1)
        self._sizes = dict.fromkeys(STREAMS, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        if self._marked[stream] != at_ms:
            self._marked[stream] = at_ms
            self._append("times", b"%d %d %d\n" % (at_ms, stream, self._sizes[stream]))
        self._sizes[stream] += len(data)
        self._append(STREAMS[stream], data)

    def _append(self, name: str, data: bytes) -> None:
        if name not in self._files:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._files[name] = open(self.folder / name, "wb")  # noqa: SIM115
        self._files[name].write(data)
        self._files[name].flush()  # the viewer follows a running attempt
