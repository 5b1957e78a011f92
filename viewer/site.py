"""What every page needs: the store, who is looking, links, and a `.json` twin."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import orjson
from flask import Blueprint, Response, current_app, render_template, request

from episodes.exchange import publish
from episodes.store import Store
from versions.objects import Json

pages = Blueprint("pages", __name__)


@dataclass
class Site:
    store: Store
    shows: frozenset[str]  # which of hidden, solutions and traffic its visitors may see
    writable: bool = False
    token: str | None = None
    hosts: frozenset[str] | None = None  # None for an export
    relink: Callable[[str, str], str] | None = (
        None  # for an export: from the current URL and a target, a relative link
    )
    head: str | None = None  # for an export: the head of the ledger that goes with it
    blind: dict[str, str] = field(default_factory=dict)  # runs under review, by token

    @property
    def static(self) -> bool:
        return self.relink is not None


def site() -> Site:
    return current_app.extensions["site"]  # type: ignore[no-any-return]


def link(path: str, anchor: str = "", /, **query: Any) -> str:
    """Every link is made here, so that an export can follow it and make it relative."""
    kept = {
        key: value
        for key, value in sorted(query.items())
        if value not in (None, "") and (key, value) != ("page", 1)
    }
    url = quote(path) + (f"?{urlencode(kept)}" if kept else "")
    relink = site().relink
    return (relink(request.environ["RAW_URI"], url) if relink else url) + (f"#{anchor}" if anchor else "")


def number(name: str, default: int = 1) -> int:
    text = request.args.get(name, "")
    return max(int(text), 1) if text.isascii() and text.isdigit() and len(text) < 10 else default


@dataclass(frozen=True)
class Page:
    data: Callable[[], Any]  # what the twin serves
    context: Json


def page[F: Callable[..., Page | Response]](rule: str, template: str) -> Callable[[F], F]:
    def register(build: F) -> F:
        def as_html(**arguments: str) -> Response | str:
            built = build(**arguments)
            if isinstance(built, Response):
                return built
            return render_template(template, twin=_twin(request.path), **built.context)

        def as_json(**arguments: str) -> Response:
            built = build(**arguments)
            return (
                built
                if isinstance(built, Response)
                else Response(orjson.dumps(built.data()), mimetype="application/json")
            )

        pages.add_url_rule(rule, build.__name__, as_html)
        for twin in {_twin(rule), f"{rule}.json"}:
            pages.add_url_rule(twin, f"{build.__name__}_json", as_json)
        return build

    return register


def _twin(path: str) -> str:
    return "/index.json" if path == "/" else f"{path}.json"


def visible(run: Json) -> Json:
    """The run without what these visitors may not see: whatever `reference` left or printed is the solution."""
    if "hidden" not in site().shows and run.get("checks"):
        run = run | {"checks": publish.discreet(site().store.objects, run, run["checks"])}
    if run["agent"] != "reference" or "solutions" in site().shows:
        return run

    def stripped(fields: Json) -> Json:
        return {
            key: value
            for key, value in fields.items()
            if not key.endswith(("_blob", "_tree", "_doc", "captures"))
        }

    return stripped(run) | {"checks": [stripped(check) for check in run.get("checks", [])], "withheld": True}
