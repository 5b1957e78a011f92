"""Creates the viewer's Flask app, and serves it with waitress."""

import errno
import logging
import os
import re
import shlex
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import orjson
from flask import Flask, Response, current_app, render_template, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from episodes.analysis import treatments
from episodes.analysis.tables import figures
from episodes.exchange.publish.audience import OWNER, Audience
from episodes.records import labels, outcome
from episodes.store import Store
from episodes.store.status import cost_in_words
from versions import units
from versions.diff import long_lines
from versions.errors import InputError, Problem
from versions.model import protocol
from viewer import peers, request_guard
from viewer.components import markup, plots, search_marks
from viewer.page_context import Site, http_status, link, pages, signed_in, without_store_path
from viewer.pages import leaderboard

for module in (
    "home",
    "episode",
    "listing",
    "run",
    "transcript",
    "curve",
    "source",
    "compare",
    "versions",
    "corrections",
    "review",
    "reports",
):
    import_module(f"viewer.pages.{module}")


def create(site: Site) -> Flask:
    app = Flask(__name__)
    app.extensions["site"] = site
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20
    app.jinja_options = {
        "trim_blocks": True,
        "lstrip_blocks": True,
        "finalize": lambda v: "–" if v is None else v,
    }
    app.jinja_env.globals.update(
        link=link,
        current_protocol=protocol.CURRENT,
        site=site,
        signed_in=signed_in,
        has_the_token=request_guard.has_the_token,
        csrf=request_guard.CSRF,
        policy=request_guard.POLICY,
        plots=plots,
        shortened=long_lines.shortened,
        outcomes=outcome.OUTCOMES,
    )
    app.jinja_env.filters.update(
        plain=markup.plain, literal=markup.literal, marked=search_marks.marked, when=markup.when, percent=units.show_share, score=units.show_score, figure=markup.figure, arm=labels.arm, marks=labels.marks,
        time=units.show_time, size=units.show_size, number=units.show_count, cost=units.show_cost, plural=units.plural,
        run_score=labels.score, reward=labels.reward, score_change=labels.score_change, difference=figures.difference, difference_span=figures.difference_span,
        standing=labels.standing, transition=labels.transition, why=outcome.why, spent=cost_in_words, requests=labels.requests, as_json=markup.as_json, quoted=shlex.quote,
        checkouts=labels.checkouts, treatment=treatments.label,
    )  # fmt: skip
    app.before_request(request_guard.check_request)
    app.before_request(lambda: None if site.static else site.store.index.sync())
    app.after_request(request_guard.add_headers)
    app.register_blueprint(pages)
    app.register_error_handler(HTTPException, _error_page)
    app.register_error_handler(Problem, _error_page)
    return app


def _error_page(error: Exception) -> Response:
    if isinstance(error, Problem) and current_app.extensions["site"].static:
        raise error  # an export has no error pages
    if isinstance(error, HTTPException):
        status, message, fix = error.code or 500, error.description, None
    else:
        assert isinstance(error, Problem)
        status, message, fix = http_status(error), without_store_path(error.message), error.fix
        if fix and fix.startswith("runner "):
            fix = current_app.extensions["site"].command(fix.removeprefix("runner "))
    if request.path.endswith(".json"):
        return Response(orjson.dumps({"error": message}), status, mimetype="application/json")
    return Response(render_template("error.html", status=status, message=message, fix=fix), status)


@dataclass(frozen=True)
class Sharing:
    """The options of `runner view` that say who else may see it."""

    token: str | None
    names: list[str]  # by which it is reached
    user_header: str | None
    proxies: list[str]


def _site(store: Store, host: str, sharing: Sharing) -> Site:
    is_local = request_guard.is_loopback(host) and not sharing.names
    hosts = frozenset(() if is_local else map(str.lower, [host, socket.gethostname(), *sharing.names]))
    if sharing.user_header is not None and not re.fullmatch(r"[A-Za-z0-9-]+", sharing.user_header):
        raise InputError("--user-header takes a header's name, in letters, digits and hyphens")
    if sharing.proxies and not sharing.user_header:
        raise InputError("--proxy goes with --user-header")
    if not (is_local or sharing.user_header):  # other names imply a proxy, so visitors
        return Site(store, Audience(), bool(sharing.token), sharing.token, hosts)
    allowed = frozenset(map(peers.named, sharing.proxies) if sharing.proxies else [os.geteuid()])
    return Site(store, OWNER, True, sharing.token, hosts, allowed, sharing.user_header)


def serve(store: Store, host: str, port: int, sharing: Sharing, on_listening: Callable[[str], None]) -> None:
    site = _site(store, host, sharing)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"can't listen on {host}:{port}: {error.strerror}",
            "choose another --port" if error.errno == errno.EADDRINUSE else None,
        ) from None
    store.index.sync()
    threading.Thread(target=leaderboard.warm_up, args=(store,), daemon=True).start()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(create(site), sockets=[listener], threads=6, max_request_body_size=1 << 20)
    on_listening(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
    server.run()
