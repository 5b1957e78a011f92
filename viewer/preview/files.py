"""Chooses the files that go with a built page."""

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
MAX_UNNAMED_BYTES = 4 << 20  # of files that nothing names, in case a script puts their names together
MAX_FILES = 2000
_MAX_LOOKUPS = 50_000
_NAMES_OTHERS = (b".html", b".htm", b".css", b".js", b".mjs", b".json")
_WEB_ENDINGS = _NAMES_OTHERS + tuple(
    b".svg .png .jpg .jpeg .gif .webp .avif .ico .woff .woff2 .ttf .otf .mp3 .ogg .wav .mp4 .webm .wasm .csv".split()
)
_NAME = rb"[\w@~%+./\x80-\xff-]"
_NAMES = (
    re.compile(rb"(?<!%s)%s{1,300}\.\w{1,11}" % (_NAME, _NAME)),
    re.compile(rb"""(?<=["'])[^"'\n<>?#]{1,300}\.\w{1,11}(?=["'?#])"""),  # quoted, so it may have spaces
)
_MAPPED_FOLDER = re.compile(rb'"([^"\s]{1,200}/)"\s*:\s*"([^"\s]{1,200}/)"')  # in an import map

type Withheld = Callable[[bytes, tree.Entry], bool]


class File(TypedDict):
    type: str
    base64: str


def is_for_browsers(path: bytes) -> bool:
    """Says whether a file is of a kind that pages are made of, and is in no hidden folder."""
    return path.lower().endswith(_WEB_ENDINGS) and b"/." not in b"/" + path


def address(page: bytes) -> str:
    """Returns the path at which a page believes that it is. Its folder is the root of its site."""
    name = tree.shown(posixpath.basename(page))
    return "/" if name == "index.html" else f"/{name}"


def gather(objects: Objects, workspace: str, page: bytes, withheld: Withheld) -> dict[str, File]:
    """Returns a page's files by their address: those that it names, at any depth, and then its neighbours."""

    def unless_it_is_used(path: bytes, entry: tree.Entry) -> bool:
        """Without the style sheet that it links to, only one arm's page would look broken."""
        return withheld(path, entry) and (path.endswith((b".html", b".htm")) or not is_for_browsers(path))

    site = _Site(objects, workspace, posixpath.dirname(page), unless_it_is_used)
    site.add_with_named(b"/" + posixpath.basename(page))
    site.withheld = withheld
    site.bytes_left = min(site.bytes_left, MAX_UNNAMED_BYTES)
    for neighbour in islice(site.addresses(), _MAX_LOOKUPS):
        if is_for_browsers(neighbour):
            site.add_with_named(neighbour)
    return {
        tree.shown(name): {"type": _type(name), "base64": base64.b64encode(data).decode()}
        for name, data in site.taken.items()
    }


def _type(name: bytes) -> str:
    return mimetypes.guess_type(tree.shown(name))[0] or "application/octet-stream"


class _Site:
    def __init__(self, objects: Objects, workspace: str, top: bytes, withheld: Withheld) -> None:
        self._objects, self._workspace, self.withheld = objects, workspace, withheld
        self._top = top.split(b"/") if top else []
        self._read = cache(partial(tree.read, objects))
        self._asked: set[bytes] = set()
        self._mapped: dict[bytes, bytes] = {}
        self.taken: dict[bytes, bytes] = {}
        self.bytes_left = MAX_BYTES

    def addresses(self) -> Iterator[bytes]:
        """Yields the address of each file in the page's folder, the shallowest first, but not of packages."""
        top = tree.subtree(self._at(self._top)) if self._top else self._workspace
        waiting = deque([(b"/", top)])
        while waiting:
            prefix, folder = waiting.popleft()
            for name, entry in self._read(folder).items():
                if entry.is_file:
                    yield prefix + name
                elif entry.kind == tree.FOLDER and name != b"node_modules" and not name.startswith(b"."):
                    waiting.append((prefix + name + b"/", entry.hash))

    def add_with_named(self, first: bytes) -> None:
        waiting = deque([first])
        while waiting and len(self.taken) < MAX_FILES and len(self._asked) < _MAX_LOOKUPS:
            if (name := waiting.popleft()) in self._asked:
                continue
            self._asked.add(name)
            if (found := self._find(name)) and found.size <= self.bytes_left:
                self.bytes_left -= found.size
                self.taken[name] = self._objects.get(found.hash)
                if name.endswith(_NAMES_OTHERS):
                    waiting.extend(islice(self._named_by(name), _MAX_LOOKUPS))

    def _named_by(self, source: bytes) -> Iterator[bytes]:
        """Yields every address that a file may mean. Most are of nothing, which costs only a look."""
        text = self.taken[source]
        if source.endswith(b".html"):
            self._mapped.update(_MAPPED_FOLDER.findall(text)[:50])
        for written in dict.fromkeys(name for pattern in _NAMES for name in pattern.findall(text)):
            name = unquote_to_bytes(written)
            mapped = (
                to + name.removeprefix(bare) for bare, to in self._mapped.items() if name.startswith(bare)
            )
            # A script's imports are relative to itself, and what it fetches is relative to the page.
            for meant in (posixpath.join(posixpath.dirname(source), name), name, *mapped):
                yield posixpath.normpath(b"/" + meant.lstrip(b"/"))

    def _find(self, name: bytes) -> tree.Entry | None:
        """Looks in the page's folder and then in those above it, since `../a.css` has the address `/a.css`."""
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
