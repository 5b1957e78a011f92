"""Scripted models on loopback, and a scripted agent that talks to them. No real model takes part."""

import asyncio
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sandbox.gateway import scripted, standalone
from tests.driver import wait_for

KEY = "sk-the-real-key-0123456789"
CLIENT = """
import json, os, sys, time, urllib.request, urllib.error
BASE = (os.environ.get("ANTHROPIC_BASE_URL") or os.environ.get("GOOGLE_GEMINI_BASE_URL") or os.environ["OPENAI_BASE_URL"]).removesuffix("/v1")
HELLO = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
def send(body=HELLO, path="/v1/messages"):
    try:
        return urllib.request.urlopen(BASE + path, body if isinstance(body, bytes) else json.dumps(body).encode())
    except urllib.error.HTTPError as error:
        return error
def ask(*args):
    response = send(*args)
    return response.status, response.read().decode()
"""
MESSAGE = {
    "type": "message",
    "content": [{"type": "text", "text": "ok"}],
    "usage": {
        "input_tokens": 70,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 10,
        "output_tokens": 5,
    },
}


def base_url(url, api):
    """A server's address as that API's own SDK takes it."""
    return f"{url}/v1" if api == "openai" else url


def client_bench(
    runner, url, code, api="anthropic", settings="", task='[[checks]]\nrun = "true"\n', agent="", provider=""
):
    runner.env["TEST_KEY"] = KEY
    settings += f"""
        [harnesses.h]
        kind = "command"
        path = "h"
        run = "python3 /harness/agent.py"
        [agents.a]
        harness = "h"
        model = "m"
        provider = "p"
        {agent}
        [providers.p]
        api = "{api}"
        url = "{base_url(url, api)}"
        key_env = "TEST_KEY"
        {provider}
    """
    return runner.bench(settings, task, {"h/agent.py": CLIENT + code})


@contextlib.contextmanager
def scripted_server(script):
    """Yields its address and the model, whose `served` holds the true usage."""
    model, ports, loop = scripted.Scripted(scripted.parse(script)), [], asyncio.new_event_loop()
    task = loop.create_task(standalone.serve(model, 0, ports.append))
    thread = threading.Thread(target=lambda: loop.run_until_complete(asyncio.wait([task])), daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{wait_for(lambda: ports)[0]}", model
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(5)


@contextlib.contextmanager
def plain_server(respond):
    """`respond` gets the request's number. It returns a status, a body or an iterator of chunks, and maybe headers."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(
                (self.path, self.headers, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            )
            status, body, *headers = respond(len(seen))
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in (headers[0] if headers else {}).items():
                    self.send_header(name, value)
                self.end_headers()
                for chunk in [json.dumps(body).encode()] if isinstance(body, dict) else body:
                    self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()
