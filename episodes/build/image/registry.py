"""Pulls a container image from a registry with skopeo, which needs no Docker daemon."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from episodes.build.image import credentials, documents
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
    (r"digest did not match|does not match (provided|expected)", HostError, "the registry sent bytes that don't match their digest", _SEE_WHY),
    (r"no space left", HostError, "the store's disk is full", "runner gc"),
    (r"deadline exceeded|timeout", HostError, "the registry took too long", _SEE_WHY),
    (r"unauthorized|denied|authentication required|invalid username|(status|code)\D{0,20}40[13]\b", InputError, "the registry refused: there is no such image, or it needs another login", _LOG_IN),
    (r"(manifest|name) unknown|name not known|reading manifest.*(not found|(status|code)\D{0,20}404\b)", InputError, "the registry has no such image", "check the name and the tag"),
)  # fmt: skip


def image(name: Name, folder: Path) -> Image:
    """Fetches an image's documents. Its layers come into `folder` when the first is asked for."""
    if not shutil.which("skopeo"):
        raise HostError("pulling an image needs skopeo", "runner doctor --fix")
    skopeo = _Skopeo(name, folder)
    digest, expected, layers = documents.resolve(skopeo.inspect(None), skopeo.inspect, str(name))
    configuration = documents.verified(skopeo.inspect(digest, "--config"), expected, str(name))

    def layer_file(number: int) -> Path:
        if not (folder / "index.json").exists():
            _write_placeholders(layers[:number], layers[number:], folder)
            skopeo.copy(digest)
        if not (path := _blob(folder, layers[number])).exists():
            raise InputError(f"layer {number + 1} of {name} is kept outside its registry")
        return path

    return documents.image(str(name), digest, configuration, len(layers), layer_file)


def _write_placeholders(stored: list[Descriptor], needed: list[Descriptor], folder: Path) -> None:
    """Writes empty files of the right size for layers that are stored already, so skopeo skips them."""
    for layer in stored:
        if layer.digest not in {other.digest for other in needed}:
            _blob(folder, layer).parent.mkdir(parents=True, exist_ok=True)
            with open(_blob(folder, layer), "wb") as file:
                file.truncate(layer.size)


def _blob(folder: Path, layer: Descriptor) -> Path:
    return folder / "blobs" / layer.digest.replace(":", "/")


class _Skopeo:
    def __init__(self, name: Name, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._login = credentials.auth_file(name.host)
        # Said either way, so that an `insecure` in registries.conf can't allow plain http elsewhere.
        self._tls_verify = f"tls-verify={'false' if name.on_loopback else 'true'}"

    def inspect(self, digest: str | None, *flags: str) -> bytes:
        return self._run("2m", "inspect", "--raw", *flags, f"--{self._tls_verify}", self._source(digest))

    def copy(self, digest: str) -> None:
        unchanged = ("--remove-signatures", "--dest-oci-accept-uncompressed-layers")
        flags = ("--quiet", "--retry-times=2", f"--src-{self._tls_verify}", *unchanged)
        self._run("6h", "copy", *flags, self._source(digest), "oci:.:pulled")

    def _source(self, digest: str | None) -> str:
        return f"docker://{self._name._replace(version=f'@{digest}') if digest else self._name}"

    def _run(self, time_limit: str, command: str, *args: str) -> bytes:
        with open(os.memfd_create("login"), "wb", buffering=0) as login:  # on no disk and in no command line
            login.write(self._login or b"")
            given = [f"--authfile=/proc/self/fd/{login.fileno()}"] if self._login else []
            done = subprocess.run(
                ["skopeo", f"--command-timeout={time_limit}", command, *given, *args],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=self._folder,
                pass_fds=[login.fileno()],
            )
        if done.returncode:
            raise self._problem(done.stderr.decode(errors="replace"))
        return done.stdout

    def _problem(self, log: str) -> Problem:
        name = self._name
        log = re.sub(rf"\S*/{re.escape(name.repository)}\S*", "", log)  # an image may be named `timeout`
        status = re.search(r"status\D{0,30}(5\d\d)\b", log, re.IGNORECASE)
        other = HostError, f"the registry answered {status[1]}" if status else "skopeo failed", _SEE_WHY
        kind, cause, fix = next((row[1:] for row in _CAUSES if re.search(row[0], log, re.IGNORECASE)), other)
        flag = " --tls-verify=false" if name.on_loopback else ""
        return kind(f"{name} can't be pulled: {cause}", fix.format(host=name.host, name=name, flag=flag))
