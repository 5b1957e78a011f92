"""The viewer's pages as files, with every link made relative. The export writes them, and the audit makes them again."""

import posixpath
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from episodes.exchange.publish.audience import Audience
from episodes.store import Store
from versions.errors import Damaged
from versions.files.objects import canonical, digest, hash_file
from viewer import app
from viewer.page_context import Site

_OWN_ENDING = re.compile(r"\.(json|css|js|csv|txt|png|tgz)$")
_PACKAGES = ("episodes", "sandbox", "versions", "viewer")
_LIBRARIES = ("jinja2", "markdown-it-py", "markupsafe", "numpy", "orjson", "pygments", "scipy", "werkzeug")
BESIDE_THE_PAGES = ("/ledger.jsonl", "/site.json")  # files that pages link to, and that no route makes


def file_of(route: str) -> str:
    """Names from agents appear only in queries, and those are hashed, so nothing can lead out of the folder."""
    if route in BESIDE_THE_PAGES:
        return route[1:]
    path, _, query = route.partition("?")
    ending = found[0] if (found := _OWN_ENDING.search(path)) else ""
    stem = path.removesuffix(ending).strip("/") + (f"-{digest(query.encode())[:12]}" if query else "")
    return stem + ending if ending else posixpath.join(stem, "index.html")


def renderer() -> str:
    """Returns a hash of the code that makes pages. Where it is equal, one ledger gives the same bytes."""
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
        made = app.create(Site(store, audience, relink=self._relink, head=head, is_signed=is_signed))
        made.config["PROPAGATE_EXCEPTIONS"] = True
        self._client = made.test_client()

    def _relink(self, current: str, route: str) -> str:
        if route not in BESIDE_THE_PAGES:
            self.linked.setdefault(route)
        return posixpath.relpath(f"/{file_of(route)}", f"/{posixpath.dirname(file_of(current))}")

    def made(self, route: str) -> Iterator[bytes]:
        with self._client.get(route) as response:
            if response.status_code != 200:
                raise Damaged(f"the page {route} could not be made ({response.status})")
            yield from response.iter_encoded()
