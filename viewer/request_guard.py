"""Keeps other sites, and the pages that agents built, away from the store."""

import hmac
import ipaddress
import secrets
from urllib.parse import urlsplit

from flask import Response, abort, request

from viewer.page_context import Refused, site

CSRF = secrets.token_urlsafe(24)
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'"
)


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def check_request() -> None:
    if (hosts := site().hosts) is None:
        return
    try:
        name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    except ValueError:
        name = ""
    # A name can be pointed at this machine by anyone who owns it. An address can't.
    if not (is_loopback(name) or name in hosts or (hosts and _is_address(name))):
        abort(400, "This viewer doesn't answer to that host name. Start it with --allow-host NAME.")
    if request.method == "POST" and not site().writable:
        abort(403, "This viewer is read-only. Start it with --token to allow corrections.")
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        abort(403, "This form came from another site.")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def has_the_token() -> bool:
    return not (token := site().token) or _same(request.form.get("token", ""), token)


def check_write() -> None:
    """Every view that writes calls this first, and shows its form again if it is refused."""
    if not _same(request.form.get("csrf", ""), CSRF):
        raise Refused("this form is stale, as the viewer has been restarted since it was loaded")
    if not has_the_token():
        raise Refused("that is not this viewer's token")


def add_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", f"{POLICY}; frame-ancestors 'none'")
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
    response.headers.setdefault(
        "Cache-Control", "no-store"
    )  # or a redacted secret would live on in the browser
    return response
