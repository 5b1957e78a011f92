"""Plans a withdrawal: replacing a run's whole screenshot, output, file or folder with a placeholder."""

import os
import struct
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from episodes.records.check_result import CheckResult
from episodes.records.run import Run
from episodes.revisions.redaction import removal
from episodes.revisions.redaction.holders import Holders
from episodes.revisions.redaction.removal import Effect, Removal
from episodes.store import Store, amendments, find
from episodes.store.ledger import references
from episodes.store.ledger.references import Reference
from episodes.workspace import system_changes
from versions.errors import InputError
from versions.files import stamps, tree
from versions.files.objects import Objects, digest
from versions.units import plural

NOTICE = b"[withdrawn]\n"
_OUTPUTS = ("stdout", "stderr", "answer", "traffic")
_MOST_CANDIDATES = 20
# How gzip, zip, bzip2, xz, zstd, 7z, PNG, JPEG, GIF, PDF, git's packs, zlib and UTF-16 begin.
_OPAQUE = (
    *(b"\x1f\x8b", b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"\x89PNG"),
    *(b"\xff\xd8\xff", b"GIF8", b"%PDF", b"PACK\0", b"x\x01", b"x\x9c", b"x\xda", b"\xff\xfe", b"\xfe\xff"),
)


def plan(store: Store, run: Run, what: str, even_frozen: bool) -> Removal:
    """Finds the objects that `what` means, and all that holds them. It changes nothing."""
    objects, chosen = store.objects, _chosen(store, run, what)
    standing = {objects.successor(each.hash): each.key for each in chosen}
    going = {name: key for name, key in standing.items() if name != digest(_placeholder(key))}
    holders = Holders(store, going)
    versions = [find.label(version) for version in holders.versions()]
    if versions and not even_frozen:
        raise InputError(
            f"nothing was withdrawn: the same bytes are part of {', '.join(versions)}, which could not be run again."
            " If the secret is there too, withdraw it even from frozen versions",
            "add --even-frozen",
        )
    below = [objects.successor(each.hash) for each in references.Walk(objects)(_as_value(going))]
    below = [name for name in below if name not in going and name not in (tree.EMPTY, digest(NOTICE))]
    kept, stand_ins = _still_named(store, going) if below else (set(), set())
    # A redacted file's replacement is named by a revision, so it too needs a tombstone.
    replacements: dict[str, Iterable[bytes]] = {
        name: [b""] for name in reversed(below) if name in stand_ins and name not in kept
    }
    replacements |= _without_stamps(objects, run, what)
    replacements |= {name: [_placeholder(key)] for name, key in going.items()}
    effect: Effect = {
        "objects": len(replacements),
        "runs": removal.touched(store, holders),
        "versions": versions,
        "leftovers": len(set(below) - kept - stand_ins),
        "stays": _stays(store, chosen, kept.intersection(below), going),
        "unreachable": candidates(store, run, but=going),
    }
    return Removal(replacements, effect)


def _as_value(objects: dict[str, str]) -> list[dict[str, str]]:
    return [{key: name} for name, key in objects.items()]


def _chosen(store: Store, run: Run, what: str) -> list[Reference]:
    """Resolves `what`: capture:N, check:N, output:NAME, a workspace path or a machine's absolute path."""
    found = _parts(store, run).get(what)
    if found is None and what and (workspace := run.get("workspace_tree")):
        path = _path(what)
        if path and what.startswith("/"):
            workspace = system_changes.root_left(store.objects, run) or workspace
        entry = tree.find(store.objects, workspace, path) if path else None
        if entry or not path:
            is_a_folder = not entry or entry.kind == tree.FOLDER
            found = [Reference("_tree" if is_a_folder else "_blob", entry.hash if entry else workspace)]
            found += _parts(store, run).get("output:curve", ())  # which has the file's earlier forms
    if found is None:
        such = ", ".join(
            [*candidates(store, run), *(n for n in _parts(store, run) if "capture" not in n)][:20]
        )
        raise InputError(
            f"run {run['run']} has no such thing to withdraw. Give a path in its workspace"
            + (f", or one of {such}" if such else "")
        )
    if not (found := [each for each in found if each.hash != tree.EMPTY]):
        raise InputError("that is empty, so there is nothing to withdraw")
    return found


def _path(what: str) -> bytes:
    return b"/".join(name for name in os.fsencode(what).split(b"/") if name not in (b"", b"."))


