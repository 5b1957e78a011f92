"""Many attempts that wait for a slow provider, which is scripted."""

import json
import os
import subprocess
import threading
import time

from tests.driver import agents, wait_for
from tests.models import MESSAGE, plain_server
from tests.speed.timing import RUNNER, WORK, bench, episode, megabytes, say, seconds

ASK = """curl -fsS $ANTHROPIC_BASE_URL/v1/messages -d '{"model": "m", "messages": [{"role": "user", "content": "hi"}]}'"""
ENV = os.environ | {"TEST_KEY": "sk-a-dummy-key"}


def _bench(folder, url):
    provider = (
        f'model = "m"\nprovider = "p"\n[providers.p]\napi = "anthropic"\nurl = "{url}"\nkey_env = "TEST_KEY"'
    )
    return bench(folder, agents(a=f"{ASK} && {WORK}") + provider)


def _at_once(folder, count):
    """Holds every reply until all have asked. Returns the memory then, and how many passed."""
    go = threading.Event()
    with plain_server(lambda _: (go.wait(), (200, MESSAGE))[1]) as (url, seen):
        command = [*map(str, episode(_bench(folder / "b", url), folder / "store", count, count)), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=ENV) as runner:
            try:
                wait_for(lambda: len(seen) == count or runner.poll() is not None, 300)
                memory = megabytes(runner.pid)
            finally:
                go.set()
            runs = json.load(runner.stdout)["runs"]
    return memory, sum(run["outcome"] == "pass" and not run["retry_of"] for run in runs)


def measure(folder):
    for count in (64, 256):
        memory, passed = _at_once(folder / str(count), count)
        say(f"{count} waiting at once", f"{memory / count:.1f} MB each; {passed} passed at the first try")
    with plain_server(lambda _: (time.sleep(5), (200, MESSAGE))[1]) as (url, _):
        usual = [RUNNER, "episode", _bench(folder / "b", url), "--store", folder / "store", "--attempts", 32]
        chosen, by_cores = seconds(usual, env=ENV), seconds([*usual, "--jobs", os.cpu_count()], env=ENV)
    say("32 attempts that wait 5 s: the default --jobs, and one a core", f"{chosen:.0f} s, {by_cores:.0f} s")
