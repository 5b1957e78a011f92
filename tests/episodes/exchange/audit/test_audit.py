import contextlib
import functools
import json
import os
import shutil
import subprocess
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from episodes.exchange.publish import signing, site_list
from episodes.exchange.publish.audience import Audience
from episodes.store import Store
from episodes.store.ledger import tables
from episodes.store.ledger.chain import Head
from tests.driver import PROJECT, Runner, agents
from tests.models import client_bench, scripted_server
from versions.errors import InputError
from versions.files import tree
from viewer.static_site import export
from viewer.static_site.audit import AuditOptions, audit

TASK = '[[checks]]\nrun = "cmp /hidden/expected out"\n'


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(self.path)

    def do_GET(self):
        if not self.path.startswith("/moved/"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", "/elsewhere/secret")
        return self.end_headers()


@contextlib.contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=folder)) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", server.asked
        server.shutdown()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A signed site, on which `good` passes and `poor` fails; and the head from before its second episode."""
    runner = Runner(tmp_path_factory.mktemp("audit"))
    for name in ("key", "other"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", runner.folder / name], check=True
        )
    bench = runner.bench(
        agents(good="echo 1 > out", poor="echo 2 > out"), TASK, {"tasks/t/hidden/expected": "1\n"}
    )
    earlier = runner.json("episode", bench, "--attempts", 1)["head"]
    runner("episode", bench, "--attempts", 1)
    runner("export", "sub path/site", "--sign", "key")
    return runner, earlier


@pytest.fixture
def site(published, tmp_path):
    return shutil.copytree(published[0].folder / "sub path/site", tmp_path / "site")


def problems(published, site, **asked):
    found = audit(
        str(site), AuditOptions(**{"signer": published[0].folder / "key.pub"} | asked), lambda _: None
    )
    assert found["ok"] == (not found["problems"])
    return " | ".join(found["problems"])


def list_again(site, key):
    """Does what a dishonest publisher would, after an edit."""
    listed = site_list.read(site / "site.json")
    routes = {file.path: file.route for file in listed.files if file.route}
    (site / "site.json").unlink()
    (site / "site.json.sig").unlink()
    signing.sign(
        site_list.write(listed.model_copy(update={"files": site_list.files_in(site, routes)}), site), key
    )


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_a_site_under_a_sub_path_is_audited_with_no_store(published, runner):
    source, earlier = published
    with serving(source.folder) as (url, asked):
        call = ("audit", f"{url}/sub path/site/index.html", "--head", earlier, "--signer")
        found = runner.json(*call, source.folder / "key.pub")
        assert "which is not the one given" in runner(*call, source.folder / "other.pub", code=1).stdout
    assert (found["ok"], found["problems"], found["extends"]) == (True, [], earlier)
    assert [(arm["arm"], arm["passes"]) for arm in found["scores"][0]["arms"]] == [("good", 1), ("poor", 0)]
    assert found["pages"] - found["pages_made_again"] == 4  # each run's archive
    assert any("withheld object" in what for what in found["unchecked"])
    assert all(path.startswith("/sub%20path/site/") for path in asked) and not runner.store.exists()
    page = (source.folder / "sub path/site/versions/index.html").read_text()
    assert 'href="../ledger.jsonl"' in page and "runner audit" in page


def an_episode_page(site):
    return next(site.glob("episodes/*/index.html"))


EDITS = {
    "a page": (
        lambda site: edit(an_episode_page(site), ">0%<", ">90%<"),
        "is not the page that the ledger gives",
    ),
    "a score": (
        lambda site: edit(next(site.glob("episodes/*.json")), '"passes":0', '"passes":1'),
        "other scores",
    ),
    "a style": (lambda site: edit(site / "static/site.css", "--bad", "--good"), "is not the page"),
    "a run's page": (lambda site: next(site.glob("runs/*/index.html")).unlink(), "has been left out"),
    "an object": (
        lambda site: next(site.glob("objects/*/*")).write_text("other"),
        "has changed since it was stored",
    ),
    "an outcome": (
        lambda site: edit(site / "ledger.jsonl", '"fail"', '"pass"'),
        "has changed since it was written",
    ),
    "the ledger's end": (
        lambda site: (site / "ledger.jsonl").write_text(
            "".join((site / "ledger.jsonl").read_text().splitlines(True)[:-4])
        ),
        "the ledger was cut",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("what", EDITS)
def test_an_edit_fails_even_if_the_publisher_signs_it(published, site, what):
    change, said = EDITS[what]
    change(site)
    assert (
        "has been changed since the site was made" in (found := problems(published, site))
        or "is missing" in found
    )
    list_again(site, published[0].folder / "key")
    assert said in problems(published, site)


@pytest.mark.slow
def test_the_list_and_its_signature_must_be_whole(published, site):
    edit(site / "site.json", '"signed":true', '"signed":true ')
    assert "the signature is not of this" in problems(published, site)
    (site / "site.json.sig").unlink()
    assert "site.json.sig is missing" in problems(published, site)
    edit(site / "site.json", '"signed":true', '"signed":false')
    assert "unsigned" in problems(published, site)
    found = audit(str(site), AuditOptions(), lambda _: None)
    assert any("the site is unsigned" in what for what in found["unchecked"])


def forged(published, folder, change):
    """Returns a signed site whose ledger the publisher wrote anew, from the changed list of kinds and fields."""
    source = published[0]
    shutil.copytree(source.store / "objects", folder / "forged/objects")
    with (store := Store(folder / "forged")).writing():
        store.append(*change([(r["kind"], tables.fields(r) | {"at": r["at"]}) for r in source.records()]))
    export.export(store, folder / "site", Audience(), source.folder / "key", lambda _: None)
    return folder / "site"


@pytest.mark.slow
def test_a_chain_that_was_written_again_without_a_run_fails(published, tmp_path):
    source, earlier = published
    dropped = next(record["run"] for record in source.records("started") if record["agent"] == "poor")
    site = forged(published, tmp_path, lambda records: [r for r in records if r[1].get("run") != dropped])
    found = problems(published, site, earlier_head=Head.parse(earlier))
    assert "a run was dropped" in found and "not only added to" in found


@pytest.mark.slow
def test_a_result_changes_only_by_a_revision_that_says_so(published, tmp_path):
    def more(records):
        first, second = (
            fields for kind, fields in records if kind == "graded" and fields["outcome"] == "fail"
        )
        passed = first | {"outcome": "pass", "checks": [first["checks"][0] | {"passed": True}]}
        signed = {"author": "a", "reason": "r"}
        numbered = [{"run": second["run"], "revision": n + 1, "supersedes": n} for n in range(2)]
        note = numbered[0] | signed | {"action": "note", "changes": {"outcome": "partial"}}
        regraded = numbered[1] | {"changes": {"outcome": "pass", "graded_by": records[0][1]["version"]}}
        regrade = signed | {
            "episode": records[-1][1]["episode"],
            "action": "regrade",
            "revisions": [regraded],
        }
        return [*records, ("graded", passed), ("revision", note), ("regrade", regrade)]

    found = problems(published, forged(published, tmp_path, more))
    assert all(
        said in found for said in ("is no revision", "more than `note` may", "what its new checks give")
    )


@pytest.mark.slow
def test_a_senseless_ledger_or_an_endless_folder_is_a_problem_and_no_crash(published, site):
    def appended(kind, fields):
        (site / "head.txt").write_text(str(store.append((kind, fields))))
        return audit(str(site), AuditOptions(), lambda _: None)["problems"][1]  # after the missing site.json

    (site / "site.json").unlink()
    started = tables.fields(published[0].records("started")[0])
    with (store := Store(site)).writing():
        assert "makes no sense" in appended("started", started | {"run": "0" * 16, "condition": {}})
        folder = tree.root(store.objects, None)
        for _ in range(40):
            folder = tree.write(store.objects, {b"a": folder, b"b": folder})
        assert "unfolds into more than" in appended("rating", {"more_tree": folder.hash})


@pytest.mark.slow
def test_a_site_is_read_only_inside_its_folder_and_up_to_a_size(published, site):
    with pytest.raises(InputError, match="larger than the limit"):
        problems(published, site, most_bytes=50_000)
    with serving(site.parent) as (url, asked):
        with pytest.raises(InputError, match="redirects out of its folder"):
            problems(published, f"{url}/moved/")
        with pytest.raises(InputError, match="no Coldbench site"):
            problems(published, f"{url}/nothing")
        (site / "head.txt").rename(site.parent / "outside")
        (site / "head.txt").symlink_to(site.parent / "outside")
        assert problems(published, site) == "head.txt is missing"
        edit(site / "site.json", '"head.txt"', '"../outside"')
        assert "not a path inside the site" in problems(published, f"{url}/site")
    assert not any("secret" in path or "outside" in path for path in asked)


@pytest.mark.slow
def test_runs_are_replayed_where_the_site_has_what_that_takes(published, site, runner):
    refused = runner.json("audit", site, "--replay", 1)
    assert refused["replayed"] == [] and "withholds what they need" in refused["unchecked"][-1]
    published[0]("export", runner.folder / "open", "--include", "hidden")
    assert [each["same"] for each in runner.json("audit", "open", "--replay", 2)["replayed"]] == [True, True]


def test_an_export_of_the_first_release_is_audited_as_far_as_it_can_be(tmp_path):
    with tarfile.open(PROJECT / "tests/golden/format-1-export.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with serving(tmp_path) as (url, _):
        found = audit(url, AuditOptions(), lambda _: None)
        assert (
            found["problems"] == [] and found["objects"] and any("no list" in w for w in found["unchecked"])
        )
        page = next(tmp_path.glob("episodes/*.json"))
        page.write_text(json.dumps(json.loads(page.read_text()) | {"runs": []}))
        assert "other runs on its page" in audit(url, AuditOptions(), lambda _: None)["problems"][0]


@pytest.mark.slow
def test_a_site_that_several_processes_wrote_is_the_same_as_one_alone_writes(runner):
    runner("episode", runner.bench(agents(a="echo 42 >f")), "--attempts", 70)
    runner("export", "by-all")
    runner.program = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *runner.program]
    runner("export", "by-one")
    assert (runner.folder / "by-all/site.json").read_bytes() == (
        runner.folder / "by-one/site.json"
    ).read_bytes()


@pytest.mark.slow
def test_a_site_without_its_list_fails(published, site):
    (site / "site.json").unlink()
    assert "site.json is missing" in problems(published, site, signer=None)


@pytest.mark.slow
def test_a_page_made_from_withheld_traffic_is_made_again(published, runner):
    with scripted_server('[[steps]]\nsay = "ok"') as (url, _):
        runner.runs(client_bench(runner, url, "ask(HELLO)"))
    runner("export", "site", "--sign", key := published[0].folder / "key")
    assert problems(published, site := runner.folder / "site") == ""
    edit(page := next(site.glob("runs/*/index.html")), "Every blocker check passed", "A fine run")
    list_again(site, key)
    assert "is not the page that the ledger gives" in problems(published, site)
    edit(page, '"badge pass">pass<', '"badge fail">fail<')
    edit(site / "site.json", '"renderer":"', '"renderer":"another')
    list_again(site, key)
    assert "not headed by its outcome" in problems(published, site)
