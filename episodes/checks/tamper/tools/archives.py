"""Lists the files of a stored .deb or wheel, with their hashes."""

import base64
import csv
import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from typing import BinaryIO

import zstandard

from versions.files.objects import Objects

type Hashes = dict[str, str]  # by path

_AR_START, _AR_HEADER = 8, 60
# What reading a damaged or encrypted archive can raise.
UNREADABLE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    RuntimeError,
    ValueError,
)


def hash_of(chunks: Iterable[bytes]) -> str:
    """Returns a hash as a wheel's RECORD writes it."""
    found = hashlib.sha256()
    for chunk in chunks:
        found.update(chunk)
    return f"sha256={base64.urlsafe_b64encode(found.digest()).rstrip(b'=').decode()}"


def in_wheel(objects: Objects, wheel: str) -> Hashes:
    """Returns the paths as they lie under the folder that each is installed in. A broken wheel has none."""
    try:
        with objects.open(wheel) as file, zipfile.ZipFile(file) as archive:
            records = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", name)]
            lines = archive.read(records[0]).decode().splitlines()
    except (zipfile.BadZipFile, IndexError, ValueError):
        return {}
    return {re.sub(r"^[^/]+\.data/\w+/", "", row[0]): row[1] for row in csv.reader(lines) if len(row) > 1}


def in_deb(objects: Objects, deb: str) -> Hashes:
    """Returns the paths from the root. A symbolic link has its target in place of a hash."""
    found: Hashes = {}
    with objects.open(deb) as file, tarfile.open(fileobj=files_of_deb(file), mode="r|*") as archive:
        for member in archive:
            path = member.name.removeprefix("./")
            if member.issym():
                found[path] = member.linkname
            elif member.islnk():
                found[path] = found.get(member.linkname.removeprefix("./"), "")
            elif content := archive.extractfile(member):
                found[path] = hash_of([content.read()])
    return found


def files_of_deb(deb: BinaryIO) -> BinaryIO:
    """Returns the tarball of a package's files, in a form that `tarfile` can stream."""
    deb.seek(_AR_START)
    while not (header := deb.read(_AR_HEADER)).startswith(b"data.tar"):
        size = int(header[48:58])
        deb.seek(size + size % 2, 1)
    is_zstd = header[:16].rstrip(b" /").endswith(b".zst")
    return zstandard.ZstdDecompressor().stream_reader(deb) if is_zstd else deb
