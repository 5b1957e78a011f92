"""Reads a data set's file, plain or gzipped, within a size limit."""

import gzip
import io
import zlib
from pathlib import Path

from versions import text
from versions.errors import InputError


def read(source: Path, limit: int) -> bytes:
    data = text.read_bytes(source, limit)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = text.read_up_to(gzip.GzipFile(fileobj=io.BytesIO(data)), limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{source} is a damaged gzip file: {error}") from None
        if len(data) > limit:
            raise InputError(f"{source} unpacks to more than the limit of {limit >> 20} MiB")
    return data
