"""Moves a version or an episode to another store, as one archive: `bundle.json`, then every object that it needs."""

import io
import os
import re
import sqlite3
import tarfile
from pathlib import Path
from typing import BinaryIO

import orjson
import zstandard

from episodes.store import Store, catalog
from episodes.store.ledger import chain, references, tables
from versions.errors import Damaged, InputError
from versions.objects import CHUNK, TOMBSTONE, Json, Objects

FORMAT = 1
MAX_RECORD_BYTES, MAX_OBJECT_BYTES = 1 << 30, 32 << 30
_OF_AN_EPISODE = ("episode", "progress", "started", "executed", "graded", "revision", "regrade", "rating")


def _lines(store: Store, target: Json) -> list[bytes]:
    """The ledger's own lines, whose seals vouch for them."""
    pairs = [(line[:-1], orjson.loads(line)) for line in store.ledger.lines() if line.endswith(b"\n")]
    episode = target.get("episode", "")
    runs = {
        record["run"] for _, record in pairs if record["kind"] == "started" and record["episode"] == episode
    }
    own = {r["seq"]: r for _, r in pairs if r.get("episode") == episode or r.get("run") in runs}
    versions = {target["version"]} | {
        each["changes"]["graded_by"] for r in own.values() for each in r.get("revisions", ())
    }
    rosters = {r["version"]: r["seq"] for _, r in pairs if r["kind"] == "roster" and r["version"] in versions}
    return [
        line
        for line, r in pairs
        if r["seq"] in own
        or r["seq"] in rosters.values()
        or (r["kind"] == "version" and r["version"] in versions)
    ]


def write(store: Store, target: Json, path: Path) -> Json:
    if "episode" in target and store.is_running(target["episode"]):
        raise InputError(f"episode {target['episode']} is still running")
    if path.exists():
        raise InputError(f"{path} exists", "name a new file")
    objects, partial = store.objects, path.with_name(f".{path.name}.partial")
    with store.writing():
        lines = _lines(store, target)
        named = {
            reference.hash for reference in references.Walk(objects)([orjson.loads(line) for line in lines])
        }
        standing = {name: objects.successor(name) for name in sorted(named)}
        replaced = [{"was": name, "now_blob": now} for name, now in standing.items() if name != now]
        contents = {
            "format": FORMAT,
            "head": str(store.ledger.head()),
            "records": [line.decode() for line in lines],
            "replaced": replaced,
        }
        try:
            compressor = zstandard.ZstdCompressor(threads=-1, write_checksum=True)
            with (
                compressor.stream_writer(open(partial, "wb")) as packed,
                tarfile.open(fileobj=packed, mode="w|") as archive,
            ):
                _add(archive, "bundle.json", io.BytesIO(text := orjson.dumps(contents)), len(text))
                for name in dict.fromkeys(standing.values()):
                    with objects.open(name) as file:
                        _add(archive, f"objects/{name}", file, objects.size(name))
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
    return {
        "version": target["version"],
        "episode": target.get("episode"),
        "objects": len(standing),
        "bytes": path.stat().st_size,
    }


