"""A PyPI index and an npm registry on loopback, with packages made here. The index wants a password."""

import base64
import contextlib
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "pass-of-the-index"


def tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def metadata(name, version, needs=()):
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {need}\n" for need in needs
    )


def wheel(name, version, needs=(), code=""):
    """Its module has `VERSION`, and its command prints that."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n{code}",
        f"{info}/METADATA": metadata(name, version, needs),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return data.getvalue()


class Registries(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.pages = {}
        self.env = {
            "PIP_INDEX_URL": f"http://me:{PASSWORD}@{self.address}/pypi",
            "UV_DEFAULT_INDEX": f"http://me:{PASSWORD}@{self.address}/pypi",
            "NPM_CONFIG_REGISTRY": f"http://{self.address}/npm/",
            "npm_config_registry": f"http://{self.address}/npm/",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def add_file(self, name, file, data):
        self.pages[f"/pypi/{name}/{file}"] = data
        link = f'<a href="{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
        self.pages[f"/pypi/{name}/"] = self.pages.get(f"/pypi/{name}/", b"") + link.encode()

    def add_wheel(self, name, version, *needs, code=""):
        self.add_file(name, f"{name}-{version}-py3-none-any.whl", wheel(name, version, needs, code))

    def add_npm(self, name, version, **fields):
        """Its module exports its version."""
        fields |= {"name": name, "version": version}
        code = f"module.exports = {version!r}"
        data = tarball(
            {"package/package.json": json.dumps(fields).encode(), "package/index.js": code.encode()}
        )
        self.pages[path := f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"] = data
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()
        fields["dist"] = {"tarball": f"http://{self.address}{path}", "integrity": integrity}
        versions = json.loads(self.pages.get(f"/npm/{name}", "{}")).get("versions", {}) | {version: fields}
        document = {"name": name, "versions": versions, "dist-tags": {"latest": version}}
        self.pages[f"/npm/{name}"] = json.dumps(document).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path.replace("%2f", "/").replace("%2F", "/"))
        is_known = (
            self.headers["Authorization"] == "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        )
        if self.path.startswith("/pypi") and not is_known:
            self.send_error(401)
        elif page is None:
            self.send_error(404)
        else:
            self._send(page)

    def _send(self, page):
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/html" if self.path.endswith("/") else "application/octet-stream"
        )
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(page)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Registries() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
