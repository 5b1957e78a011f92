"""Yields the files that an agent can read from its jail, and that could hold a copy of the solution."""

import functools
import os
import posixpath
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from episodes.authoring.deep.solved_task import MAX_FILE_BYTES, SolvedTask, text_of
from episodes.checks.tamper.tools import archives
from episodes.workspace.environment_factory import single_jail
from sandbox.config import Limits
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import Place

_ARCHIVE = re.compile(r"\.(whl|zip|jar|egg|tgz|crate|deb|tar(\.(gz|bz2|xz))?)$")
_MAX_ARCHIVE_BYTES = 64 << 20
_GIT_LIMITS = Limits(
    time_ms=60_000, memory_bytes=2 << 30, disk_bytes=1 << 30, processes=64, output_bytes=1 << 30
)


class Document(NamedTuple):
    place: str  # in words
    text: str
    remedy: str


def documents(task: SolvedTask) -> Iterator[Document]:
    """Yields all of the project's own files and history. Of packages, it yields the namesakes of the solution's files."""
    objects, assignment = task.objects, task.assignment
    names = {posixpath.basename(change.path) for change in task.changes}
    yield Document("the prompt", task.prompt, "Describe the job without its code.")
    for path, text in task.start.items():
        yield Document(f"the starting file {path}", text, "Remove the copy from the starting files.")
    toolchain = assignment["toolchain"]
    trees = [
        (f"{assignment['workdir']}/", assignment["start_tree"]),
        ("the condition's tools: ", assignment["tools_tree"]),
    ]
    if toolchain:
        trees += [
            ("/", toolchain["root_tree"]),
            *((f"{each['at']}/", each["files_tree"]) for each in toolchain["layers"]),
        ]
    for prefix, root in trees:
        for path, text in _in_tree(objects, root, names):
            yield Document(prefix + path, text, "Leave that package out, as with the toolchain's `without`.")
    for registry, shelved in assignment.get("shelf", {}).items():
        for path, text in _in_tree(objects, shelved["files_tree"], names):
            yield Document(
                f"the {registry} shelf: {path}",
                text,
                "Take that package off the shelf, or pin an older release.",
            )
    if not (toolchain and toolchain["root_tree"]):
        for path in (path for name in sorted(names) for path in _on_host().get(name, ())):
            if os.access(path, os.R_OK) and os.path.isfile(path) and os.path.getsize(path) <= MAX_FILE_BYTES:
                yield Document(
                    f"the host's {path}",
                    os.fsdecode(Path(path).read_bytes()),
                    "Pin a toolchain, so that the jail doesn't borrow /usr.",
                )
    yield from _in_git(task)


def _in_tree(objects: Objects, root: str | None, names: Collection[str]) -> Iterator[tuple[str, str]]:
    for path, entry in _listing(objects, root):
        if posixpath.basename(path) in names and (text := text_of(objects, entry)):
            yield path, text
        elif _ARCHIVE.search(path) and entry.size <= _MAX_ARCHIVE_BYTES:
            for member, data in _in_archive(objects, path, entry.hash, names):
                yield f"{path}: {member}", os.fsdecode(data)


@functools.lru_cache(8)
def _listing(objects: Objects, root: str | None) -> list[tuple[str, tree.Entry]]:
    return [(os.fsdecode(path), entry) for path, entry in tree.walk(objects, root) if entry.is_file]


def _in_archive(
    objects: Objects, path: str, blob: str, names: Collection[str]
) -> Iterator[tuple[str, bytes]]:
    def is_wanted(name: str, size: int) -> bool:
        return posixpath.basename(name) in names and size <= MAX_FILE_BYTES

    try:
        with objects.open(blob) as file:
            if path.endswith((".whl", ".zip", ".jar", ".egg")):
                with zipfile.ZipFile(file) as zipped:
                    for each in zipped.infolist():
                        if is_wanted(each.filename, each.file_size):
                            yield each.filename, zipped.read(each)
                return
            with tarfile.open(
                fileobj=archives.files_of_deb(file) if path.endswith(".deb") else file, mode="r|*"
            ) as tar:
                for member in tar:
                    if (
                        member.isfile()
                        and is_wanted(member.name, member.size)
                        and (content := tar.extractfile(member))
                    ):
                        yield member.name, content.read()
    except archives.UNREADABLE:  # a project's test data may be damaged on purpose
        return


@functools.cache
def _on_host() -> dict[str, list[str]]:
    """Returns the paths in /usr by file name."""
    found: dict[str, list[str]] = {}
    for folder, _, names in os.walk("/usr"):
        for name in names:
            found.setdefault(name, []).append(f"{folder}/{name}")
    return found


class _Saved:
    """An output that keeps stdout in a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        if stream == 1:
            self._file.write(data)


def _in_git(task: SolvedTask) -> Iterator[Document]:
    """Yields every file in the start's repositories, reachable or not. git reads them in a jail, as they are a stranger's."""
    objects, start = task.objects, task.assignment["start_tree"]
    folders = {
        path[: found.end() - 1]
        for path, _ in _listing(objects, start)
        if (found := re.search(r"(^|/)\.git/", path))
    }
    for folder in sorted(folders):
        place: Place = {"toolchain": None, "workdir": "/workspace", "writable": [], "env": []}
        with single_jail(objects, place) as jail, tempfile.TemporaryFile(dir=objects.store / "tmp") as file:
            jail.load_workspace(tree.subtree(tree.find(objects, start, os.fsencode(folder))) or tree.EMPTY)
            jail.run(
                ["git", "--git-dir=.", "cat-file", "--batch-all-objects", "--unordered", "--batch"],
                _GIT_LIMITS,
                _Saved(file),
            )
            file.seek(0)
            while len(header := file.readline().split()) == 3:
                data = file.read(int(header[2]) + 1)
                if header[1] == b"blob" and len(data) <= MAX_FILE_BYTES:
                    name = f"the history in {folder}: git show {header[0][:12].decode()}"
                    yield Document(
                        name,
                        os.fsdecode(data),
                        "Start from a history that lacks it, and don't set `keep_git`.",
                    )