def _add(archive: tarfile.TarFile, name: str, content: BinaryIO, size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    archive.addfile(member, content)


def read(store: Store, path: Path) -> Json:
    """Everything is checked before anything is recorded. Importing twice adds nothing."""
    with store.writing():
        try:
            contents = _unpack(store.objects, path)
            records = [_checked(line.encode()) for line in contents["records"]]
            _rehearse(store.objects, records, contents["replaced"])
        except (
            Damaged,
            chain.Unknown,
            tarfile.TarError,
            zstandard.ZstdError,
            sqlite3.Error,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
        ) as error:
            raise InputError(f"{path} is not a whole, unchanged Coldbench bundle: {error}") from None
        with store.ledger.locked():
            return _record(store, records, contents)


def _unpack(objects: Objects, path: Path) -> Json:
    contents = None
    with (
        zstandard.ZstdDecompressor().stream_reader(open(path, "rb")) as packed,
        tarfile.open(fileobj=packed, mode="r|") as archive,
    ):
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if not file or member.size > (MAX_OBJECT_BYTES if contents else MAX_RECORD_BYTES):
                raise ValueError(f"{member.name[:80]!r} is no plain file, or is too large")
            if contents is None:
                if (contents := orjson.loads(file.read()))["format"] != FORMAT:
                    raise ValueError("its format needs a later release")
            elif member.name != f"objects/{objects.put_stream(iter(lambda: file.read(CHUNK), b''))}":  # noqa: B023
                raise ValueError(f"{member.name[:80]} has changed")
        packed.read(CHUNK)  # to the end, where the checksum is
    return dict(contents or {})


def _checked(line: bytes) -> Json:
    chain.link(line, "a record")
    record: Json = orjson.loads(line)
    ids = [record[key] for key in ("run", "episode") if key in record]  # they become names of files
    if record["kind"] not in ("version", "roster", *_OF_AN_EPISODE) or not all(
        re.fullmatch(r"[0-9a-f]{16}", name) for name in ids
    ):
        raise ValueError("it has a record that no bundle holds")
    if record["kind"] == "version" and record["version"] != record["manifest_doc"]:
        raise ValueError("a version is not named by its hash")
    return record


def _rehearse(objects: Objects, records: list[Json], replaced: list[Json]) -> None:
    """A record that the index can't take would make the store unreadable, and can never be removed."""
    db = sqlite3.connect(":memory:")
    db.executescript(tables.SCHEMA)
    writer = tables.Writer(db)
    for record in records:
        writer.apply(record)
    writer.flush()
    versions = {record["version"] for record in records if record["kind"] == "version"}
    if (
        not versions
        or versions != {r["version"] for r in records if r["kind"] == "roster"}
        or not {r["version"] for r in records if "version" in r} <= versions
    ):
        raise ValueError("a version is missing")
    stand_ins = {pair["was"]: pair["now_blob"] for pair in replaced}
    frozen = [record for record in records if record["kind"] in ("version", "roster")]
    for part, allowed in ((frozen, {}), (records, stand_ins)):  # a version must be whole
        for reference in references.Walk(objects, lenient=bool(allowed))(part):
            if not objects.has(reference.hash) and not objects.has(
                allowed.get(reference.hash, reference.hash)
            ):
                raise ValueError(f"object {reference.hash} is missing or was redacted")


def _record(store: Store, records: list[Json], contents: Json) -> Json:
    def identity(record: Json) -> tuple[object, ...]:
        once = record["kind"] in ("episode", "started", "executed", "graded", "revision")
        return (
            record["kind"],
            record.get("run") or record.get("episode"),
            record.get("revision"),
            None if once else record["at"],
        )

    objects, rosters = (
        store.objects,
        {r["version"]: r["roster_doc"] for r in records if r["kind"] == "roster"},
    )
    versions = [
        catalog.record(store, r["version"], r["name"], objects.get_json(rosters[r["version"]]))
        for r in records
        if r["kind"] == "version"
    ]
    episode = next((record for record in records if record["kind"] == "episode"), {})
    known = (
        {identity(orjson.loads(line)) for line in store.ledger.lines() if line.endswith(b"\n")}
        if episode
        else set()
    )
    new = [record for record in records if record["kind"] in _OF_AN_EPISODE and identity(record) not in known]
    episode |= {"bundled_from": contents["head"], "replaced": contents["replaced"]} if episode else {}
    head = store.append(*((record["kind"], tables.fields(record) | {"at": record["at"]}) for record in new))
    for pair in contents["replaced"]:
        if not objects.has(pair["was"]):
            os.makedirs(os.path.dirname(objects.place(pair["was"])), exist_ok=True)
            Path(objects.place(pair["was"]) + TOMBSTONE).write_text(pair["now_blob"] + "\n")
    version = episode.get("version") or versions[0]["version"]
    return {
        "version": version,
        "episode": episode.get("episode"),
        "imported": sum(r["kind"] == "graded" for r in new),
        "head": str(head),
    }
