"""Shelves, filled from registries on loopback and used by the stock installers in the real jail."""

import json
import shutil
import socket
import threading
import time

import pytest
import zstandard
from uv import find_uv_bin

from episodes.build.shelf import groups
from episodes.build.shelf.fetch_jail import Unresolved
from episodes.store import Store
from episodes.workspace.shelf import server as shelf_server
from episodes.workspace.shelf import settings as shelf_settings
from tests import registries
from tests.driver import PASSES, Runner, agents, check
from versions.files import tree
from versions.model.manifest import read_manifest

SAYS_SO = "is not on the shelf, and this jail has no network"
SHELF = '[shelf]\npip = ["top", "leaf==1.0"]\nnpm = ["@a/top", "leaf@1"]\n'
# A repository of three packages, which stands in for the root's own sources.
OWN_SOURCES = """set -e; mkdir /srv/debs; cd /srv/debs
for name in top leaf other; do
    mkdir -p /tmp/$name/DEBIAN /tmp/$name/usr/share; echo $name >/tmp/$name/usr/share/$name
    printf 'Package: %s\\nVersion: 1:1.0\\nArchitecture: all\\nMaintainer: m\\nDescription: d\\n' $name >/tmp/control
    test $name != top || echo 'Depends: leaf' >>/tmp/control
    cp /tmp/control /tmp/$name/DEBIAN; dpkg-deb -b /tmp/$name $name.deb
    printf 'Filename: ./%s\\nSize: %s\\nSHA256: %.64s\\n\\n' $name.deb $(wc -c <$name.deb) "$(sha256sum $name.deb)" |
        cat /tmp/control - >>Packages
done
rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/srv/debs ./' >/etc/apt/sources.list"""


def fill(server):
    server.add_wheel("top", "1.0", "leaf>=2", "elsewhere; sys_platform == 'win32'")
    for name, version in [("leaf", "1.0"), ("leaf", "2.0"), ("elsewhere", "1.0"), ("other", "1.0")]:
        server.add_wheel(name, version)
    server.add_npm("@a/top", "1.0.0", dependencies={"leaf": "^2"}, optionalDependencies={"elsewhere": "1"})
    server.add_npm("elsewhere", "1.0.0", os=["win32"])
    for name, version in [("leaf", "1.0.0"), ("leaf", "2.0.0"), ("other", "1.0.0")]:
        server.add_npm(name, version)


@pytest.fixture
def server():
    with registries.serving() as server:
        fill(server)
        yield server


@pytest.fixture(scope="module")
def shelved(tmp_path_factory):
    """A runner that has frozen `bench@1` with SHELF, its registries' address, and the run. They are gone since."""
    runner = Runner(tmp_path_factory.mktemp("shelved"))
    task = check(
        "pip install -q leaf==1.0 && leaf | grep 1.0 && node -p 'require(\"leaf\")' | grep 2.0", "command"
    )
    bench = runner.bench(SHELF + agents(a="npm install --no-package-lock --silent @a/top"), task)
    with registries.serving() as server:
        fill(server)
        runner.env = server.env
        runner("freeze", bench)
    return runner, server.address, runner.runs(bench)["a"]


def shelf_of(runner, version):
    return read_manifest(Store(runner.store).objects, version)["tasks"]["t"]["shelf"]


def shell(runner, bench, script):
    done = runner("shell", bench, "--task", "t", "--", "bash", "-ec", f"exec 2>&1; {script}")
    return done.stdout


@pytest.mark.slow
def test_an_agent_and_a_check_install_from_it_and_a_bundle_carries_it(shelved, tmp_path):
    runner, _, run = shelved
    assert run["outcome"] == "pass"
    runner("gc")
    runner("bundle", run["episode"], tmp_path / "bundle")
    (other := Runner(tmp_path))("import", "bundle", tmp_path / "bundle")
    assert other.json("replay", run["id"])["same"]
    regraded = other.json("regrade", run["episode"], "bench@1", "--reason", "r")
    assert not regraded["changed"] and not regraded["not_regraded"]


