"""Writes benchmarks and drives the real `runner` command, as a user would."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from sandbox import cgroups

PROJECT = Path(__file__).parent.parent
SHARED_DATA = PROJECT.parent / "shared/data"
PASSES = '[[checks]]\nrun = "true"\n'


def write(folder, files):
    """A text that starts with #! becomes executable."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(data)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)
    return folder


def agents(**scripts):
    """TOML for one scripted agent per shell script."""
    return "".join(
        f'[harnesses.{name}]\nkind = "command"\nrun = {json.dumps(script)}\n[agents.{name}]\nharness = "{name}"\n'
        for name, script in scripts.items()
    )


def check(run, kind="tests", **keys):
    """TOML for one check."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items()]
    return f'[[checks]]\nkind = "{kind}"\nrun = {json.dumps(run)}\n{"".join(lines)}'


def put(path, text):
    """A shell command that writes a file."""
    return f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} > {path}; "


def git(folder, *args):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.run(
        ["git", *who, *args], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(repo, message, files):
    """Commits files to a repository, which it makes if need be. None removes a file. Returns the commit's id."""
    write(repo, {name: text for name, text in files.items() if text is not None})
    for name in (name for name, text in files.items() if text is None):
        (repo / name).unlink()
    git(repo, "init", "-q")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", message, "--allow-empty")
    return git(repo, "rev-parse", "HEAD")


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def processes_with(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if mark.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


class Runner:
    def __init__(self, folder, program=(sys.executable, "-m", "runner"), **popen):
        self.folder = folder
        self.store = folder / "the store"
        self.program = list(program)
        self.env = {}
        # Where the user has no cgroup, a run with `limits.cpus` gets this flag. `json` and `records` leave it out.
        self.host_flags = set() if cgroups.can_limit_cpus(1) else {"cpus_unenforced"}
        self._popen = popen

    def start(self, *args, **popen):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        env = os.environ | {"RUNNER_STORE": str(self.store), "PYTHONPATH": str(PROJECT)} | self.env
        options = pipes | {"cwd": self.folder, "env": env, "text": True} | self._popen | popen
        return subprocess.Popen([*self.program, *map(str, args)], **options)

    def __call__(self, *args, code=0, **popen):
        with self.start(*args, **popen) as process:
            try:
                stdout, stderr = process.communicate(timeout=600)
            except BaseException:
                process.kill()
                raise
        assert "Traceback (most" not in stderr, stderr
        assert code is None or process.returncode == code, (
            f"exit {process.returncode}\n{stdout[-3000:]}\n{stderr}"
        )
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    @contextlib.contextmanager
    def serving(self, *args):
        """Yields the address of a command that serves, such as `view`, on a free port."""
        with self.start(*args, "--port", 0, "--json", stderr=None) as process:
            try:
                yield json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
            finally:
                process.kill()

    def json(self, *args, code=0):
        return json.loads(self(*args, "--json", code=code).stdout, object_hook=self._without_host_flags)

    def _without_host_flags(self, table):
        if isinstance(table.get("flags"), list):
            table["flags"] = [flag for flag in table["flags"] if flag not in self.host_flags]
        return table

    def error(self, *args, code=2):
        stderr = self(*args, code=code).stderr
        assert "error: " in stderr
        return stderr

    def bench(self, settings="", task=PASSES, files=None, name="bench"):
        """A benchmark with the one task `t`. Paths in `files` are relative to the benchmark's folder."""
        usual = {
            "benchmark.toml": f'name = "{name}"\n{settings}',
            "tasks/t/prompt.md": "Do it.\n",
            "tasks/t/task.toml": task,
        }
        return write(self.folder / name, usual | (files or {}))

    def runs(self, bench, *args):
        """One attempt by each agent, by the agent's name."""
        return {run["agent"]: run for run in self.json("episode", bench, "--attempts", 1, *args)["runs"]}

    def verdicts(self, bench, *args):
        """Each agent's outcome and flags, such as `fail tampered`. `cpu_starved` only says that other tests ran too."""
        return {
            name: " ".join([run["outcome"], *(flag for flag in run["flags"] if flag != "cpu_starved")])
            for name, run in self.runs(bench, *args).items()
        }

    def expect(self, cases, task, files=None, settings=""):
        """Runs an agent for each case, which is a pair of its script and its verdict."""
        bench = self.bench(
            settings + agents(**{name: script for name, (script, _) in cases.items()}), task, files
        )
        assert self.verdicts(bench) == {name: verdict for name, (_, verdict) in cases.items()}
        return bench

    def attempt(self, script, task=PASSES, limits="", files=None):
        return self.runs(self.bench(f"[limits]\n{limits}\n{agents(a=script)}", task, files))["a"]

    def records(self, kind=None):
        path = self.store / "ledger.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        records = (json.loads(line, object_hook=self._without_host_flags) for line in lines)
        return [record for record in records if kind in (None, record["kind"])]
