"""What the gateway adds to the first byte of a streamed reply to a 50 KB request."""

import json
import subprocess
import sys

from tests.driver import Runner
from tests.models import CLIENT, client_bench, scripted_server
from tests.speed.timing import say

TIMED = """
import statistics
body, waits = json.dumps(HELLO | {"stream": True, "system": "word " * 10_000}).encode(), []
for _ in range(150):
    started = time.perf_counter()
    response = send(body)
    response.read(1)
    waits.append(time.perf_counter() - started)
    response.read()
    time.sleep(0.005)
print(statistics.median(waits) * 1000)
"""


def measure(folder):
    with scripted_server("") as (url, _):
        direct = json.loads(
            subprocess.check_output([sys.executable, "-c", CLIENT + TIMED], env={"ANTHROPIC_BASE_URL": url})
        )
        runner = Runner(folder)
        through = json.loads(runner.runs(client_bench(runner, url, TIMED))["a"]["answer"])
    say("first byte, beyond a direct request", f"{through - direct:+.1f} ms")