@pytest.mark.slow
def test_what_it_lacks_fails_and_says_so(shelved):
    runner, _, _ = shelved
    printed = shell(runner, "bench@1", "if pip install other || npm install other; then exit 1; fi")
    assert "no-network-only-this-shelf/other" in printed and f"other {SAYS_SO}" in printed


@pytest.mark.slow
def test_its_list_is_public_its_files_are_private_and_nothing_names_its_registries(shelved, tmp_path):
    runner, address, run = shelved
    objects, shelf = Store(runner.store).objects, shelf_of(runner, run["version"])
    assert b"".join(objects.get(part["packages_blob"]) for part in shelf.values()).decode().splitlines() == [
        *("npm @a/top 1.0.0", "npm leaf 1.0.0", "npm leaf 2.0.0"),
        *("pip elsewhere 1.0", "pip leaf 1.0", "pip leaf 2.0", "pip top 1.0"),
    ]
    runner("export", tmp_path / "site")
    paths = "\n".join(map(str, (tmp_path / "site").rglob("*")))
    assert all(part["packages_blob"][2:] in paths for part in shelf.values())
    assert not any(part["files_tree"][2:] in paths for part in shelf.values())
    assert any("pip top 1.0" in page.read_text() for page in (tmp_path / "site").glob("versions/**/*.html"))
    included = runner.json("export", tmp_path / "all", "--dry-run", "--include", "programs")
    assert not [part for part in included["withheld_parts"] if "programs" in part["what"]], included
    runner("bundle", run["episode"], tmp_path / "bundle")
    with zstandard.open(tmp_path / "bundle") as bundle:
        everything = bundle.read() + (runner.store / "ledger.jsonl").read_bytes()
    assert b"leaf-2.0-py3-none-any.whl#sha256" in everything
    assert address.encode() not in everything and registries.PASSWORD.encode() not in everything


@pytest.mark.slow
def test_it_is_resolved_once_and_what_moves_at_a_refresh_changes_the_task(runner, server):
    runner.env = server.env
    bench = runner.bench('[shelf]\npip = ["leaf"]\n' + agents(a="true"))
    first = runner.runs(bench)["a"]
    server.add_wheel("leaf", "3.0")
    assert runner.json("freeze", bench)["version"] == first["version"]
    assert "+pip leaf 3.0" in runner("freeze", bench, "--refresh").stdout
    assert runner.runs(bench)["a"]["task_hash"] != first["task_hash"]
    assert "tasks/t/shelf" in runner.error("regrade", first["episode"], bench, "--reason", "r")


def test_apt_and_uv_work_on_a_machine_for_any_user_and_for_its_checks(on_debian, server):
    on_debian.env = server.env
    script = """set -e; exec 2>&1; apt-get update; apt-get install -y top; test -f /usr/share/leaf
    install /run/runner/tools/uv /usr/bin; useradd -m bob
    su - bob -c 'uv init --bare p && cd p && uv add top && uv run leaf | grep 2.0 && ! grep -i index pyproject.toml'
    uv pip install --system --index-strategy unsafe-best-match top
    if apt-get install -y other || uv tool run other; then exit 1; fi"""
    task = f"setup = {json.dumps(OWN_SOURCES)}\n" + check(
        "top && apt-get install -y --reinstall leaf && uv venv /v && uv pip install -p /v leaf", "command"
    )
    settings = '[shelf]\ndebian = ["top"]\npip = ["top"]\n[conditions.uv]\ntools = "tools"\n'
    bench = on_debian.bench(settings + agents(a=script), task)
    (bench / "tools").mkdir()
    shutil.copy(find_uv_bin(), bench / "tools")
    run = on_debian.runs(bench)["a"]
    assert (run["exit_code"], run["outcome"]) == (0, "pass"), run["answer"]
    assert f"other {SAYS_SO}" in run["answer"] and "not on the shelf can't be installed" in run["answer"]
    regraded = on_debian.json("regrade", run["episode"], bench, "--reason", "r")
    assert not regraded["changed"] and not regraded["not_regraded"]


