"""Scripted models on loopback, and a scripted agent that talks to them. No real model takes part."""

import asyncio
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sandbox.gateway import probes, scripted, standalone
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


def is_probe(body):
    return probes.PROMPT in json.dumps(body)


def answer(path):
    """A short reply in the API of a path."""
    if "/chat/" in path:
        return 200, {"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}
    if "/responses" in path:
        return 200, {"output": [{"type": "message", "content": [{"text": "ok"}]}]}
    if "/models/" in path:
        return 200, {"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]}
    return 200, MESSAGE


@contextlib.contextmanager
def plain_server(respond, healthy=False):
    """`respond` gets the request's number. It returns a status, a body or an iterator of chunks, and maybe headers.

    The gateway's minimal probes are neither numbered nor listed. They fare as the latest request did, unless the
    provider is `healthy`, which means that its errors are the agent's doing.
    """
    seen = []

    def numbered(path, headers, body):
        if not is_probe(body):
            seen.append((path, headers, body))
        return answer(path) if healthy and is_probe(body) else respond(len(seen))

    with reading_server(numbered) as url:
        yield url, seen


@contextlib.contextmanager
def reading_server(respond):
    """Yields its address. `respond` gets a request's path, headers and body.

    It returns as for `plain_server`, or None to close the connection.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if not (response := respond(self.path, self.headers, sent)):
                return
            status, body, *headers = response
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
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
