"""Each real harness gets over each kind of provider fault, and its run replays. Only the model is scripted."""

import json
import urllib.request

import pytest

from episodes.store import Store, find
from sandbox.gateway.traffic import Traffic
from tests.episodes.harnesses.test_real_programs import FINISH, REAL, real_bench, steps
from tests.models import reading_server, scripted_server

pytestmark = pytest.mark.slow
JSON = {"content-type": "application/json"}


def refusal(status, headers=None):
    return lambda *_: (status, {"error": {"code": status, "message": "Not now."}}, JSON | (headers or {}))


def error_inside(reply, headers):
    error = {"type": "overloaded_error", "code": "server_error", "message": "Overloaded"}
    event = {"type": "error", "error": error}
    if b"response.created" in reply:
        event = {"type": "response.failed", "response": {"error": error}}
    if headers == JSON:
        return 200, event, headers
    return 200, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()], headers


FAULTS = {  # each gets the reply that it replaces, and that reply's headers
    "throttle": refusal(429, {"retry-after": "1"}),
    "no response": lambda *_: None,
    "broken stream": lambda reply, headers: (
        200,
        [reply[: len(reply) // 2]],
        headers | {"content-length": str(len(reply))},
    ),
    "empty reply": lambda _, headers: (200, [], headers),
    "error inside a reply": error_inside,
}  # a 500 is in the long run of test_real_programs.py


def faults_of(kind):
    if kind == "gemini-cli":  # it exits on a broken or empty stream, which leaves nothing to replay
        return [*(FAULTS[name] for name in ("throttle", "no response", "error inside a reply")), refusal(499)]
    return [*FAULTS.values(), refusal(409)]


@pytest.mark.parametrize("kind", REAL)
def test_a_run_replays_after_each_kind_of_fault(real, kind):
    faults = faults_of(kind)
    waiting = {f"echo step-{number} >> out": fault for number, fault in enumerate(faults)}

    def respond(path, _headers, body):
        """Replaces the first reply of each step by a fault."""
        with urllib.request.urlopen(model + path, json.dumps(body).encode()) as response:
            reply, headers = response.read(), {"content-type": response.headers["content-type"]}
        step = next((step for step in waiting if f"Doing {step.split()[1]}".encode() in reply), None)
        return waiting.pop(step)(reply, headers) if step else (200, [reply], headers)

    # The first half of the text names the step, as a stream sends it in halves.
    script = "".join(steps(step) + f'say = "Doing {step.split()[1]}{"." * 20}"\n' for step in waiting)
    with scripted_server(script + FINISH) as (model, _), reading_server(respond) as url:
        bench = real_bench(real, kind, url, '[[checks]]\nrun = "test -s out"', more="retries = 0")
        run = real.runs(bench)["a"]
    store = Store(real.store)
    traffic = Traffic.read(store.objects.get(find.run(store, run["id"])["traffic_blob"]))
    assert (run["outcome"], run["answer"], waiting) == ("pass", "All done.", {})
    assert sum(exchange["fault"] == "provider" for exchange in traffic.exchanges) == len(faults)
    replay = real.json("replay", run["id"])
    assert replay["same"] and replay["ended"] == "exited"