def _parts(store: Store, run: Run) -> dict[str, list[Reference]]:
    """Returns what can be withdrawn besides files. Numbers match the run's URLs, then earlier gradings."""
    checks: list[CheckResult] = list(run.get("checks", []))
    for revision in reversed(amendments.revisions_of(store, run["run"])):
        if "checks" in revision["changes"]:
            checks += revision["before"]["checks"]
    captures = (capture for check in checks for capture in check.get("captures", ()))
    own = {each.key: each for each in references.direct(dict(run))}
    parts = {f"capture:{n}": list(references.direct(capture)) for n, capture in enumerate(captures)}
    parts |= {f"output:{name}": [own[f"{name}_blob"]] for name in _OUTPUTS if f"{name}_blob" in own}
    parts |= {"output:logs": [own["logs_tree"]]} if "logs_tree" in own else {}
    if points := [each for each in references.direct(run.get("curves")) if each.key == "points_tree"]:
        parts["output:curve"] = points
    for n, check in enumerate(checks):
        printed = [each for each in references.direct(check) if each.key not in ("image_blob", "fonts_blob")]
        if printed:
            parts[f"check:{n}"] = printed
    return parts


def _placeholder(key: str) -> bytes:
    """Returns what readers get in place of a withdrawn object. It has the format that they expect."""
    if key.endswith("_tree") or key == "traffic_blob":
        return b""
    if key.endswith("_doc"):
        return b"[]"
    return _grey_image() if key == "image_blob" else NOTICE


def _grey_image(width: int = 64, height: int = 40) -> bytes:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\x80" * width) * height, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def _still_named(store: Store, going: dict[str, str]) -> tuple[set[str], set[str]]:
    """Returns what records will name once some objects have gone, and what revisions name as stand-ins."""
    objects, records = store.objects, list(store.records())
    named, stand_ins, seen = set[str](), set[str](), set[Reference]()
    waiting = list(references.direct(records))
    while waiting:
        key, name = reference = waiting.pop()
        if reference in seen or (name := objects.successor(name)) in going:
            continue
        seen.add(reference)
        (stand_ins if key == "now_blob" else named).add(name)
        if key.endswith("_tree"):
            entries = tree.read(objects, name).values()
            waiting += [Reference("_tree" if tree.subtree(e) else "_blob", e.hash) for e in entries]
        elif key.endswith("_doc"):
            waiting += references.direct(objects.get_json(name))
    return named, stand_ins


def _without_stamps(objects: Objects, run: Run, what: str) -> dict[str, Iterable[bytes]]:
    """Returns the run's list of modes and times without the names below a withdrawn folder."""
    if not (blob := run.get("stamps_blob")):
        return {}
    stamp = root = stamps.read(objects, blob)
    for name in filter(None, _path(what).split(b"/")):
        if name not in stamp.inside:
            return {}
        stamp = stamp.inside[name]
    if not stamp.inside:
        return {}
    stamp.inside.clear()
    return {objects.successor(blob): [stamps.listing(root)]}


def _stays(store: Store, chosen: list[Reference], kept: set[str], going: dict[str, str]) -> list[str]:
    objects = store.objects
    paths = [
        tree.path_text(path)
        for folder in chosen
        if folder.key == "_tree"
        for path, entry in tree.walk(objects, folder.hash)
        if entry.kind != tree.FOLDER and objects.successor(entry.hash) in kept
    ]
    if not paths:
        return []
    holders = Holders(store, kept, beyond=going)
    others = [find.label(version) for version in holders.versions()]
    others += [f"run {each['run'][:12]}" for each in removal.touched(store, holders)]
    return [
        f"The bytes of {plural(len(paths), 'file')} below it stay, because they are also part of"
        f" {_some(others) or 'a build'}: {_some(paths)}."
    ]


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")


def candidates(store: Store, run: Run, but: Iterable[str] = (), most_entries: int | None = None) -> list[str]:
    """Lists the parts of a run that a text search can't read: screenshots, `.git` and packed files."""
    if run.get("withheld"):
        return []
    objects = store.objects
    gone = {*but, tree.EMPTY, digest(_grey_image())}
    found = [
        name
        for name, parts in _parts(store, run).items()
        if name.startswith("capture:") and objects.successor(parts[0].hash) not in gone
    ]
    entries = islice(_breadth_first(objects, run.get("workspace_tree"), gone), most_entries)
    paths = (tree.path_text(path) for path, entry in entries if _is_opaque(objects, path, entry))
    found += islice(paths, _MOST_CANDIDATES + 1)
    return found if len(found) <= _MOST_CANDIDATES else [*found[:_MOST_CANDIDATES], "..."]


def _breadth_first(objects: Objects, root: str | None, gone: set[str]) -> Iterator[tuple[bytes, tree.Entry]]:
    waiting = deque([(b"", root)] if root and objects.successor(root) not in gone else [])
    while waiting:
        prefix, folder = waiting.popleft()
        for name, entry in tree.read(objects, folder).items():
            if objects.successor(entry.hash) not in gone:
                yield prefix + name, entry
                if entry.kind == tree.FOLDER and name != b".git":
                    waiting.append((prefix + name + b"/", entry.hash))


def _is_opaque(objects: Objects, path: bytes, entry: tree.Entry) -> bool:
    if not entry.is_file:
        return entry.kind == tree.FOLDER and os.path.basename(path) == b".git"
    if not objects.has(objects.successor(entry.hash)):  # as in an export
        return False
    with objects.open(entry.hash) as file:
        return file.read(8).startswith(_OPAQUE)
