"""Who gets the owner's view, and who can read a store or a bundle."""

import ipaddress
import os
import socket
import subprocess

import pytest

from tests.driver import agents
from tests.ordinary import UID
from viewer import peers

TASK, FILES = '[[checks]]\nrun = "cat /hidden/answer"\n', {"tasks/t/hidden/answer": "the hidden answer"}


def curl(url, *options, user=None):
    done = subprocess.run(
        ["curl", "-s", "--noproxy", "*", "-w", " %{http_code}", *options, url],
        user=user,
        capture_output=True,
        text=True,
    )
    return done.stdout


@pytest.fixture
def run(runner):
    return runner.runs(runner.bench(agents(a="true"), TASK, FILES))["a"]["id"]


@pytest.mark.root
def test_another_account_gets_nothing_and_cannot_name_a_user(runner, run):
    with runner.serving("view") as url:
        output = f"{url}runs/{run}/checks/0.txt"
        assert curl(output) == "the hidden answer 200"
        assert curl(output, user=UID).endswith("403") and run not in curl(url + "runs", user=UID)
    with runner.serving("view", "--user-header", "X-User", "--proxy", UID) as url:
        output = f"{url}runs/{run}/checks/0.txt"
        assert curl(output, "-H", "X-User: ada", user=UID) == "the hidden answer 200"
        assert curl(output, "-H", "X-User: ada", user=UID + 1).endswith("403")


def test_whoever_the_proxy_names_is_the_author(runner, run):
    with runner.serving("view", "--user-header", "X-User") as url:
        assert curl(url).endswith("403") and curl(url, "-H", "X-User;").endswith("403")
        page = curl(f"{url}runs/{run}", "-H", "X-User: Zoë")
        csrf = page.partition('name="csrf" value="')[2].partition('"')[0]
        form = f"csrf={csrf}&action=void&supersedes=0&reason=r&author=root"
        assert curl(f"{url}runs/{run}/correct", "-H", "X-User: Zoë", "-d", form).endswith("303")
    assert [each["author"] for each in runner.records("revision")] == ["Zoë"]
    assert "every account" in runner.error("view", "--user-header", "X-User", "--proxy", "127.0.0.1")


def test_a_socket_that_was_closed_is_nobodys():
    anyone = frozenset([0, os.geteuid()])
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        ends = *client.getsockname(), server.getsockname()[1]
        assert peers.is_one_of(anyone, *ends)
        client.close()
        assert not peers.is_one_of(anyone, *ends)
    assert peers.is_one_of(frozenset([ipaddress.ip_address("192.0.2.1")]), "::ffff:192.0.2.1", 1, 2)


def test_a_store_in_a_folder_that_was_there_is_closed_to_others_and_so_is_a_bundle(runner):
    runner.store.mkdir()
    (runner.store / "objects").mkdir()
    runner.runs(runner.bench(agents(a="true"), TASK, FILES))
    runner("bundle", "bench@1", "b.bundle")
    entries = [*runner.store.iterdir(), runner.folder / "b.bundle"]
    assert [path.name for path in entries if path.stat().st_mode & 0o077] == []
