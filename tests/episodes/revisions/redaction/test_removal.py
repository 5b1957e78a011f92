"""Redaction and withdrawal: what goes, what stays, and what happens when they are cut short."""

import itertools
import os
import shutil

import pytest

from episodes.exchange.publish.audience import OWNER
from episodes.records import identity
from episodes.records.plan import read_plan
from episodes.store import Store, version_facts
from tests.driver import Runner, agents, check, write
from versions.model.manifest import read_manifest
from versions.text import searchable
from viewer import app, request_guard
from viewer.page_context import Site

SECRET = "5ec2e7" * 10 + "abcd"  # it looks like an object's name
WHO = ("--author", "tester", "--reason", "because")
LEAKS = f"""echo {SECRET} | grep --color=always 7abc; echo postgres; echo {SECRET} > {SECRET}.txt
mkdir -p .git/objects; echo in-history | gzip > .git/objects/packed; cp start.txt .git/copy; echo z | gzip > a.gz"""


def holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text in searchable(path.read_bytes().decode("latin-1"))]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("leak"))
    files = {
        "tasks/t/files/start.txt": "as frozen",
        "tasks/t/prompt.md": "Use in-the-prompt.",
        "tasks/postgres-migration/prompt.md": "Go.",
        "tasks/postgres-migration/task.toml": check("true", "command", name="postgres is up"),
    }
    bench = runner.bench(agents(leaks=LEAKS, quiet="true"), files=files)
    return runner.store, runner.runs(bench, "--task", "t")


@pytest.fixture
def run(runner, recorded):
    shutil.copytree(recorded[0], runner.store)
    return recorded[1]["leaks"]


def test_a_split_secret_and_its_leftovers_go_after_a_dry_run_that_changes_nothing(runner, run, here):
    write(runner.store, dict.fromkeys(["tmp/half", "torn/line", "live/over/stdout"], SECRET))
    (objects := Store(runner.store).objects).put(SECRET.encode() + b" unnamed")
    objects.commit()
    before = holding(runner.store, SECRET), runner.records()
    preview = here("correct", run["id"], *WHO, "--redact", SECRET, "--dry-run")["removal"]
    assert (holding(runner.store, SECRET), runner.records()) == before
    assert preview["runs"] == [
        {"run": run["id"], "places": ["output", "answer", "files", "harness"], "graded": True}
    ]
    assert (preview["leftovers"], preview["unreachable"]) == (4, [".git", "a.gz"])
    assert here("correct", run["id"], *WHO, "--redact", SECRET)["removal"] == preview
    assert "Revoke" in here.stderr and SECRET not in here.stderr
    assert holding(runner.store, SECRET) == [] and here("verify")["ok"]
    here("correct", run["id"], *WHO, "--redact", "in-the-prompt")
    assert holding(runner.store, "in-the-prompt") == []
    assert sorted(each["revision"] for each in here("runs")) == [1, 2]
    assert "does not hold" in here("correct", run["id"], *WHO, "--redact", "never said", code=2)["error"]


def test_names_stay_and_are_said_to(runner, run, here):
    stays = here("correct", run["id"], *WHO, "--redact", "postgres")["removal"]["stays"]
    assert "`tasks` of a version" in stays[0] and "postgres" not in str(stays)
    manifest = read_manifest(Store(runner.store).objects, run["version"])
    assert manifest["tasks"]["postgres-migration"]["checks"][0]["name"] == "postgres is up"
    assert "postgres" not in str(manifest["harnesses"])
    assert len(here("report", run["episode"])["arms"]) == 2
    assert "ledger" in here("correct", run["id"], *WHO, "--redact", run["episode"], code=2)["error"]


def test_what_differed_stays_apart_when_it_is_starred_alike(runner, here):
    runs = [runner.attempt(f"true {key}", check(f"true {key}", "command")) for key in ("key-one", "key-two")]
    for run, key in zip(runs, ("key-one", "key-two"), strict=True):
        here("correct", run["id"], *WHO, "--redact", key)
    objects = Store(runner.store).objects
    hashes = [version_facts.task_hashes(objects, run["version"])["t"] for run in runs]
    assert hashes == [run["task_hash"] for run in runs] and hashes[0] != hashes[1]
    first, second = (
        identity.build_of(
            read_manifest(objects, episode["version"]),
            read_plan(objects, episode["plan_doc"])["agents"][0],
            "default",
        )
        for episode in runner.records("episode")
    )
    assert first["harness"]["run"] == second["harness"]["run"] and first != second


