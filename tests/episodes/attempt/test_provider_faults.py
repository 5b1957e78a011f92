"""A faulty provider on loopback, over real HTTP and with delays, against a scripted agent in the real jail."""

import socket
import ssl
import subprocess
import threading
import time

import pytest

from tests.models import MESSAGE, client_bench, plain_server
from tests.speed.timing import OFFLINE

CREDIT = {
    "error": {"type": "invalid_request_error", "message": "Your credit balance is too low. Go to Billing."}
}
OPENING = b'data: {"type": "message_start", "message": {}}\n\n'
WRITING = b'data: {"type": "content_block_delta", "index": 0, "delta": {"text": "word "}}\n\n'
PING = b'event: ping\ndata: {"type": "ping"}\n\n: keep-alive\n\n'
EMPTY_TEXT = b'data: {"type": "content_block_start", "content_block": {"type": "text", "text": ""}}\n\n'
END_TURN = b'data: {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}\n\n'
STOP = b'data: {"type": "message_stop"}\n\n'
BY_HAND = """
import socket
line, body = socket.create_connection(("127.0.0.1", int(BASE.rpartition(":")[2]))), json.dumps(HELLO).encode()
line.sendall(b"POST /v1/messages HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body))
"""
IN_THE_BACKGROUND = "import threading\nthreading.Thread(target=ask, daemon=True).start()\ntime.sleep(0.5)\n"
DROP = """
try:
    urllib.request.urlopen(BASE + "/v1/messages", json.dumps(HELLO).encode(), timeout=0.3)
except OSError:
    pass
"""


def endless(chunk):
    yield OPENING
    for _ in range(200):
        yield chunk
        time.sleep(0.1)


def late(_number):
    time.sleep(10)
    return 200, MESSAGE


