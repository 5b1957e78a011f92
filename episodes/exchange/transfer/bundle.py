"""Moves a version or an episode to another store, as one archive: `bundle.json`, then every object that it needs."""

import io
import re
import tarfile
from pathlib import Path
from typing import BinaryIO, TypedDict

import orjson
import zstandard

from episodes.exchange.transfer import merging
from episodes.records.kinds import Episode, Line, Replacement, Version
from episodes.store import Store, catalog, runs
from episodes.store.ledger import chain, references, tables
from versions.errors import Damaged, InputError
from versions.files.objects import CHUNK, Objects
from versions.model.roster import read_roster

FORMAT = 1
MAX_RECORD_BYTES, MAX_OBJECT_BYTES = 1 << 30, 32 << 30
_OF_AN_EPISODE = (
    "episode",
    "progress",
    "exclusion",
    "started",
    "executed",
    "graded",
    "revision",
    "regrade",
    "rating",
    "curve",
)


class Contents(TypedDict):
    """bundle.json."""

    format: int
    head: str  # of the store that it came from
    records: list[str]  # the ledger's own lines, whose seals vouch for them
    replaced: list[Replacement]


class Packed(TypedDict):
    version: str
    episode: str | None
    objects: int
    bytes: int


class Unpacked(TypedDict):
    version: str
    episode: str | None
    imported: int  # runs that the store did not have
    conflicts: list[merging.LeftOut]
    head: str


def _with_reused_episodes(store: Store, episode: str) -> set[str]:
    """Returns an episode, those whose runs it reused, and so on. Each goes whole, so no attempt is left out."""
    found, waiting = {episode}, [episode]
    while waiting:
        lenders = set(runs.reused_from(store, waiting.pop())) - found
        found |= lenders
        waiting += lenders
    return found


def _lines(store: Store, version: str, episodes: set[str]) -> list[bytes]:
    """Returns the lines of the ledger that a version and some episodes need."""
    pairs: list[tuple[bytes, Line]] = [
        (line[:-1], orjson.loads(line)) for line in store.ledger.lines() if line.endswith(b"\n")
    ]
    started = {r["run"] for _, r in pairs if r["kind"] == "started" and r["episode"] in episodes}
    own = {r["seq"]: r for _, r in pairs if r.get("episode") in episodes or r.get("run") in started}
    graders = {each["changes"]["graded_by"] for r in own.values() for each in r.get("revisions", ())}
    graders |= {r["checked_by"] for r in own.values() if r["kind"] == "curve"}
    versions = {version} | graders | {r["version"] for r in own.values() if r["kind"] == "episode"}
    rosters = {r["version"]: r["seq"] for _, r in pairs if r["kind"] == "roster" and r["version"] in versions}
    return [
        line
        for line, r in pairs
        if r["seq"] in own
        or r["seq"] in rosters.values()
        or (r["kind"] == "version" and r["version"] in versions)
    ]


def write(store: Store, target: Episode | Version, path: Path) -> Packed:
    episode = target["episode"] if "episode" in target else None
    episodes = _with_reused_episodes(store, episode) if episode else set()
    if running := next(filter(store.is_running, episodes), None):
        raise InputError(f"episode {running} is still running")
    if path.exists():
        raise InputError(f"{path} exists", "name a new file")
    objects, partial = store.objects, path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    with store.reading():
        lines = _lines(store, target["version"], episodes)
        named = {
            reference.hash for reference in references.Walk(objects)([orjson.loads(line) for line in lines])
        }
        standing = {name: objects.successor(name) for name in sorted(named)}
        replaced = [Replacement(was=name, now_blob=now) for name, now in standing.items() if name != now]
        contents: Contents = {
            "format": FORMAT,
            "head": str(store.ledger.head()),
            "records": [line.decode() for line in lines],
            "replaced": replaced,
        }
        try:
            partial.touch(0o600, exist_ok=False)  # it holds hidden files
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
        "episode": episode,
        "objects": len(standing),
        "bytes": path.stat().st_size,
    }


