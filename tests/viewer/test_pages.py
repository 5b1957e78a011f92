import csv
import io
import json
import re
import tarfile
import urllib.error
import urllib.parse
import urllib.request

import pytest

from tests.driver import PROJECT, agents
from versions.files.objects import digest


def get(url, form=None, **headers):
    data = form and urllib.parse.urlencode(form).encode()
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, data, headers))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read()


def test_every_data_page_has_a_twin(runner, view):
    run = runner.attempt("echo '=1+1'; echo x >f; ln -s /etc/passwd out; echo odd >$(printf '\\377')")
    url, me = view(), f"runs/{run['id']}"
    paths = [
        "versions",
        "versions/bench@1",
        "episodes/latest",
        "episodes/latest/order",
        "runs",
        me,
        "compare",
        "corrections",
        "review",
        "protocol/v1",
        "protocol/v2",
        "protocol/v3",
    ]
    for path in [*paths, *(f"{me}/{part}" for part in ("files", "diff", "transcript", "timeline"))]:
        assert get(url + path)[0] == 200 and isinstance(
            json.loads(get(f"{url}{path}.json")[1]), dict | list
        ), path
    assert json.loads(get(f"{url}{me}.json")[1])["workspace_hash"] == run["workspace_hash"]
    assert next(csv.DictReader(io.StringIO(get(f"{url}runs.csv")[1].decode())))["answer"] == "'=1+1\n"
    assert get(f"{url}{me}/raw.txt?path=%FF") == (200, b"odd\n")
    for path in ("out", "../../ledger.jsonl", "/etc/passwd", "out/x"):
        assert get(f"{url}{me}/raw.txt?path={path}")[0] == 404
    with tarfile.open(fileobj=io.BytesIO(get(f"{url}{me}/workspace.tgz")[1])) as archive:
        assert archive.getmember(f"{run['id']}/out").linkname == "/etc/passwd"
    for query in ("page=x", "sort=;--", "q=%22(", "q=%00", "task='", "page=99999999999999999999"):
        assert get(f"{url}runs?{query}")[0] == 200, query
    assert get(f"{url}runs/nope")[0] == 404


def test_versions_are_not_compared_but_told_apart(runner, view):
    first, second = (
        runner.attempt("true"),
        runner.attempt("true", files={"tasks/t/prompt.md": "Do better.\n"}),
    )
    url = view()
    text = get(f"{url}compare?a={first['id']}&b={second['id']}")[1].decode()
    assert "can’t be compared" in text and "+Do better." in text
    assert json.loads(get(f"{url}compare.json?a={first['id']}&b={first['id']}")[1])["comparable"]


def test_writes_need_the_form_the_host_and_the_latest_revision(runner, view):
    run = runner.attempt("true")
    url = view()
    csrf = re.search(r'name="csrf" value="(.+?)"', get(f"{url}runs/latest")[1].decode())[1]
    target, form = (
        f"{url}runs/{run['id']}/correct",
        {"action": "note", "author": "a", "reason": "r", "supersedes": 0, "csrf": csrf},
    )
    assert get(url, Host="elsewhere.example")[0] == 400
    assert (
        get(target, form | {"csrf": "é"})[0]
        == get(target, form, **{"Sec-Fetch-Site": "cross-site"})[0]
        == 403
    )
    assert get(target, form | {"reason": " "})[0] == 400
    assert [get(target, form | {"reason": reason})[0] for reason in "rrs"] == [200, 200, 409]
    assert len(runner.records("revision")) == 1


def test_a_shared_viewer_hides_answers_and_writes_only_with_its_token(runner, view):
    run = runner.attempt("true", files={"tasks/t/hidden/key": "x"})
    url = view("--allow-host", "bench.example")
    assert (
        b"csrf" not in get(f"{url}runs/latest")[1]
        and b"read-only" in get(f"{url}runs/latest/correct", {"a": "b"})[1]
    )
    assert get(f"{url}versions/latest/files?task=t&part=hidden")[0] == 404
    assert json.loads(get(f"{url}runs/zzzz.json")[1]) == {"error": "no run matches `zzzz` in this store"}
    url = view("--allow-host", "bench.example", "--token", "open sesame")
    csrf = re.search(r'name="csrf" value="(.+?)"', get(f"{url}runs/latest")[1].decode())[1]
    form = {"action": "void", "author": "a", "reason": "r", "supersedes": 0, "csrf": csrf}
    assert [
        get(f"{url}runs/{run['id']}/correct", form | {"token": token})[0] for token in ("no", "open sesame")
    ] == [403, 200]


@pytest.mark.slow
def test_an_export_withholds_answers_and_still_verifies(runner):
    for text in ("HIDDEN-ONE", "HIDDEN-TWO"):
        files = {"tasks/t/hidden/key": text, "tasks/t/solution/solve.sh": "echo SOLVED | tee f"}
        runner.runs(
            runner.bench(agents(a="echo public"), '[[checks]]\nrun = "cat /hidden/key"', files),
            "--agent",
            "a",
            "--agent",
            "reference",
        )

    def published(*args):
        written = runner.json("export", f"site{len(args)}", *args)
        verdict = runner.json("verify", "--store", written["folder"], "--head", written["head"])
        return verdict["withheld"], b"".join(
            p.read_bytes() for p in (runner.folder / written["folder"]).rglob("*") if p.is_file()
        )

    withheld, everything = published()
    assert (
        withheld and b"public" in everything and b"HIDDEN-" not in everything and b"SOLVED" not in everything
    )
    withheld, everything = published("--include", "hidden", "--include", "solutions")
    assert not withheld and b"HIDDEN-TWO" in everything and b"SOLVED" in everything


def test_protocol_v1_never_changes():
    assert digest((PROJECT / "viewer/protocol/v1.md").read_bytes())[:16] == "52e89c772dba1f75"
