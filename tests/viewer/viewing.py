"""A browser and a plain web server, for modules whose tests share one store."""

import contextlib
import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def browsing():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.set_default_timeout(15_000)
        yield page
        browser.close()


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def exported(runner):
    """Yields the address of the store's export."""
    runner("export", "site")
    with _serving(functools.partial(_Files, directory=runner.folder)) as url:
        yield f"{url}site/"


def bare_page(headers):
    """Serves an empty page with these headers, and yields its address."""

    class Page(_Files):
        def do_GET(self):
            self.send_response(200)
            for name, value in {"Content-Type": "text/html", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"<body>")

    return _serving(Page)


@contextlib.contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