def test_a_withdrawn_folder_is_gone_but_for_what_a_version_shares(runner, run, here):
    here("checkout", run["id"], runner.folder / "before")
    packed = (runner.folder / "before/.git/objects/packed").read_bytes()
    assert "bench@1" in here("correct", run["id"], *WHO, "--withdraw", "start.txt", code=2)["error"]
    assert ".git, a.gz" in here("correct", run["id"], *WHO, "--withdraw", "../no", code=2)["error"]
    [stays] = here("correct", run["id"], *WHO, "--withdraw", "./.git/")["removal"]["stays"]
    assert "bench@1" in stays and "copy" in stays
    for what in ("a.gz", "output:stdout"):
        here("correct", run["id"], *WHO, "--withdraw", what)
    assert not any(path.read_bytes() == packed for path in runner.store.glob("objects/*/*"))
    here("gc")
    here("checkout", run["id"], after := runner.folder / "after")
    assert list((after / ".git").iterdir()) == [] and (after / "a.gz").read_text() == "[withdrawn]\n"
    assert (after / "start.txt").read_text() == "as frozen"
    here("export", runner.folder / "site")
    here("bundle", run["episode"], runner.folder / "bundle")
    here("import", "bundle", runner.folder / "bundle", store=runner.folder / "other")
    assert all(here("verify", store=runner.folder / name)["ok"] for name in ("the store", "site", "other"))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("action", [("--redact", SECRET), ("--withdraw", ".git")])
def test_a_removal_that_dies_at_any_step_can_be_repeated(runner, recorded, here, monkeypatch, action):
    command = ("correct", recorded[1]["leaks"]["id"], *WHO, *action, "--supersedes", 0)
    monkeypatch.setattr("episodes.revisions.redaction.removal.sync", lambda *_, **__: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    ends = set()
    for step in itertools.count():
        runner.store = shutil.copytree(recorded[0], runner.folder / str(step))
        calls = itertools.count()

        def dying(real, step=step, calls=calls):
            def call(*args, **options):
                if next(calls) >= step:  # so no cleaning up happens either
                    raise Killed
                return real(*args, **options)

            return call

        try:
            with monkeypatch.context() as patch:
                for name in ("rename", "unlink", "write"):
                    patch.setattr(os, name, dying(getattr(os, name)))
                here(*command)
            break
        except Killed:
            assert here("verify")["ok"]
        assert here(*command)["revision"] == 1
        assert here("verify")["notes"] == []
        assert action[0] == "--withdraw" or holding(runner.store, SECRET) == []
        ends.add(frozenset(path.name for path in runner.store.glob("objects/*/*")))
    assert step > 5 and ends == {frozenset(path.name for path in runner.store.glob("objects/*/*"))}


def test_beside_another_writer_only_what_no_attempt_needs_is_removed(runner, here, monkeypatch):
    monkeypatch.setattr("episodes.revisions.redaction.removal._PATIENCE_S", 0)
    run = runner.attempt("echo key-$((111 * 111))", files={"tasks/t/prompt.md": "The password is swordfish."})
    redact = ("correct", run["id"], *WHO, "--redact")
    with Store(runner.store).writing():  # as an episode does
        (runner.store / "tmp/in the making").write_text("key-12321")
        assert "nothing was removed" in here(*redact, "swordfish", code=2)["error"]
        stays = here(*redact, "key-12321")["removal"]["stays"]
    assert "Repeat this when it has ended" in stays[-1] and len(holding(runner.store, "key-12321")) == 1
    assert holding(runner.store, "swordfish")
    here(*redact, "key-12321")
    assert holding(runner.store, "key-12321") == [] and here("verify")["ok"]


def test_the_form_previews_and_a_program_is_obeyed_at_once(runner, run):
    client = app.create(Site(Store(runner.store), OWNER, writable=True)).test_client()
    address = f"/runs/{run['id']}"
    assert "withdrawn whole: .git, a.gz" in client.get(address).text
    form = {
        "csrf": request_guard.CSRF,
        "supersedes": 0,
        "action": "redact",
        "secret": SECRET,
        "author": "a",
        "reason": "r",
    }
    assert "output, answer, files" in client.post(f"{address}/correct", data=form | {"preview": 1}).text
    assert runner.records("revision") == []
    assert client.post(f"{address}/correct", data=form).status_code == 303
    assert holding(runner.store, SECRET) == [] and client.get(address).status_code == 200


def test_bytes_that_a_later_run_leaks_again_are_graded_and_never_shown(runner, here):
    leak = "printf %s-%s leaked tokenvalue | tee key; echo"
    bench = runner.bench(agents(a=leak), check("grep -q tokenvalue key", "command"))
    first = runner.runs(bench)["a"]
    here("correct", first["id"], *WHO, "--redact", "leaked-tokenvalue \n")
    assert holding(runner.store, "leaked-tokenvalue") == []
    later = runner.runs(bench)["a"]
    assert (later["outcome"], later["answer"].strip()) == ("pass", "*" * 17)
    runner("export", "site")
    assert holding(runner.folder / "site", "leaked-tokenvalue") == []
    here("gc")
    assert holding(runner.store, "leaked-tokenvalue") == [] and here("verify")["ok"]
