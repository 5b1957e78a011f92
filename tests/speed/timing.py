import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.driver import PROJECT, agents, write

RUNNER = Path(sys.executable).with_name("runner")
OFFLINE = [
    "unshare",
    "--net",
    *([] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]),
    sys.executable,
    "-S",
    PROJECT / "tests/loopback.py",
]
WORK, CHECK = "echo 42 > f", "grep -q 42 f"


def seconds(command, **options):
    started = time.perf_counter()
    done = subprocess.run(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return time.perf_counter() - started


def medians(commands, rounds=3):
    """Each round runs every command once, so that drift hits all alike."""
    times = [{name: seconds(command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: statistics.median(row[name] for row in times) for name in commands}


def bench(folder, settings=None, files=None):
    usual = {
        "benchmark.toml": f'name = "{folder.name}"\n{settings or agents(a=WORK)}',
        "tasks/t/prompt.md": "Write 42 to f.",
    }
    return write(folder, usual | {"tasks/t/task.toml": f'[[checks]]\nrun = "{CHECK}"'} | (files or {}))


def episode(target, store, attempts, jobs=1, program=(RUNNER,)):
    return [*program, "episode", target, "--store", store, "--attempts", attempts, "--jobs", jobs]


def one_more(target, store, count=40, program=(RUNNER,)):
    """What one more attempt adds, in seconds."""
    seconds(episode(target, store, 1, program=program))
    times = medians({n: episode(target, store, n, program=program) for n in (1, count + 1)})
    return (times[count + 1] - times[1]) / count


def megabytes(pid):
    """A runner and its workers together, with shared pages counted once."""
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    rollups = [Path(f"/proc/{each}/smaps_rollup").read_text().split() for each in pids]
    return sum(int(words[words.index("Pss:") + 1]) for words in rollups) * 1024 / 1e6


def say(what, figure):
    print(f"  {what:<62}{figure}", flush=True)
