"""Runs the steps of docs/github-actions.yml, with stand-ins for GitHub's expressions, its cache and systemd."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import pytest
import yaml

from tests.driver import PROJECT, Runner, agents, check, wait_for, write
from tests.models import KEY, MESSAGE, client_bench, plain_server

WORKFLOW = yaml.safe_load((PROJECT / "docs/github-actions.yml").read_text())
[JOB] = WORKFLOW["jobs"].values()
STEPS = {step["id"]: step for step in JOB["steps"] if "id" in step}
BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail"]  # what `shell: bash` means
MAIN = "refs/heads/main"
STORE = ".local/share/coldbench"
PROGRAMS = {
    "runner": f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(PROJECT))} exec {shlex.quote(sys.executable)} -m runner "$@"\n',
    "sudo": "#!/bin/sh\necho 'only the step `host` may change the host' >&2; exit 1\n",
}


def evaluate(expression, context):
    """The part of GitHub's expressions that the example uses. A name that isn't set is empty."""

    def translate(match):
        word = match[0]
        if word in ("&&", "||"):
            return "and" if word == "&&" else "or"
        return word if word.startswith("'") else repr(context.get(word, ""))

    functions = {"always": lambda: True, "success": lambda: context["success"], "format": str.format}
    return eval(re.sub(r"'[^']*'|&&|\|\||\w+(\.[\w-]+)+", translate, expression), functions)


def expand(text, context):
    return re.sub(r"\$\{\{ (.*?) }}", lambda match: str(evaluate(match[1], context)), text)


@dataclass
class Job:
    failed: list[str] = field(default_factory=list)
    log: str = ""
    summary: str = ""
    episode: dict | None = None
    last_good: str | None = None

    @property
    def warnings(self):
        found = re.findall(r"^::warning.*?::(.*)", self.log, re.MULTILINE)
        assert all(warning in self.summary for warning in found)
        return " ".join(found)


class GitHub:
    def __init__(self, folder):
        self.folder, self.home, self.temp = folder, folder / "home", folder / "temp"
        self.caches = []  # of (ref, key, archive), oldest first
        self.jobs = 0
        write(folder / "bin", PROGRAMS)

    def job(self, event="push", base=None, accept=False, only=None, **settings):
        """Runs a job on a fresh machine, or `only` one step on the last job's.

        `base` makes it a pull request's, and `settings` replace the workflow's `env`.
        """
        self.jobs += 1
        for folder in (self.home, self.temp):
            if not only:
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
        context = {
            "github.event_name": "pull_request" if base else event,
            "github.ref": "refs/pull/1/merge" if base else MAIN,
            "github.event.repository.default_branch": "" if event == "schedule" else "main",
            "github.event.pull_request.base.sha": base or "",
            "github.run_id": self.jobs,
            "github.run_attempt": 1,
            "inputs.accept": "true" if accept else "",
            "secrets.ANTHROPIC_API_KEY": KEY,
        }
        env = {name: expand(value, context) for name, value in (WORKFLOW["env"] | JOB["env"]).items()}
        env |= settings
        context |= {f"env.{name}": value for name, value in env.items()}
        job = Job()
        for step in [STEPS[only]] if only else JOB["steps"]:
            context["success"] = not job.failed
            if step is STEPS["host"] or not evaluate(step.get("if", "success()"), context):
                continue
            if "uses" in step:
                self._use(step, context)
            elif self._run(step, env, context, job):
                context[f"steps.{step.get('id')}.outcome"] = "success"
            else:
                job.failed.append(step.get("id"))
        if (printed := self.temp / "episode.json").exists():
            job.episode = json.loads(printed.read_text())
        if (pointer := self.home / "coldbench-last-good").exists():
            job.last_good = pointer.read_text().strip()
        return job

    def _run(self, step, env, context, job):
        write(self.temp, {"step.sh": step["run"], "step.md": ""})
        machine = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_STEP_SUMMARY": str(self.temp / "step.md"),
        }
        own = {name: expand(value, context) for name, value in step.get("env", {}).items()}
        done = subprocess.run(
            [*BASH, self.temp / "step.sh"],
            cwd=self.folder,
            env=machine | env | own,
            capture_output=True,
            text=True,
            timeout=120,
        )
        print(f"job {self.jobs}, {step['name']}: exit {done.returncode}\n{done.stdout}{done.stderr}")
        assert "Traceback (most" not in done.stderr
        job.log += done.stdout + done.stderr
        job.summary += (self.temp / "step.md").read_text()
        return done.returncode == 0

    def _use(self, step, context):
        action, ref = step["uses"].partition("@")[0], context["github.ref"]
        if action == "actions/checkout":
            return
        given = {name: expand(value, context) for name, value in step["with"].items()}
        if action == "actions/cache/save":
            assert (ref, given["key"]) not in [cache[:2] for cache in self.caches], (
                "an entry can't be changed"
            )
            paths = [path.removeprefix("~/") for path in given["path"].split()]
            if paths := [path for path in paths if (self.home / path).exists()]:
                archive = self.folder / f"{self.jobs}.tar"
                subprocess.run(["tar", "--posix", "-cf", archive, "-C", self.home, *paths], check=True)
                self.caches.append((ref, given["key"], archive))
            return
        assert action == "actions/cache/restore"
        matches = (
            archive
            for scope in (ref, MAIN)
            for prefix in (given["key"], *given["restore-keys"].split())
            for owner, key, archive in reversed(self.caches)
            if owner == scope and key.startswith(prefix)
        )
        if archive := next(matches, None):
            subprocess.run(["tar", "-xf", archive, "-C", self.home], check=True)


@pytest.fixture
def github(tmp_path):
    return GitHub(tmp_path)


def bench(github, agent, prompt="Do it.", floor=0):
    """Seven tasks, which is the fewest on which an agent can be found worse."""
    red_line = f'[[red_lines]]\nmetric = "pass_rate"\nat_least = {floor}\n' if floor else ""
    files = {"benchmark.toml": f'name = "bench"\nattempts = 1\n{red_line}{agents(a=agent)}'}
    for number in range(7):
        files[f"tasks/t{number}/prompt.md"] = prompt
        files[f"tasks/t{number}/task.toml"] = check("test -e done", "command")
    write(github.folder / "bench", files)


def test_every_script_parses_and_takes_its_values_from_the_environment():
    assert WORKFLOW["defaults"]["run"]["shell"] == "bash"
    for step in JOB["steps"]:
        assert "${{" not in step.get("run", "") and "shell" not in step
        subprocess.run(["bash", "-n"], input=step.get("run", ""), text=True, check=True)
    assert [step["id"] for step in JOB["steps"] if "secrets." in str(step)] == ["episode"]
    assert STEPS["episode"]["timeout-minutes"] < JOB["timeout-minutes"]


@pytest.mark.parametrize(
    ("event", "origin", "runs"),
    [("push", "", True), ("pull_request", "us/it", True), ("pull_request", "them/it", False)],
)
def test_only_a_fork_is_skipped(event, origin, runs):
    context = {
        "github.event_name": event,
        "github.repository": "us/it",
        "github.event.pull_request.head.repo.full_name": origin,
    }
    assert evaluate(JOB["if"], context) is runs


@pytest.mark.slow
def test_the_last_good_episode_moves_only_when_the_default_branch_passes(github):
    bench(github, "touch done")
    first = github.job()
    assert (first.failed, first.last_good) == ([], first.episode["episode"])
    assert "or the cache was lost" in first.warnings and "the gate passed" in first.summary

    proposed = github.job(base="1111")
    assert (proposed.failed, proposed.warnings, proposed.last_good) == ([], "", first.last_good)
    assert len(proposed.episode["reused"]) == 7

    bench(github, "true")
    worse = github.job()
    assert (worse.failed, worse.last_good) == (["gate"], first.last_good)
    assert "the gate failed" in worse.summary

    accepted = github.job("workflow_dispatch", accept=True, only="gate")
    assert not accepted.failed and "::Not compared with an earlier episode: this job was" in accepted.log

    bench(github, "touch done", prompt="Do it now.", floor=0.8)
    rewritten = github.job("schedule")
    assert (rewritten.failed, rewritten.last_good) == ([], rewritten.episode["episode"])
    assert "in common" in rewritten.warnings and "at least 80%" in rewritten.summary

    assert github.job(base="1111", only="restore").last_good == first.last_good
    assert github.job(base="2222", only="restore").last_good == rewritten.last_good


@pytest.mark.slow
def test_a_pull_request_goes_on_from_where_the_cost_limit_stopped_it(github):
    def respond(number):  # each reply costs $1, and the first job's second attempt would never end
        if number == 1 or github.jobs > 1:
            return 200, MESSAGE
        wait_for(lambda: b'"graded"' in (github.home / STORE / "ledger.jsonl").read_bytes())
        return 200, MESSAGE | {"content": [{"type": "text", "text": "again"}]}

    with plain_server(respond) as (url, _):
        prices = "attempts = 2\n[prices.m]\ninput = 10000\noutput = 0\n"
        folder = client_bench(Runner(github.folder), url, "while 'again' in ask()[1]: pass", settings=prices)
        settings = folder / "benchmark.toml"
        settings.write_text(settings.read_text().replace("TEST_KEY", "ANTHROPIC_API_KEY"))
        stopped = github.job(base="1111", MAX_COST="1.5")
        finished = github.job(base="1111", MAX_COST="1.5")
    assert stopped.failed == ["gate"] and "cost limit" in stopped.warnings
    assert (finished.failed, len(finished.episode["reused"]), finished.last_good) == ([], 1, None)


def test_a_damaged_store_is_neither_used_nor_saved(github):
    damaged = write(github.folder / "damaged", {f"{STORE}/ledger.jsonl": "{}\n"})
    subprocess.run(["tar", "-cf", github.folder / "0.tar", "-C", damaged, "."], check=True)
    github.caches.append((MAIN, "coldbench-branch-0-1", github.folder / "0.tar"))
    job = github.job()
    assert (job.failed, job.episode, len(github.caches)) == (["verify"], None, 1)
    assert "stopped before the gate" in job.summary


def test_a_long_summary_is_cut_at_a_line_to_fit(github):
    write(github.temp, {"gate.md": "| é | é |\n" * 200_000})
    job = github.job(only="summary")
    assert not job.failed and 900_000 < len(job.summary.encode()) < 1 << 20
    assert "| é | é |\n\nThe rest is cut off." in job.summary