def _add(archive: tarfile.TarFile, name: str, content: BinaryIO, size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    archive.addfile(member, content)


def read(store: Store, path: Path) -> Unpacked:
    """Imports a bundle, checking everything before recording anything. Importing twice adds nothing."""
    with store.writing():
        try:
            contents = _unpack(store.objects, path)
            records = [_checked(line.encode()) for line in contents["records"]]
            _validate(store.objects, records, contents["replaced"])
        except (
            Damaged,
            chain.Unknown,
            tarfile.TarError,
            zstandard.ZstdError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
        ) as error:
            raise InputError(f"{path} is not a whole, unchanged Coldbench bundle: {error}") from None
        with store.ledger.locked():
            return _record(store, records, contents)


def _unpack(objects: Objects, path: Path) -> Contents:
    contents: Contents | None = None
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
    if contents is None:
        raise ValueError("it is empty")
    return contents


def _checked(line: bytes) -> Line:
    chain.link(line, "a record")
    record: Line = orjson.loads(line)
    # These become file names.
    ids = [name for name in (record.get("run"), record.get("episode")) if name is not None]
    if record["kind"] not in ("version", "roster", *_OF_AN_EPISODE) or not all(
        re.fullmatch(r"[0-9a-f]{16}", name) for name in ids
    ):
        raise ValueError("it has a record that no bundle holds")
    if record["kind"] == "version" and record["version"] != record["manifest_doc"]:
        raise ValueError("a version is not named by its hash")
    return record


def _validate(objects: Objects, records: list[Line], replaced: list[Replacement]) -> None:
    """Raises ValueError unless all the records can be imported: a bad one would break the store for good."""
    tables.try_out(records)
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


def _record(store: Store, records: list[Line], contents: Contents) -> Unpacked:
    objects = store.objects
    episode = None  # the last, as the others are those whose runs it reused
    for episode in (record for record in records if record["kind"] == "episode"):
        episode["bundled_from"] = contents["head"]
    if episode:
        episode["replaced"] = contents["replaced"]
    offered = [record for record in records if record["kind"] in _OF_AN_EPISODE]
    new, left_out = merging.merge(store.records() if offered else (), offered)
    if left_out:
        _require_explained(store, new, contents["replaced"])
        _require_reused(new, left_out)
    rosters = {r["version"]: r for r in records if r["kind"] == "roster"}
    versions = [record for record in records if record["kind"] == "version"]
    for version in versions:
        last = rosters[version["version"]]
        roster = read_roster(objects, last["roster_doc"])
        catalog.record(store, version["version"], version["name"], roster, frozen_at=last["at"])
    objects.commit()
    head = store.ledger.append(
        *((record["kind"], tables.fields(record) | {"at": record["at"]}) for record in new)
    )
    for pair in contents["replaced"]:
        if not objects.has(pair["was"]):
            objects.write_tombstone(pair["was"], pair["now_blob"])
    return {
        "version": (episode or versions[0])["version"],
        "episode": episode["episode"] if episode else None,
        "imported": sum(record["kind"] == "graded" for record in new),
        "conflicts": left_out,
        "head": str(head),
    }


def _require_explained(store: Store, new: list[Line], replaced: list[Replacement]) -> None:
    """Raises if the import would leave a tombstone whose redaction was left out, which `verify` would refuse."""
    explained = {pair["was"] for record in (*store.records(), *new) for pair in record.get("replaced", ())}
    if any(pair["was"] not in explained and not store.objects.has(pair["was"]) for pair in replaced):
        raise InputError(
            "nothing was imported: the bundle needs a redaction that conflicts with this store's revisions",
            "import it into another --store",
        )


def _require_reused(new: list[Line], left_out: list[merging.LeftOut]) -> None:
    lost = {each["run"] for each in left_out if each["kind"] == "started"}
    if any(lost.intersection(record.get("reused", ())) for record in new):
        raise InputError(
            "nothing was imported: the episode reused an attempt for which this store has made another",
            "import it into another --store",
        )
