"""The tokens that stand for runs under review. A token is the run's id, encrypted, so it outlasts a restart."""

import contextlib
import hmac
import os
import secrets
from functools import cache
from pathlib import Path

from blake3 import blake3

_KEY_BYTES, _TAG_BYTES = 32, 8


@cache
def _key(store: Path) -> bytes:
    """Returns the store's key. It lies among the caches, which no export or bundle takes."""
    path, key = store / "cache/review.key", secrets.token_bytes(_KEY_BYTES)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    # It may be there already, or the store may be read-only and take no rating.
    with contextlib.suppress(OSError), open(os.open(path, flags, 0o600), "wb") as file:
        file.write(key)
    with contextlib.suppress(OSError):
        if len(kept := path.read_bytes()) == _KEY_BYTES:
            return kept
    return key


def _tag(store: Path, run: bytes) -> bytes:
    return blake3(b"tag" + run, key=_key(store)).digest(_TAG_BYTES)


def _masked(store: Path, tag: bytes, data: bytes) -> bytes:
    mask = blake3(b"mask" + tag, key=_key(store)).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, mask, strict=True))


def token_of(store: Path, run: str) -> str:
    tag = _tag(store, run.encode())
    return (tag + _masked(store, tag, run.encode())).hex()


def run_of(store: Path, token: str) -> str | None:
    try:
        data = bytes.fromhex(token)
    except ValueError:
        return None
    tag = data[:_TAG_BYTES]
    run = _masked(store, tag, data[_TAG_BYTES:])
    return run.decode() if hmac.compare_digest(tag, _tag(store, run)) else None
