"""Encrypts run ids into tokens for blind review. A token hides its run, and outlasts a restart."""

import contextlib
import os
import secrets
from functools import cache
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_KEY_BYTES = 32


@cache
def _key(store: Path) -> bytes:
    """Returns the store's key, creating it on first use. No export or bundle includes cache/."""
    path, key = store / "cache/review.key", secrets.token_bytes(_KEY_BYTES)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    # It may be there already, or the store may be read-only and take no rating.
    with contextlib.suppress(OSError), open(os.open(path, flags, 0o600), "wb") as file:
        file.write(key)
    with contextlib.suppress(OSError):
        if len(kept := path.read_bytes()) == _KEY_BYTES:
            return kept
    return key


def token_of(store: Path, run: str) -> str:
    return AESSIV(_key(store)).encrypt(run.encode(), None).hex()


def run_of(store: Path, token: str) -> str | None:
    """Returns the run id in a token, or None if this store did not issue it."""
    try:
        return AESSIV(_key(store)).decrypt(bytes.fromhex(token), None).decode()
    except (ValueError, InvalidTag):
        return None
