"""Protects the viewer from other accounts and sites: checks peer, host, CSRF value and token, and sets security headers."""

import hmac
import ipaddress
import secrets
from urllib.parse import urlsplit

from flask import Response, abort, request

from viewer import peers
from viewer.page_context import WriteRefused, signed_in, site

CSRF = secrets.token_urlsafe(24)
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'"
)


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_ip_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_ip_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def check_request() -> None:
    """Refuses a stranger, an unknown Host header, and a POST that is cross-site or to a read-only viewer."""
    if (hosts := site().hosts) is None:
        return
    _check_peer()
    try:
        name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    except ValueError:
        name = ""
    # Against DNS rebinding: anyone can point their own name at this machine, but not an IP address.
    if not (is_loopback(name) or name in hosts or (hosts and _is_ip_address(name))):
        abort(400, "This viewer doesn't answer to that host name. Start it with --allow-host NAME.")
    if request.method == "POST" and not site().writable:
        abort(403, "This viewer is read-only. Start it with --token to allow corrections.")
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        abort(403, "This form came from another site.")


def _check_peer() -> None:
    if (allowed := site().peers) is None:
        return
    host, port, own_port = (request.environ[name] for name in ("REMOTE_ADDR", "REMOTE_PORT", "SERVER_PORT"))
    is_allowed = peers.is_one_of(allowed, host, int(port), int(own_port))
    if site().user_header and not (is_allowed and signed_in()):
        abort(403, "This viewer answers only to people who have signed in through its proxy.")
    if not is_allowed:
        abort(403, "This viewer answers only to the account that started it. To share it, see --user-header.")


def _constant_time_equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def has_the_token() -> bool:
    return not (token := site().token) or _constant_time_equal(request.form.get("token", ""), token)


def check_write() -> None:
    """Raises WriteRefused unless the form has the right CSRF value and token. Call it before any write."""
    if not _constant_time_equal(request.form.get("csrf", ""), CSRF):
        raise WriteRefused("this form is stale, as the viewer has been restarted since it was loaded")
    if not has_the_token():
        raise WriteRefused("that is not this viewer's token")


def add_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", f"{POLICY}; frame-ancestors 'none'")
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")  # so that no browser keeps a redacted secret
    return response
