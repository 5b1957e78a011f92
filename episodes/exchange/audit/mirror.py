"""Copies a published site to this machine, checking each file against the site's list and its signature."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import orjson
from blake3 import blake3

from episodes.exchange.audit.remote import Absent, Remote, TooLong
from episodes.exchange.publish import signing, site_list
from episodes.exchange.publish.site_list import File, SiteList
from episodes.records.kinds import Line
from episodes.store.ledger import references
from episodes.store.ledger.chain import Head, Ledger
from episodes.store.ledger.verify import WITHHELD
from episodes.transcript import published_copy
from versions.errors import InputError
from versions.files import tree
from versions.files.capture import MAX_FROZEN_ENTRIES
from versions.files.objects import HASH, TOMBSTONE, Objects, digest, hash_file

_STORE_PATH = re.compile(
    rf"ledger\.jsonl|{re.escape(WITHHELD)}|objects/[0-9a-f]{{2}}/[0-9a-f]{{62}}(\{TOMBSTONE})?"
    rf"|{published_copy.FOLDER}/[0-9a-f]{{16}}\.json"
)
MOST_ENTRIES = 2 * MAX_FROZEN_ENTRIES  # a start, and all that an agent can add
_FIRST_RELEASE = "0.1.0"
_AT_ONCE = 8
_MOST_PROBLEMS = 100
_SMALL = 1 << 16  # bytes of a signature, a head or a tombstone


@dataclass
class Mirror:
    remote: Remote
    folder: Path
    listed: SiteList | None = None  # None for a site of the first release
    head: Head | None = None  # that the site claims
    signer: str | None = None  # the fingerprint of the key that signed the list
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    # Listed pages lie end to end in one file, as making and removing one for each took most of an audit's time.
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)  # each page's offset and size

    @property
    def pages_file(self) -> Path:
        return self.folder / "listed-pages"

    @property
    def store(self) -> Path:
        return self.folder / "store"

    def place(self, path: str) -> Path:
        """Only the ledger, objects and transcripts get into the store, so that a site can't bring an index of its own."""
        return (
            self.store / path
            if _STORE_PATH.fullmatch(path)
            else self.folder / "pages" / digest(path.encode())
        )

    def page(self, path: str) -> bytes | None:
        """Returns a page's bytes. Where the site has no list, it is fetched now."""
        if not self.listed:
            return self.place(path).read_bytes() if self.has(path) else None
        if path not in self.spans:
            return None
        with open(self.pages_file, "rb", buffering=0) as pages:
            return os.pread(pages.fileno(), self.spans[path][1], self.spans[path][0])

    def has(self, path: str) -> bool:
        """Fetches a file of a site that has no list, unless it is here already."""
        return self.place(path).exists() or self.fetch(path, self.remote.most_bytes)

    def fetch(self, path: str, most_bytes: int) -> bool:
        try:
            self.remote.fetch(path, self.place(path), most_bytes)
        except Absent:
            return False
        except TooLong:
            raise InputError(f"the site's {path} is larger than the limit of {most_bytes:,} bytes") from None
        return True

    def fault(self, problem: str) -> None:
        if len(self.problems) <= _MOST_PROBLEMS:
            self.problems.append(problem if len(self.problems) < _MOST_PROBLEMS else "and more")


def download(remote: Remote, folder: Path, signers: list[str] | None) -> Mirror:
    """`signers` has the public keys of which one must have signed the site."""
    mirror = Mirror(remote, folder)
    (mirror.store / "objects").mkdir(parents=True)
    if mirror.fetch(site_list.NAME, site_list.MAX_BYTES):
        _by_its_list(mirror, signers)
    else:
        _by_its_ledger(mirror, signers)
    return mirror


def _by_its_list(mirror: Mirror, signers: list[str] | None) -> None:
    try:
        mirror.listed = listed = site_list.read(mirror.place(site_list.NAME))
        mirror.head = Head.parse(listed.head)
    except (ValueError, InputError) as error:
        mirror.fault(f"{site_list.NAME} is not a list of a site that this release can read: {error}")
        return
    _check_signature(mirror, listed, signers)
    mirror.remote.refuse_over(sum(file.bytes for file in listed.files))
    if len({file.path for file in listed.files}) < len(listed.files):
        mirror.fault(f"{site_list.NAME} lists a file twice")
        return
    offsets = itertools.accumulate((file.bytes for file in listed.files), initial=0)
    placed = zip(listed.files, offsets, strict=False)
    with open(mirror.pages_file, "wb") as pages, ThreadPoolExecutor(_AT_ONCE) as pool:
        each = map if mirror.remote.is_a_folder else pool.map  # threads help only while waiting for a network
        for batch in itertools.batched(placed, 1000):
            for problem in filter(
                None, each(lambda pair: _copy(mirror, pair[0], pair[1], pages.fileno()), batch)
            ):
                mirror.fault(problem)


