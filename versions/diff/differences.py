"""What differs between two versions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from versions import units
from versions.diff import text_diff
from versions.files import tree
from versions.files.objects import Objects, is_withheld

MAX_COMPARED_BYTES = 16 << 20
MAX_LISTED_BYTES = 512 << 10  # a larger file is compared only by itself
_KINDS = {
    tree.FILE: "a file",
    tree.EXECUTABLE: "an executable file",
    tree.LINK: "a link",
    tree.FOLDER: "an empty folder",
}


@dataclass(frozen=True)
class Difference:
    path: str
    change: str  # added, removed or changed
    detail: str = ""
    before: str | None = None  # the objects that hold the content
    after: str | None = None


def of_versions(objects: Objects, before: str, after: str) -> list[Difference]:
    return of_manifests(objects, objects.get_json(before), objects.get_json(after))


def of_manifests(
    objects: Objects, before: Mapping[str, object], after: Mapping[str, object]
) -> list[Difference]:
    found = [d for d in _values(objects, "", before, after) if d.path.split("/")[2:] != ["base_hash"]]
    # A start is made from other things. It is news only when none of those explains it.
    places = [(difference, difference.path.split("/")) for difference in found]
    explained = {
        parts[1] for _, parts in places if parts[2:3] == ["files"] or parts[2:5:2] == ["starts", "files"]
    }
    return [d for d, parts in places if not (parts[2:5:2] == ["starts", "start"] and parts[1] in explained)]


def of_trees(
    objects: Objects, before: str | None, after: str | None, prefix: str = ""
) -> Iterator[Difference]:
    return (of_change(change, prefix) for change in tree.changes(objects, before, after))


def of_change(change: tree.Change, prefix: str = "") -> Difference:
    path, old, new = change
    detail = f"was {_KINDS[old.kind]}, is {_KINDS[new.kind]}" if old and new and old.kind != new.kind else ""
    return Difference(
        prefix + tree.path_text(path), _change(old, new), detail, old and old.hash, new and new.hash
    )


def _change(before: object, after: object) -> str:
    return "added" if before is None else "removed" if after is None else "changed"


def _values(objects: Objects, path: str, before: Any, after: Any) -> Iterator[Difference]:
    if before == after:
        return
    if path.endswith("/checks"):
        before, after = (
            {c["name"]: c | {"position": n} for n, c in enumerate(side, 1)} for side in (before, after)
        )
    in_shelf = path.startswith("tasks/") and path.split("/")[2:3] == ["shelf"]
    if path.endswith("/toolchain") or (in_shelf and path.count("/") < 4):
        before, after = before or {}, after or {}
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            yield from _values(objects, f"{path}/{key}".lstrip("/"), before.get(key), after.get(key))
    elif isinstance(before, dict) or isinstance(after, dict):
        yield Difference(path, _change(before, after))
    elif path.endswith("/toolchain/steps"):
        yield Difference(path, _change(before, after), "its files, or their owners, modes or times")
    elif path.endswith(("_tree", "_blob", "_doc")) and (is_withheld(before) or is_withheld(after)):
        yield Difference(path.rpartition("_")[0], _change(before, after), "withheld")
    elif path.endswith("_doc"):
        yield Difference(path.removesuffix("_doc"), _change(before, after), "", before, after)
    elif path.endswith("_tree") and (in_shelf or "/toolchain/" in path or path.endswith("/runtime_tree")):
        yield Difference(path.removesuffix("_tree"), _change(before, after))  # their package lists say more
    elif path.endswith("_tree"):
        files = list(of_trees(objects, before, after, path.removesuffix("_tree") + "/"))
        yield from files or [Difference(path.removesuffix("_tree"), _change(before, after))]
    elif path.endswith("_blob"):
        name = path.removesuffix("_blob") + (".md" if path.endswith("/prompt_blob") else "")
        yield Difference(name, _change(before, after), "", before, after)
    else:
        yield Difference(path, "changed", f"{orjson.dumps(before).decode()} → {orjson.dumps(after).decode()}")


def patch(objects: Objects, difference: Difference, alone: bool = False) -> list[str]:
    """Returns the lines of a unified diff, or one line in brackets that says why there is none."""
    if difference.before == difference.after:
        return []
    names = (difference.before, difference.after)
    if any(name and "\0" in objects.text(name, 8000) for name in names):
        return ["(binary)"]
    size = max(objects.size(name) for name in names if name)
    if size > (MAX_COMPARED_BYTES if alone else MAX_LISTED_BYTES):
        return [f"({units.show_size(size)}: too large to compare {'line by line' if alone else 'in a list'})"]
    old, new = (objects.get(name).decode(errors="backslashreplace") if name else "" for name in names)
    return list(text_diff.unified(old, new))