def test_a_debian_shelf_leaves_the_roots_own_indexes_alone(runner):
    runner("freeze", runner.bench())
    objects = Store(runner.store).objects
    own = {"etc/pip.conf": "index-url = own", "etc/uv/uv.toml": "# own", "etc/npmrc": "registry = own"}
    root = tree.edit(objects, None, {path.encode(): tree.file(objects, own[path].encode()) for path in own})
    shelf = {registry: {"files_tree": tree.EMPTY} for registry in ("debian", "pip", "npm")}
    files = shelf_settings.system_files(objects, {"shelf": shelf, "toolchain": {"root_tree": root.hash}})
    assert not shelf_settings.variables(shelf, True) and not files.keys() & {
        "/etc/pip.conf",
        "/etc/uv/uv.toml",
    }
    assert ".config/pip/pip.conf" not in shelf_settings.home_files(shelf)  # it would win over ~/.pip/pip.conf
    assert files["/etc/npmrc"].endswith("registry = own") and "registry" not in files["/root/.npmrc"]


def test_a_tarball_reaches_a_slow_reader_whole(monkeypatch):
    monkeypatch.setattr(shelf_server._Handler, "timeout", 0.05)
    monkeypatch.setattr(shelf_server.ShelfServer, "read", lambda *_: bytes(8 << 20))
    ours, theirs = socket.socketpair()

    def serve():
        with theirs:
            shelf_server._Handler(theirs, shelf_server.ShelfServer(None, {}))

    with ours, ours.makefile("rb") as answer:
        ours.sendall(b"GET /a/-/a-1.0.0.tgz HTTP/1.1\r\n\r\n")
        threading.Thread(target=serve).start()
        time.sleep(0.2)
        assert len(answer.read()) > 8 << 20


def test_an_sdist_may_hold_any_name_and_gets_what_an_older_pip_builds_with(runner, server):
    files = {
        "odd-1.0/PKG-INFO": b"Metadata-Version: 2.2\nName: odd\nVersion: 1.0\n",
        "odd-1.0/pyproject.toml": b"[tool.black]\n",
        "odd-1.0/list:admin:notice.txt": b"",
    }
    server.add_file("odd", "odd-1.0.tar.gz", registries.tarball(files))
    code = "class ProjectBuilder:\n build_system_requires = ()\n def __init__(*a, **k): pass\n"
    server.add_wheel(
        "build", "1.0", "pyproject_hooks", code=f"{code} def get_requires_for_build(*a): return set()"
    )
    server.add_wheel("wheel", "1.0")
    hooks = registries.wheel("pyproject_hooks", "1.0", code="quiet_subprocess_runner = None")
    server.add_file("pyproject-hooks", "pyproject_hooks-1.0-py3-none-any.whl", hooks)
    runner.env = server.env
    shelf = shelf_of(runner, runner.json("freeze", runner.bench('[shelf]\npip = ["odd"]\n'))["version"])
    assert Store(runner.store).objects.get(shelf["pip"]["packages_blob"]) == b"pip odd 1.0\npip wheel 1.0\n"


def test_an_entry_that_no_registry_has_is_named_and_no_version_is_made(runner, server):
    runner.env = server.env
    error = runner.error("freeze", runner.bench('[shelf]\npip = ["leaf", "absent"]\n'))
    assert "`shelf.pip`: can't install absent:" in error and registries.PASSWORD not in error
    assert not runner.records()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('shelf.debian = ["jq"]', "needs `machine = true`"),
        ('shelf.pip = ["a @ https://example.invalid/a.whl"]', "with no address or path"),
        ('shelf.npm = ["github:a/b"]', "NAME@VERSION"),
    ],
)
def test_what_can_not_be_shelved_is_refused(runner, settings, message):
    assert message in runner.error("freeze", runner.bench(settings, PASSES))


def test_any_two_entries_that_go_together_are_resolved_together():
    def resolve(group):
        if {"a1", "a2"} <= set(group) or {"b1", "b2"} <= set(group):
            raise Unresolved("conflict")

    assert list(groups.resolved(["a1", "c"], resolve)) == [("a1", "c")]
    assert set(groups.resolved(["a1", "a2", "b1", "b2", "c"], resolve)) == {
        (a, b, "c") for a in ("a1", "a2") for b in ("b1", "b2")
    }