def _copy(mirror: Mirror, file: File, offset: int, pages: int) -> str | None:
    try:
        if _STORE_PATH.fullmatch(file.path):
            mirror.remote.fetch(file.path, place := mirror.place(file.path), file.bytes)
            is_the_same = hash_file(place) == file.blake3
        else:
            is_the_same = _copy_page(mirror, file, offset, pages) == file.blake3
    except Absent:
        return f"{file.path} is missing"
    except TooLong:
        is_the_same = False
    return None if is_the_same else f"{file.path} has been changed since the site was made"


def _copy_page(mirror: Mirror, file: File, offset: int, pages: int) -> str:
    """Returns the page's hash."""
    hasher, size = blake3(), 0
    for chunk in mirror.remote.chunks(file.path, file.bytes):
        hasher.update(chunk)
        size += os.pwrite(pages, chunk, offset + size)
    mirror.spans[file.path] = offset, size
    return hasher.hexdigest()


def _check_signature(mirror: Mirror, listed: SiteList, signers: list[str] | None) -> None:
    file, signature = mirror.place(site_list.NAME), mirror.place(site_list.SIGNATURE)
    if not (listed.signed and mirror.fetch(site_list.SIGNATURE, _SMALL)):
        if listed.signed:
            mirror.fault(f"the site was signed, and {site_list.SIGNATURE} is missing")
        else:
            _unsigned(mirror, signers)
        return
    mirror.signer = signing.made_by(file, signature)
    if not mirror.signer:
        mirror.fault(f"the signature is not of this {site_list.NAME}")
    elif signers is None:
        mirror.unchecked.append(
            f"who signed it: the key is {mirror.signer}; give the publisher's with --signer"
        )
    elif not signing.is_by_one_of(signers, file, signature):
        mirror.fault(f"the site was signed with the key {mirror.signer}, which is not the one given")


def _unsigned(mirror: Mirror, signers: list[str] | None) -> None:
    if signers is None:
        mirror.unchecked.append(
            "who published it: the site is unsigned, so whoever serves it could have made it all"
        )
    else:
        mirror.fault("the site is unsigned, and a signer was asked for")


def _by_its_ledger(mirror: Mirror, signers: list[str] | None) -> None:
    """Downloads a site of the first release, which has no list of files, by following its ledger."""
    if not mirror.fetch("ledger.jsonl", mirror.remote.most_bytes):
        raise InputError(
            "there is no Coldbench site there", "give the address of its front page, beside ledger.jsonl"
        )
    _unsigned(mirror, signers)
    mirror.unchecked.append(
        "its pages, beyond each run's outcome and the scores in JSON: the site has no list of its files"
    )
    try:
        mirror.head = Head.parse(
            mirror.place("head.txt").read_text(errors="replace") if mirror.fetch("head.txt", _SMALL) else ""
        )
    except InputError:
        mirror.fault("head.txt is missing, or holds no head")
    has_withheld = mirror.fetch(WITHHELD, site_list.MAX_BYTES)
    withheld = set(mirror.place(WITHHELD).read_text(errors="replace").split()) if has_withheld else set()
    objects = Objects(mirror.store)
    walk, has_later_release = references.Walk(objects, lenient=True), False
    for line in Ledger(mirror.store / "ledger.jsonl").lines():
        with contextlib.suppress(orjson.JSONDecodeError):  # `verify` will name it
            for _, name in walk(record := orjson.loads(line)):
                _fetch_object(mirror, name, withheld)
            has_later_release |= record.get("release", _FIRST_RELEASE) != _FIRST_RELEASE
    if has_later_release or mirror.fetch("static/address.js", _SMALL):
        mirror.fault(f"{site_list.NAME} is missing, and every release but the first writes it")


def _fetch_object(mirror: Mirror, name: str, withheld: set[str]) -> None:
    while HASH.fullmatch(name) and name not in withheld:
        path = f"objects/{name[:2]}/{name[2:]}"
        tombstone = mirror.place(path + TOMBSTONE)
        if tombstone.exists() or mirror.has(path) or not mirror.fetch(path + TOMBSTONE, _SMALL):
            return
        name = tombstone.read_text(errors="replace").strip()


def refuse_huge_trees(mirror: Mirror, records: Iterable[Line]) -> None:
    """Raises if a tree expands to too many entries, as a few small trees that name each other can."""
    objects = Objects(mirror.store)

    @functools.cache
    def entries_in(name: str) -> int:
        entries = tree.read(objects, name).values() if objects.has(objects.successor(name)) else ()
        return len(entries) + sum(entries_in(entry.hash) for entry in entries if entry.kind == tree.FOLDER)

    for key, name in references.Walk(objects, lenient=True)(list(records)):
        if key.endswith("_tree") and entries_in(name) > MOST_ENTRIES:
            raise InputError(f"the folder {name} unfolds into more than {MOST_ENTRIES:,} entries")
