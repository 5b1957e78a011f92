"""Runs in the virtual machine: Coldbench over SSH on Debian 13, with systemd set to end every process at logout."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from sandbox import host_setup
from tests.driver import agents, wait_for, write

HOG = "python3 -c \"x = b'1' * (400 << 20)\""
either_user = pytest.mark.parametrize("user", ["root", "ada"])


def ssh(user, command, code=0, options=()):
    done = subprocess.run(["ssh", *options, f"{user}@localhost", command], capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def bench(name, settings):
    files = {
        "benchmark.toml": f'name = "{name}"\nattempts = 1\n{settings}',
        "tasks/t/prompt.md": "Do it.\n",
        "tasks/t/task.toml": '[[checks]]\nrun = "cat /hidden/answer"\n',
        "tasks/t/hidden/answer": "the hidden answer\n",
    }
    return write(Path("/srv", name), files)


def is_logged_in(user):
    sessions = json.loads(subprocess.check_output(["loginctl", "list-sessions", "--json=short"]))
    return any(each["user"] == user and each["class"] in ("user", "user-early") for each in sessions)


@pytest.fixture(scope="module")
def limits():
    forks = "for i in $(seq 40); do sleep 30 & done"
    settings = '[limits]\nmemory = "128MiB"\nprocesses = 20\ncpus = 1\n'
    return bench("limits", settings + agents(hog=HOG, forks=forks, small="true"))


def assert_limited(printed):
    runs = {run["agent"]: run for run in json.loads(printed)["runs"]}
    assert (runs["hog"]["ended"], runs["hog"]["scored"]) == ("memory_limit", True)
    assert "process_limit" in runs["forks"]["flags"]
    assert runs["small"]["outcome"] == "pass" and runs["small"]["peak_memory_bytes"]
    assert not [flag for run in runs.values() for flag in run["flags"] if flag.endswith("_unenforced")]


@either_user
def test_limits_hold_in_a_login_session(user, limits):
    assert_limited(ssh(user, f"runner episode {limits} --json"))


@pytest.mark.parametrize(("user", "unit"), [("root", "--pipe --wait"), ("ada", "--user --scope")])
def test_a_unit_without_delegation_outlives_an_agents_memory_limit(user, unit, limits):
    assert_limited(ssh(user, f"systemd-run --quiet {unit} runner episode {limits} --json --store ~/unit"))


def test_a_service_that_can_get_no_cgroup_watches_the_tree(limits):
    command = f"systemd-run --quiet --pipe --wait -p User=eve runner episode {limits} --agent hog --json"
    [run] = json.loads(ssh("root", command))["runs"]
    assert (run["ended"], run["peak_memory_bytes"]) == ("memory_limit", None)


@either_user
def test_a_detached_episode_outlives_the_last_logout(user):
    started = json.loads(ssh(user, f"runner episode {bench('night', agents(a='sleep 20'))} --detach --json"))
    wait_for(lambda: not is_logged_in(user))
    assert "[1/1]" not in Path(started["log"]).read_text()
    wait_for(lambda: "[1/1]" in Path(started["log"]).read_text(), seconds=120)
    [run] = json.loads(ssh(user, f"runner follow {started['episode']} --json"))["runs"]
    assert run["outcome"] == "pass"


def test_a_closed_connection_stops_any_other_episode():
    command = f"runner episode {bench('cut', agents(a='sleep 600'))} --store cut"
    ledger = Path("/home/ada/cut/ledger.jsonl")
    with subprocess.Popen(
        ["ssh", "-tt", "ada@localhost", command], stdin=-1, stdout=subprocess.DEVNULL
    ) as client:
        wait_for(lambda: ledger.exists() and '"started"' in ledger.read_text(), seconds=120)
        client.kill()
    wait_for(lambda: '"progress"' in ledger.read_text(), seconds=60)
    [episode] = json.loads(ssh("ada", "runner episodes --store cut --json"))
    assert (episode["status"], episode["stopped_by"]) == ("stopped", "interrupted")


@either_user
def test_the_viewer_shows_the_owners_view_to_the_owner_alone(user, limits):
    [run] = json.loads(ssh(user, f"runner episode {limits} --agent small --json"))["runs"]
    port = 8470 + len(user)
    fetch = f"curl -s http://127.0.0.1:{{}}/runs/{run['id']}/checks/0.txt"
    view = [
        "ssh",
        "-tt",
        "-L",
        f"{port + 100}:127.0.0.1:{port}",
        f"{user}@localhost",
        f"runner view --port {port}",
    ]
    with subprocess.Popen(view, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            next(line for line in viewer.stdout if str(port) in line)
            assert "the hidden answer" in ssh(user, fetch.format(port))
            assert "the hidden answer" in subprocess.check_output(
                shlex.split(fetch.format(port + 100)), text=True
            )
            assert "the hidden answer" not in ssh("eve", fetch.format(port))
        finally:
            viewer.kill()
    ssh("eve", f"ls ~{user}/.local/share/coldbench", code=2)


def test_apparmor_accepts_the_profile():
    _, text = host_setup.apparmor_profile(Path("/home/a b/[x]/bin/runner"))
    subprocess.run(
        ["apparmor_parser", "--skip-kernel-load", "--skip-cache"], input=text, text=True, check=True
    )
