"""Reads the members of a tar archive, plain or compressed, and puts their content straight into objects."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, Self

import zstandard

from versions.errors import InputError
from versions.files import capture, tree
from versions.files.objects import CHUNK, Objects
from versions.files.tree import Entry

_ZSTD = b"\x28\xb5\x2f\xfd"
_SKIPPABLE_FRAME = b"\x2a\x4d\x18"  # after its first byte
_BROKEN = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, ValueError)

type _Stream = IO[bytes] | gzip.GzipFile


class Member(NamedTuple):
    path: bytes  # with no slash in front; never the archive's own root
    header: tarfile.TarInfo
    entry: Entry | None  # for a file, a symbolic link or a folder


class _CheckedHeader(tarfile.TarInfo):
    """Raises on a damaged header, which tarfile would otherwise take for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if any(buf):
                raise tarfile.ReadError(str(error)) from None
            raise


def members(objects: Objects, path: Path) -> Iterator[Member]:
    for name, header, content in headers(path):
        yield Member(name, header, _entry(objects, header, content))


def headers(path: Path) -> Iterator[tuple[bytes, tarfile.TarInfo, Iterator[bytes] | None]]:
    """Yields each member's path, its header and, for a file, its content, which lasts until the next member."""
    size = 0
    with _opened(path) as stream, tarfile.open(fileobj=stream, mode="r|", tarinfo=_CheckedHeader) as archive:
        for count, header in enumerate(archive):
            require_within_limits(path, count, size := size + header.size)
            if name := inner_path(header.name, path):
                file = archive.extractfile(header) if header.isfile() else None
                yield name, header, _chunks(file, path) if file else None


def plain_chunks(path: Path) -> Iterator[bytes]:
    """Yields the bytes of an archive, decompressed."""
    with _opened(path) as stream:
        yield from _chunks(stream, path)


def is_empty(path: Path) -> bool:
    with _opened(path) as stream:
        return not stream.read(1)


def require_within_limits(origin: Path, count: int, size: int) -> None:
    if count > capture.MAX_FROZEN_ENTRIES or size > capture.MAX_FROZEN_BYTES:
        raise InputError(
            f"{origin} holds more than {capture.MAX_FROZEN_ENTRIES:,} files or {capture.MAX_FROZEN_BYTES >> 30} GiB"
        )


def inner_path(name: str, origin: Path) -> bytes:
    parts = [part for part in os.fsencode(name).split(b"/") if part not in (b"", b".")]
    if (
        b".." in parts
        or len(parts) > tree.MAX_DEPTH
        or any(len(part) > 255 or b"\0" in part for part in parts)
    ):
        raise InputError(f"{origin} holds {name[:200]!r}, which leads outside it or is too long or deep")
    return b"/".join(parts)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_BROKEN, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:  # gzip and bz2 give theirs no number
            raise
        raise InputError(f"{path} is not a whole tar archive: {error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[_Stream]:
    with _reading(path), open(path, "rb") as file, _decompressed(file) as stream:
        yield stream


def _chunks(stream: _Stream, origin: Path) -> Iterator[bytes]:
    with _reading(origin):
        while chunk := stream.read(CHUNK):
            yield chunk


def _decompressed(file: io.BufferedReader) -> _Stream:
    """Returns the decompressed bytes. tarfile would stop after the first of a seekable layer's streams."""
    start = file.peek(tarfile.BLOCKSIZE)
    if start.startswith(b"\x1f\x8b\x08"):
        return gzip.GzipFile(fileobj=file)
    if start.startswith(_ZSTD) or start[1:4] == _SKIPPABLE_FRAME:
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.BZ2File(file)
    if start.startswith((b"\xfd7zXZ", b"\x5d\x00\x00\x80")):
        return lzma.LZMAFile(file)
    return file


def _entry(objects: Objects, header: tarfile.TarInfo, content: Iterator[bytes] | None) -> Entry | None:
    if header.isdir():
        return tree.write(objects, {})
    if header.issym() and header.linkname:
        return Entry(tree.LINK, objects.put(target := os.fsencode(header.linkname)), len(target))
    if content is None:
        return None
    name = objects.put(b"".join(content)) if header.size < CHUNK else objects.put_stream(content)
    return Entry(tree.EXECUTABLE if header.mode & 0o100 else tree.FILE, name, header.size)
