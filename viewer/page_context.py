"""What all pages share: the store and audience (`Site`), `link`, and the `@page` route decorator."""

import functools
import shlex
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import orjson
from flask import Blueprint, Response, current_app, render_template, request

from episodes.exchange.publish.audience import OWNER, Audience
from episodes.records.kinds import Episode
from episodes.records.plan import Plan
from episodes.records.run import Run
from episodes.revisions.revision import Conflict
from episodes.store import Store, default_store_path
from versions.errors import InputError, NotFound, Problem
from versions.files.objects import Objects
from versions.model.manifest import Manifest, shared_manifest
from viewer.peers import Peer

pages = Blueprint("pages", __name__)


class WriteRefused(InputError):
    """A form was posted with a stale CSRF value or the wrong token."""


@dataclass
class Site:
    """The settings of one viewer or export: its store, who is looking, and whether they may write."""

    store: Store
    audience: Audience
    writable: bool = False
    token: str | None = None
    hosts: frozenset[str] | None = None  # None for an export
    peers: frozenset[Peer] | None = None  # who may connect; None for anyone
    user_header: str | None = None  # in which those peers name the person who signed in
    relink: Callable[[str, str], str] | None = None  # for an export: (current URL, target) -> relative link
    head: str | None = None  # for an export: the head of the ledger that goes with it
    is_signed: bool = False  # for an export
    recorded_forms: deque[str] = field(default_factory=lambda: deque(maxlen=1000))  # their hashes
    form_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def static(self) -> bool:
        return self.relink is not None

    def command(self, words: str) -> str:
        """Returns a `runner` command line for this store. Only the owner is shown the store's path."""
        if self.static or self.store.root == default_store_path():
            return f"runner {words}"
        is_owner = self.audience == OWNER
        return f"runner {words} --store {shlex.quote(str(self.store.root)) if is_owner else 'STORE'}"


def site() -> Site:
    return current_app.extensions["site"]  # type: ignore[no-any-return]


def signed_in() -> str | None:
    """Returns the person whom the proxy names, where there is a proxy."""
    header = site().user_header
    name = request.headers.get(header, "") if header else ""
    return name.encode("latin-1").decode(errors="replace").strip() or None


def link(path: str, anchor: str = "", /, **query: Any) -> str:
    """Returns a page's URL. All links are made here, so an export can follow them and make them relative."""
    kept = {
        key: value
        for key, value in sorted(query.items())
        if value not in (None, "") and (key, value) != ("page", 1)
    }
    url = quote(path) + (f"?{urlencode(kept)}" if kept else "")
    relink = site().relink
    return (relink(request.environ["RAW_URI"], url) if relink else url) + (f"#{anchor}" if anchor else "")


def query_number(name: str, default: int = 1) -> int:
    """Returns a query parameter as a positive integer, or the default if it is not a number."""
    text = request.args.get(name, "")
    return max(int(text), 1) if text.isascii() and text.isdigit() and len(text) < 10 else default


def form_field(name: str) -> str:
    """Returns a posted form field, with the browser's CRLF turned into LF."""
    return request.form.get(name, "").replace("\r\n", "\n")


def http_status(problem: Problem) -> int:
    kinds = ((WriteRefused, 403), (NotFound, 404), (Conflict, 409), (InputError, 400), (Problem, 500))
    return next(status for kind, status in kinds if isinstance(problem, kind))


def without_store_path(message: str) -> str:
    """Returns the message without the store's path."""
    root = site().store.root
    return message.replace(f"the store {root}", "this store").replace(f"{root}/", "")


@dataclass(frozen=True)
class Page:
    data: Callable[[], Any]  # what the .json route serves
    context: dict[str, object]  # the template's variables


def page[F: Callable[..., Page | Response]](rule: str, template: str) -> Callable[[F], F]:
    """Registers a function that returns a `Page` at two routes: `rule` as HTML, and `rule.json` as JSON."""

    def register(build: F) -> F:
        def as_html(**arguments: str) -> Response | str:
            built = build(**arguments)
            if isinstance(built, Response):
                return built
            return render_template(template, twin=_json_path(request.path), **built.context)

        def as_json(**arguments: str) -> Response:
            built = build(**arguments)
            return (
                built
                if isinstance(built, Response)
                else Response(orjson.dumps(built.data()), mimetype="application/json")
            )

        pages.add_url_rule(rule, build.__name__, as_html)
        for twin in {_json_path(rule), f"{rule}.json"}:
            pages.add_url_rule(twin, f"{build.__name__}_json", as_json)
        return build

    return register


def _json_path(path: str) -> str:
    return "/index.json" if path == "/" else f"{path}.json"


def visible(run: Run) -> Run:
    """Returns the run without what this audience may not see."""
    shown = site().audience.run(site().store.objects, run)
    is_unrecorded = site().static and "ended" not in run  # its output is not stored yet
    return shown | {"withheld": True} if is_unrecorded else shown


@functools.lru_cache(8)
def _cached_json(objects: Objects, name: str) -> Any:
    return objects.get_json(name)


def manifest_of(version: str) -> Manifest:
    return shared_manifest(site().store.objects, version)


def plan_of(episode: Episode) -> Plan:
    """Returns an episode's plan. It is cached, so callers must not change it."""
    plan: Plan = _cached_json(site().store.objects, site().store.objects.successor(episode["plan_doc"]))
    return plan
