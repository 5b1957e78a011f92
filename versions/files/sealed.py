"""Encodes a cache's plain values with a checksum, so that a damaged or misplaced one reads as absent."""

import marshal
from typing import Any

from blake3 import blake3

_FORMAT = 4  # marshal's, which loads many small values several times faster than JSON or a tree's rows
_SEAL_BYTES = 32


def dumps(key: bytes, value: Any) -> bytes:
    """Returns bytes that `loads` accepts only under the same key."""
    body = marshal.dumps(value, _FORMAT)
    return _seal(key, body) + body


def loads(key: bytes, data: bytes) -> Any:
    """Returns the value, or None unless `data` is just what `dumps` made for this key."""
    body = memoryview(data)[_SEAL_BYTES:]
    return marshal.loads(body) if data[:_SEAL_BYTES] == _seal(key, body) else None


def _seal(key: bytes, body: bytes | memoryview) -> bytes:
    return blake3(key + b"\0").update(body).digest()
