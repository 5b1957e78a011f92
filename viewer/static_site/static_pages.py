"""Renders the viewer's pages with relative links, for the export to write and the audit to compare."""

import functools
import posixpath
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

from werkzeug.test import create_environ

from episodes.exchange.publish.audience import Audience
from episodes.store import Store
from versions.errors import Damaged
from versions.files.objects import canonical, digest, hash_file
from viewer import app
from viewer.page_context import Site

_FILE_EXTENSION = re.compile(r"\.(json|css|js|csv|txt|png|tgz)$")
_PACKAGES = ("episodes", "sandbox", "versions", "viewer")
_LIBRARIES = ("jinja2", "markdown-it-py", "markupsafe", "numpy", "orjson", "pygments", "scipy", "werkzeug")
_NON_PAGE_FILES = ("/ledger.jsonl", "/site.json")  # files that pages link to, and that no route makes


@functools.lru_cache(1024)
def file_of(route: str) -> str:
    """Returns a route's file path. Queries are hashed, so no name from an agent can leave the folder."""
    if route in _NON_PAGE_FILES:
        return route[1:]
    path, _, query = route.partition("?")
    ending = found[0] if (found := _FILE_EXTENSION.search(path)) else ""
    stem = path.removesuffix(ending).strip("/") + (f"-{digest(query.encode())[:12]}" if query else "")
    return stem + ending if ending else posixpath.join(stem, "index.html")


def renderer() -> str:
    """Returns a hash of the code that renders pages. With equal hashes, one ledger gives the same bytes."""
    top = Path(__file__).parents[2]
    sources = (path for name in _PACKAGES for path in (top / name).rglob("*"))
    own = {
        str(p.relative_to(top)): hash_file(p)
        for p in sources
        if p.suffix in (".py", ".html", ".css", ".js", ".md")
    }
    return digest(canonical([own, {name: metadata.version(name) for name in _LIBRARIES}]))


class Pages:
    def __init__(self, store: Store, audience: Audience, head: str, is_signed: bool) -> None:
        self.linked = {"/": None}  # every route that a page so far has linked to, in order
        flask_app = app.create(Site(store, audience, relink=self._relink, head=head, is_signed=is_signed))
        self._app, self._environ = flask_app, create_environ()

    def _relink(self, current: str, route: str) -> str:
        if route not in _NON_PAGE_FILES:
            self.linked.setdefault(route)
        here, there = file_of(current).split("/")[:-1], file_of(route).split("/")
        shared = len(posixpath.commonprefix([here, there[:-1]]))
        return "../" * (len(here) - shared) + "/".join(there[shared:])

    def render(self, route: str) -> Iterator[bytes]:
        path, _, query = route.partition("?")
        asked = {"RAW_URI": route, "PATH_INFO": unquote(path, "latin-1"), "QUERY_STRING": query}
        with self._app.request_context(self._environ | asked), self._app.full_dispatch_request() as response:
            if response.status_code != 200:
                raise Damaged(f"the page {route} could not be made ({response.status})")
            yield from response.iter_encoded()
