"""Pulls a container image from a registry with skopeo, which needs no Docker daemon."""

import contextlib
import io
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from episodes.build.image import credentials, documents, skopeo
from episodes.build.image.documents import Descriptor, Image
from episodes.build.image.names import Name
from versions.errors import HostError, InputError, Problem

_LOG_IN = "check the name, and log in with `docker login {host}` or `skopeo login {host}`"
_SEE_WHY = "`skopeo inspect{flag} docker://{name}` shows more"
# A registry may echo a password, and a blob's address may hold a token. So only these words are ever shown.
_CAUSES: tuple[tuple[str, type[Problem], str, str], ...] = (
    (r"toomanyrequests|too many requests", HostError, "the registry limits how often you may pull", "log in, or freeze again later: what was pulled is kept"),
    (r"HTTP response to HTTPS client", HostError, "the registry speaks plain http, which is for loopback only", "serve it over https"),
    (r"x509:", HostError, "the registry's certificate is not trusted", "put its authority in ~/.config/containers/certs.d/{host}/ca.crt"),
    (r"no such host|dial tcp|proxyconnect", HostError, "the registry can't be reached", _SEE_WHY),
    (r"getting username and password", HostError, "a file or helper with registry logins can't be read", _SEE_WHY),
    (r"trust policy|Source image rejected", HostError, "this host's containers/policy.json is missing or refuses it", _SEE_WHY),
    (r"corrupted blob|bytes in blob|digest did not match|does not match (provided|expected)", HostError, "the registry sent bytes that don't match their digest", _SEE_WHY),
    (r"unknown (command|flag|method)|unrecognized command", HostError, "this host's skopeo is too old", "install skopeo 1.9 or later"),
    (r"no image found in", InputError, "it has no image for this host's platform", "use an image for {platform}: nothing is emulated"),
    (r"unsupported legacy|schema ?1", InputError, "it has no manifest in OCI's format or in Docker's schema 2", "use a newer image"),
    (r"blob unknown|fetching blob.*404\b", InputError, "one of its layers is not in its registry", _SEE_WHY),
    (r"deadline exceeded|timeout", HostError, "the registry took too long", _SEE_WHY),
    (r"unauthorized|denied|authentication required|invalid username|(status|code)\D{0,20}40[13]\b", InputError, "the registry refused: there is no such image, or it needs another login", _LOG_IN),
    (r"(manifest|name) unknown|name not known|reading manifest.*(not found|(status|code)\D{0,20}404\b)", InputError, "the registry has no such image", "check the name and the tag"),
)  # fmt: skip


@contextlib.contextmanager
def image(name: Name, folder: Path) -> Iterator[Image]:
    """Yields an image, whose layers are fetched into `folder` one at a time, as they are asked for.

    Registries count requests for manifests, so the whole pull is one session, which asks for each only once.
    """
    if not shutil.which("skopeo"):
        raise HostError("pulling an image needs skopeo", "runner doctor --fix")
    with skopeo.started(credentials.auth_file(name.host), verify_tls=not name.on_loopback) as proxy:
        try:
            yield _opened(proxy, name, folder / "layer")
        except skopeo.Failed as failure:
            raise _problem(name, str(failure)) from None
        except TimeoutError:
            raise _problem(name, "timeout") from None


def _opened(proxy: skopeo.Proxy, name: Name, path: Path) -> Image:
    def fetch(blob: Descriptor, retries: int = 2) -> Path:
        try:
            with open(path, "wb") as file:
                proxy.call("GetBlob", handle, blob.digest, blob.size, into=file)
        except skopeo.Failed:
            if not retries:
                raise
            return fetch(blob, retries - 1)
        return path

    proxy.call("Initialize")
    handle = proxy.call("OpenImage", f"docker://{name}")
    manifest, configuration = io.BytesIO(), io.BytesIO()
    digest = proxy.call("GetManifest", handle, into=manifest)  # of an index, this platform's
    proxy.call("GetFullConfig", handle, into=configuration)
    layers = documents.parse(documents.Manifest, manifest.getvalue(), str(name)).layers or []
    return documents.image(
        str(name), digest, configuration.getvalue(), len(layers), lambda n: fetch(layers[n])
    )


def _problem(name: Name, log: str) -> Problem:
    log = re.sub(rf"\S*/{re.escape(name.repository)}\S*", "", log)  # an image may be named `timeout`
    status = re.search(r"status\D{0,30}(5\d\d)\b", log, re.IGNORECASE)
    other = HostError, f"the registry answered {status[1]}" if status else "skopeo failed", _SEE_WHY
    kind, cause, fix = next((row[1:] for row in _CAUSES if re.search(row[0], log, re.IGNORECASE)), other)
    flag = " --tls-verify=false" if name.on_loopback else ""
    fix = fix.format(host=name.host, name=name, flag=flag, platform=documents.host_platform())
    return kind(f"{name} can't be pulled: {cause}", fix)
