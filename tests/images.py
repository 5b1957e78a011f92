"""Makes small images in each form that people have them, and serves them on loopback."""

import base64
import contextlib
import gzip
import hashlib
import io
import json
import re
import subprocess
import tarfile
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from episodes.build.image.documents import host_platform
from tests.driver import wait_for, write

ARCHITECTURE = host_platform().partition("/")[2]
OCI = "application/vnd.oci.image"
_TYPES = {"file": b"0", "hard": b"1", "link": b"2", "device": b"3", "folder": b"5", "fifo": b"6"}


def member(name, kind="file", content=b"", **fields):
    """One entry for `tar`. The content of a link is its target, and `fields` are those of a TarInfo."""
    header = tarfile.TarInfo(name)
    header.type, header.mode = _TYPES[kind], 0o755 if kind == "folder" else 0o644
    if kind in ("hard", "link"):
        header.linkname, content = content, b""
    header.size = len(content)
    for key, value in fields.items():
        setattr(header, key, value)
    return header, content


def tar(*members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for header, content in members:
            archive.addfile(header, io.BytesIO(content))
    return data.getvalue()


def tar_of(files):
    return tar(*(member(name, content=content) for name, content in files.items()))


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Blobs(dict):
    """Documents and layers by digest. Each method adds some, and returns the descriptor of the topmost."""

    def add(self, kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self[digest(data)] = data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def document(self, kind, **keys):
        return self.add(kind, {"schemaVersion": 2, "mediaType": kind, **keys})

    def image(self, layers, **changes):
        return self.document(
            f"{OCI}.manifest.v1+json",
            config=self.add(f"{OCI}.config.v1+json", configuration(layers, **changes)),
            layers=[self.add(f"{OCI}.layer.v1.tar+gzip", gzip.compress(one, 1, mtime=0)) for one in layers],
        )

    def index(self, by_platform, kind=f"{OCI}.index.v1+json"):
        keys = ("os", "architecture", "variant")
        entries = [
            entry | {"platform": dict(zip(keys, platform.split("/"), strict=False))}
            for platform, entry in by_platform.items()
        ]
        return self.document(kind, manifests=entries)

    def layout(self, *entries):
        """The files of an OCI layout."""
        return {f"blobs/{name.replace(':', '/')}": data for name, data in self.items()} | {
            "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
            "index.json": json.dumps({"schemaVersion": 2, "manifests": entries}).encode(),
        }


def configuration(layers, **changes):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return {"os": "linux", "architecture": ARCHITECTURE, "rootfs": rootfs} | changes


def without_logins(monkeypatch, home):
    """Hides this machine's registry logins and settings."""
    write(home, {".config/containers/registries.conf": ""})
    for name in ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(home))


@contextlib.contextmanager
def debians_registry(program, folder):
    """Yields the address of Debian's docker-registry."""
    settings = {"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": "127.0.0.1:0"}}
    write(folder, {"settings.yml": json.dumps(settings)})
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen([program, "serve", folder / "settings.yml"], stdout=log, stderr=log) as process,
    ):
        try:
            yield wait_for(lambda: re.search(r"listening on ([\d.:]+)", (folder / "log").read_text()))[1]
        finally:
            process.kill()


def unpacked(folder, *packages):
    """Downloads Debian packages and unpacks them in a folder. The host's apt lists are read, and never written."""
    apt = ["apt-get", "-qq", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
    with tempfile.TemporaryDirectory() as scratch:
        if subprocess.run([*apt, "download", *packages], cwd=scratch, capture_output=True).returncode:
            Path(scratch, "lists/partial").mkdir(parents=True)  # the host has none, or old ones
            apt += ["-o", f"Dir::State::lists={scratch}/lists"]
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", *packages], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
    return folder


class MockRegistry(ThreadingHTTPServer):
    """The pulling half of the distribution spec, with bearer tokens and blobs behind a redirect."""

    TOKEN = "the-bearer-token"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.blobs, self.tags, self.requests = Blobs(), {}, []
        self.login = None  # `user:password`, if a token needs one
        self.refresh_token = None
        self.status = None  # what every request for a manifest gets instead

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        if self.connection.recv(1, 2) != b"\x16":  # peeks for TLS, which is tried first
            return super().handle()
        self.connection.recv(65536)
        return self.connection.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    def send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (
            {"Content_Type": "application/json", "Content_Length": len(body)} | headers
        ).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code, **headers):
        """The message repeats what was sent, as a careless server's might."""
        message = f"{code.lower().replace('_', ' ')}: {self.headers['Authorization']} {self.server.login}"
        self.send(status, json.dumps({"errors": [{"code": code, "message": message}]}).encode(), **headers)

    def grant(self, allowed, query, key):
        if (
            allowed
            and query.get("service") == ["mock"]
            and query.get("scope") == ["repository:team/app:pull"]
        ):
            return self.send(200, json.dumps({key: self.server.TOKEN, "expires_in": 300}).encode())
        return self.refuse(401, "UNAUTHORIZED")

    def do_POST(self):
        if length := self.headers["Content-Length"]:
            body = self.rfile.read(int(length))
        else:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        form = parse_qs(body.decode())
        self.grant(form.get("refresh_token") == [self.server.refresh_token], form, "access_token")

    def do_GET(self):
        server, url, given = self.server, urlsplit(self.path), self.headers["Authorization"]
        server.requests.append(url.path)
        folder, _, name = url.path.rpartition("/")
        name = server.tags[name]["digest"] if name in server.tags else name
        if url.path == "/token":
            known = not server.login or given == f"Basic {base64.b64encode(server.login.encode()).decode()}"
            self.grant(known, parse_qs(url.query), "token")
        elif folder == "/storage":
            self.send(200, server.blobs[name], Content_Type="application/octet-stream")
        elif given != f"Bearer {server.TOKEN}":
            challenge = f'Bearer realm="http://{server.host}/token",service="mock"'
            self.refuse(401, "UNAUTHORIZED", WWW_Authenticate=challenge)
        elif server.status:
            self.refuse(
                server.status, "TOOMANYREQUESTS" if server.status == 429 else "UNKNOWN", Retry_After=0
            )
        elif name not in server.blobs:
            self.refuse(404, "MANIFEST_UNKNOWN" if folder.endswith("manifests") else "BLOB_UNKNOWN")
        elif folder.endswith("manifests"):
            self.send(200, server.blobs[name], Content_Type=json.loads(server.blobs[name])["mediaType"])
        else:
            self.send(307, Location=f"/storage/{name}?signature={server.TOKEN}")

    def do_CONNECT(self):
        self.server.requests.append(f"CONNECT {self.path}")
        self.send(502)