def one_attempt(runner, respond, code, exit_code=0, healthy=False, **more):
    """Returns the run of an episode with a limit of 3 s and no retries."""
    with plain_server(respond, healthy) as (url, _):
        bench = client_bench(runner, url, code, settings='retries = 0\nlimits.time = "3s"', **more)
        [run] = runner.json("episode", bench, "--attempts", 1, code=exit_code)["runs"]
    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("respond", "code", "outcome"),
    [
        pytest.param(
            lambda _: (200, endless(WRITING)), "ask()", "timeout", id="a healthy model is still writing"
        ),
        pytest.param(late, "time.sleep(2); ask()", "timeout", id="time runs out during a short wait"),
        pytest.param(
            late, BY_HAND + "time.sleep(2); line.sendall(body); time.sleep(9)", "timeout", id="a slow upload"
        ),
        pytest.param(
            lambda _: (200, [OPENING, *[b": %s\n\n" % (b"x" * 100_000)] * 150, WRITING, STOP]),
            BY_HAND + "line.sendall(body); time.sleep(9)",
            "timeout",
            id="it never reads a long reply",
        ),
        pytest.param(
            lambda _: (200, [OPENING, END_TURN, STOP]), "ask()", "pass", id="a turn with nothing to say"
        ),
        pytest.param(late, IN_THE_BACKGROUND, "pass", id="it passes with a request open"),
        pytest.param(
            lambda _: (200, endless(WRITING)),
            IN_THE_BACKGROUND + "open('bad', 'w')",
            "fail",
            id="it fails with one open",
        ),
        pytest.param(
            lambda n: (529, {}) if n == 1 else (200, MESSAGE),
            "ask(); ask(); time.sleep(9)",
            "timeout",
            id="an early 529",
        ),
        pytest.param(lambda _: (400, {}), "ask(); time.sleep(9)", "timeout", id="a provoked 400 and a hang"),
        pytest.param(late, DROP + "time.sleep(9)", "timeout", id="it drops a request and hangs"),
        pytest.param(
            lambda _: time.sleep(0.6) or (500, {}),
            DROP + "time.sleep(9)",
            "timeout",
            id="a 500 that nobody heard",
        ),
        pytest.param(
            lambda _: (
                200,
                [OPENING, b'data: {"type": "error", "error": {"message": "prompt is too long"}}\n\n'],
            ),
            "ask(); open('bad', 'w')",
            "fail",
            id="an overflow inside a 200",
        ),
        pytest.param(
            lambda _: (
                400,
                {"error": {"message": "Your credit balance is too low: Extra inputs are not permitted"}},
            ),
            "ask(HELLO | {'Your credit balance is too low': 1}); open('bad', 'w')",
            "fail",
            id="a forged billing error",
        ),
        pytest.param(
            lambda _: (400, {"error": {"message": "This model does not support effort level 'bogus'."}}),
            "ask(HELLO | {'output_config': {'effort': 'bogus'}}); open('bad', 'w')",
            "fail",
            id="a bogus effort",
        ),
    ],
)
def test_the_agent_is_scored(runner, respond, code, outcome):
    run = one_attempt(
        runner, respond, code, healthy=True, task='[[checks]]\nrun = "test ! -e bad"', agent='effort = "high"'
    )
    assert (run["outcome"], run["scored"], run["fault"]) == (outcome, True, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("respond", "code", "said"),
    [
        (late, "ask()", "sent nothing for"),
        (lambda _: (200, endless(PING)), "ask()", "sent only keep-alives"),
        (lambda _: (200, [OPENING, PING]), "ask(); exit(1)", "with no content"),
        (lambda _: (200, [OPENING, PING, STOP]), "ask(); exit(1)", "with no content"),
        (lambda _: (200, endless(EMPTY_TEXT + PING)), "ask()", "sent only keep-alives"),
        (late, "ask(HELLO, '/v1/messages/count_tokens')", "left a count of tokens unanswered"),
        (
            lambda n: (200, MESSAGE) if n == 1 else (404, [b"404 page not found"]),
            "ask(); ask(); exit(1)",
            "answered 404",
        ),
        (lambda _: (200, [OPENING, WRITING]), "ask(); exit(1)", "cut its reply short"),
        (lambda _: (400, [b"<html>Bad Request</html>"]), "ask(); exit(1)", "HTML page"),
        (lambda _: (200, [b"<html>Sign in to the network</html>"]), "ask(); exit(1)", "HTML page"),
        (
            lambda n: (429, {}) if n <= 2 else (200, endless(WRITING)),
            "while ask()[0] == 429: time.sleep(1)",
            "over half of the time limit: it answered 429",
        ),
    ],
)
def test_the_providers_fault_is_not_scored_and_is_named(runner, respond, code, said):
    run = one_attempt(runner, respond, code, exit_code=3)
    assert (run["ended"], run["scored"]) == ("provider_error", False) and said in run["fault"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, CREDIT),
        (429, {"error": {"type": "insufficient_quota", "message": "You exceeded your current quota."}}),
        (400, {"error": {"code": "model_not_found", "message": "The requested model 'm' does not exist."}}),
        (400, {"error": {"message": "This model does not support effort level 'high'."}}),
    ],
)
def test_a_fault_that_would_meet_every_attempt_stops_the_episode_at_once(runner, status, body):
    code = "if ask(HELLO | {'output_config': {'effort': 'high'}})[0] != 200: time.sleep(300)"
    with plain_server(lambda number: (status, body) if number == 1 else (200, MESSAGE)) as (url, seen):
        bench = client_bench(runner, url, code, agent='effort = "high"')
        message = runner.error("episode", bench, "--jobs", 1, code=3).partition("error: ")[2]
        assert body["error"]["message"] in message and "--resume" in message and len(seen) == 1
        runs = runner.json("episode", "--resume", "latest")["runs"]
    assert [(run["ended"], run["scored"]) for run in runs] == [("provider_error", False)] + [
        ("exited", True)
    ] * 3


def fault_of(runner, url):
    bench = client_bench(runner, url, "ask()", settings="retries = 0")
    return runner.json("episode", bench, "--attempts", 1, code=3)["runs"][0]["fault"]


def test_a_refused_connection_and_a_dead_proxy_are_named(runner):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "connection refused" in fault_of(runner, f"http://{closed}")
        runner.env |= {"https_proxy": f"http://me:hunter2@{closed}", "no_proxy": ""}
        fault = fault_of(runner, "https://provider.invalid")
    assert "proxy" in fault and "hunter2" not in fault


def test_a_name_with_no_address_is_named(runner):
    """In a network namespace with only loopback, so that the look-up goes nowhere."""
    runner.program = [*OFFLINE, *runner.program]
    runner.env |= {"no_proxy": "*"}
    assert "DNS" in fault_of(runner, "https://provider.invalid")


def test_an_untrusted_certificate_is_named(runner):
    pem = runner.folder / "self-signed.pem"
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*make, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as listener:
        threading.Thread(target=lambda: pytest.raises(OSError, listener.accept), daemon=True).start()
        assert "certificate" in fault_of(runner, f"https://127.0.0.1:{listener.getsockname()[1]}")


def test_an_empty_reply_to_a_request_that_was_never_read_is_not_scored(runner):
    unread = MESSAGE | {"content": [], "usage": {"input_tokens": 0, "output_tokens": 0}}
    run = one_attempt(runner, lambda _: (200, unread), "ask(); open('bad', 'w')", exit_code=3)
    assert (run["ended"], run["scored"]) == ("provider_error", False)
