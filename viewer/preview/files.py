"""Collects the files that a previewed page needs from the workspace."""

import base64
import mimetypes
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import TypedDict
from urllib.parse import unquote_to_bytes

from versions.files import tree
from versions.files.objects import Objects

MAX_BYTES = 16 << 20
MAX_UNREFERENCED_BYTES = 4 << 20  # for unreferenced files, whose names a script may compute
MAX_FILES = 2000
_MAX_LOOKUPS = 50_000
_MAY_HAVE_REFERENCES = (b".html", b".htm", b".css", b".js", b".mjs", b".json")
_WEB_ENDINGS = _MAY_HAVE_REFERENCES + tuple(
    b".svg .png .jpg .jpeg .gif .webp .avif .ico .woff .woff2 .ttf .otf .mp3 .ogg .wav .mp4 .webm .wasm .csv".split()
)
_NAME = rb"[\w@~%+./\x80-\xff-]"
_REFERENCES = (
    re.compile(rb"(?<!%s)%s{1,300}\.\w{1,11}" % (_NAME, _NAME)),
    re.compile(rb"""(?<=["'])[^"'\n<>?#]{1,300}\.\w{1,11}(?=["'?#])"""),  # quoted, so it may have spaces
)
_MAPPED_FOLDER = re.compile(rb'"([^"\s]{1,200}/)"\s*:\s*"([^"\s]{1,200}/)"')  # in an import map

type Withheld = Callable[[bytes, tree.Entry], bool]


class File(TypedDict):
    type: str
    base64: str


def is_web_file(path: bytes) -> bool:
    """Returns whether a path has a web file's extension and is not hidden."""
    return path.lower().endswith(_WEB_ENDINGS) and b"/." not in b"/" + path


def address(page: bytes) -> str:
    """Returns the URL path that the page sees as its own. Its folder is the site's root."""
    name = tree.path_text(posixpath.basename(page))
    return "/" if name == "index.html" else f"/{name}"


def gather(objects: Objects, workspace: str, page: bytes, withheld: Withheld) -> dict[str, File]:
    """Returns a page's files by URL path: those it refers to, at any depth, then others in its folder."""

    def withheld_unless_asset(path: bytes, entry: tree.Entry) -> bool:
        """Lets linked assets through, or one arm's page would look broken without its style sheet."""
        return withheld(path, entry) and (path.endswith((b".html", b".htm")) or not is_web_file(path))

    collector = _Collector(objects, workspace, posixpath.dirname(page), withheld_unless_asset)
    collector.add_with_references(b"/" + posixpath.basename(page))
    collector.withheld = withheld
    collector.bytes_left = min(collector.bytes_left, MAX_UNREFERENCED_BYTES)
    for neighbour in islice(collector.addresses(), _MAX_LOOKUPS):
        if is_web_file(neighbour):
            collector.add_with_references(neighbour)
    return {
        tree.path_text(name): {"type": _mime_type(name), "base64": base64.b64encode(data).decode()}
        for name, data in collector.taken.items()
    }


def _mime_type(name: bytes) -> str:
    return mimetypes.guess_type(tree.path_text(name))[0] or "application/octet-stream"


class _Collector:
    def __init__(self, objects: Objects, workspace: str, top: bytes, withheld: Withheld) -> None:
        self._objects, self._workspace, self.withheld = objects, workspace, withheld
        self._top = top.split(b"/") if top else []
        self._read = cache(partial(tree.read, objects))
        self._visited: set[bytes] = set()
        self._mapped: dict[bytes, bytes] = {}
        self.taken: dict[bytes, bytes] = {}
        self.bytes_left = MAX_BYTES

    def addresses(self) -> Iterator[bytes]:
        """Yields the URL path of each file in the page's folder, shallowest first, except in node_modules."""
        top = tree.subtree(self._at(self._top)) if self._top else self._workspace
        waiting = deque([(b"/", top)])
        while waiting:
            prefix, folder = waiting.popleft()
            for name, entry in self._read(folder).items():
                if entry.is_file:
                    yield prefix + name
                elif entry.kind == tree.FOLDER and name != b"node_modules" and not name.startswith(b"."):
                    waiting.append((prefix + name + b"/", entry.hash))

    def add_with_references(self, first: bytes) -> None:
        waiting = deque([first])
        while waiting and len(self.taken) < MAX_FILES and len(self._visited) < _MAX_LOOKUPS:
            if (name := waiting.popleft()) in self._visited:
                continue
            self._visited.add(name)
            if (found := self._find(name)) and found.size <= self.bytes_left:
                self.bytes_left -= found.size
                self.taken[name] = self._objects.get(found.hash)
                if name.endswith(_MAY_HAVE_REFERENCES):
                    waiting.extend(islice(self._references_in(name), _MAX_LOOKUPS))

    def _references_in(self, source: bytes) -> Iterator[bytes]:
        """Yields every URL path that a file might refer to. Most don't exist, which costs only a lookup."""
        text = self.taken[source]
        if source.endswith(b".html"):
            self._mapped.update(_MAPPED_FOLDER.findall(text)[:50])
        for written in dict.fromkeys(name for pattern in _REFERENCES for name in pattern.findall(text)):
            name = unquote_to_bytes(written)
            mapped = (
                to + name.removeprefix(bare) for bare, to in self._mapped.items() if name.startswith(bare)
            )
            # A script's imports are relative to itself, and what it fetches is relative to the page.
            for meant in (posixpath.join(posixpath.dirname(source), name), name, *mapped):
                yield posixpath.normpath(b"/" + meant.lstrip(b"/"))

    def _find(self, name: bytes) -> tree.Entry | None:
        """Looks in the page's folder and then its parents, since `../a.css` has the URL path `/a.css`."""
        for depth in range(len(self._top), -1, -1):
            parts = [*self._top[:depth], *name[1:].split(b"/")]
            if (found := self._at(parts)) and found.is_file and not self.withheld(b"/".join(parts), found):
                return found
        return None

    def _at(self, parts: list[bytes]) -> tree.Entry | None:
        folder: str | None = self._workspace
        entry = None
        for part in parts:
            entry = self._read(folder).get(part)
            folder = tree.subtree(entry)
        return entry
