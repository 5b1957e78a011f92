"""Uses a release from outside, as a program would, and notes what it offers.

What the first release offered is in first_release.json. Never change that file to make a test pass. To observe
something more, add it here and record it again with the first release's own Python:

    python -m tests.promises.observe FIRST_RELEASE/.venv/bin/python
"""

import json
import re
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from tests.driver import Runner, write

RECORDED = Path(__file__).with_name("first_release.json")
EXAMPLES = ("cli-builds", "demo", "lava-lamp", "regression", "spec", "starter")
PAGE = '<!doctype html><title>Hi</title><h1 style="font-size: 9em">Hi</h1>'
SOURCES = {
    "work/duration.sh": "echo 0:00\n",
    "page/benchmark.toml": f'name = "page"\nagents.a.harness = {{ kind = "command", run = {json.dumps(["cp", "start", "index.html"])} }}',
    "page/tasks/t/prompt.md": "Write a page.",
    "page/tasks/t/files/start": PAGE,
    "page/tasks/t/task.toml": 'checks = [{ kind = "browser", expect = ["visible_content"] }]',
    "set.jsonl": json.dumps(
        {"task_id": "a/1", "prompt": "def f():\n", "canonical_solution": "  pass", "test": "def check(f): f()", "entry_point": "f"}
    ),
    "summary.csv": "session_id,experiment,condition,agent,outcome,input_tokens,output_tokens\na,e,control,x,PASS,9,5\n",
}  # fmt: skip
TOUR = """
doctor
freeze spec
validate spec --task duration --attempts 1
versions
episode spec --task duration --attempts 2 --seed 1 --jobs 1
episodes
runs --episode latest
show latest
checkout latest out
replay latest
report latest
gate latest
correct latest --reason r --author me --outcome partial
regrade latest spec --reason r --author me
bundle spec@1 spec.bundle
import bundle spec.bundle --store second
submit spec@1 work --task duration --agent me --condition control --store second
import intent-bench summary.csv --store second
import humaneval set.jsonl imported
init starter
freeze starter
diff spec@1 starter@1
export site
verify
gc
verify --head 999:0000000000000000000000000000000000000000000000000000000000000000
show nothing
episode spec --jobs 0
episode keyless
"""
BOUNDS = """
[[claims]]
metric = "turns"
of = "spec"
over = "control"
at_most = 2.0
[[red_lines]]
metric = "turns"
at_most = 1
"""
KEYLESS = """
agents.a = { harness = { kind = "command", run = "true" }, model = "m", provider = "p" }
providers.p = { api = "openai", url = "http://127.0.0.1:9/v1", key_env = "A_KEY_THAT_IS_NOT_SET" }
"""
PAGES = """
/ /runs /runs?task=duration&agent=agent&condition=spec&outcome=pass&episode={episode}&version={version}&sort=task&page=1
/runs?q=duration /runs/{run} /runs/{run}/transcript /runs/{run}/timeline /runs/{run}/files /runs/{run}/diff
/episodes/{episode} /episodes/{episode}/order /episodes/{episode}/report /compare?a={run}&b={other}
/compare?a={episode}:agent/control&b={episode}:agent/spec /versions /versions/{version} /versions/{version}/task?task=duration /versions/{version}/files?task=duration&part=hidden
/claims /corrections /protocol/v1 /review?episode={page_episode} /review/{token} /review/{token}/revealed?reviewer=me
"""
FILES = """
/runs.csv /runs/{run}/workspace.tgz /runs/{run}/stdout.txt /runs/{run}/stderr.txt /runs/{run}/answer.txt
/runs/{run}/events/1.txt /runs/{run}/checks/0.txt /runs/{run}/raw.txt?path=duration.sh /runs/{page}/preview
/runs/{page}/captures/0.png /review/{token}/preview /review/{token}/captures/0.png
"""


def example(runner, name):
    """Writes a shipped example, and returns how to name it."""
    runner("init", name, "--example", name)
    return name


def commands(runner, *group):
    """The names that `--help` lists, with those of a group's commands after the group's."""
    listed = runner(*group, "--help").stdout.partition("Commands:")[2]
    names = [" ".join([*group, name]) for name in re.findall(r"^  (\S+)", listed, re.MULTILINE)]
    return names if group else names + commands(runner, "import")


def flags(runner, command):
    options = runner(*command.split(), "--help").stdout.partition("Options:")[2]
    spellings = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", options, re.MULTILINE)
    return sorted(flag for spelling in spellings for flag in spelling.split(", "))


def fields(value, path=""):
    """Every path in a JSON value, with the type of each that holds a plain value, as `.runs[].scored:bool`."""
    found = {path}
    if isinstance(value, dict):
        found.update(*(fields(inner, f"{path}.{key}") for key, inner in value.items()))
    elif isinstance(value, list):
        found.update(*(fields(inner, f"{path}[]") for inner in value))
    elif value is not None and not path.endswith(
        ("cpu_ms", "peak_memory_bytes", ".fix")
    ):  # null on some hosts
        found.add(f"{path}:{'number' if type(value) in (int, float) else type(value).__name__}")
    return found


def tour(runner):
    """The exit code and JSON of each call, on one store."""
    with open(runner.folder / example(runner, "spec") / "benchmark.toml", "a") as settings:
        settings.write(BOUNDS)
    write(runner.folder, SOURCES)
    runner.bench(KEYLESS, name="keyless")
    seen = {}
    for call in TOUR.strip().splitlines():
        done = runner(*call.split(), "--json", code=None)
        seen[call] = {"exit": done.returncode, "json": json.loads(done.stdout)}
    return seen


def routes(runner):
    """The type of what each route serves, and its JSON. It needs the store that `tour` leaves."""
    runs = [run for run in runner.json("runs") if run["agent"] == "agent"]
    run, other = (next(run for run in runs if run["condition"] == name) for name in ("spec", "control"))
    page = runner.runs("page")["a"]
    ids = {"run": run["id"], "other": other["id"], "episode": run["episode"], "version": run["version"]}
    ids |= {"page": page["id"], "page_episode": page["episode"]}
    with runner.serving("view") as url:
        ask = asker(url, ids)
        csrf = re.search(r'name="csrf" value="([^"]+)"', ask("/runs/{run}")[1].decode())[1]
        ids["token"] = json.loads(ask("/review.json?episode={page_episode}")[1])["token"]
        forms = {
            "/review/{token}": {"reviewer": "me", "rating": 4, "comment": "c"},
            "/runs/{page}/correct": {"action": "note", "author": "me", "reason": "r", "supersedes": 0},
        }
        seen = {
            f"POST {route}": {"type": ask(route, form | {"csrf": csrf})[0]} for route, form in forms.items()
        }
        seen |= {route: {"type": ask(route)[0]} for route in FILES.split()}
        return seen | pages(ask, PAGES)


def asker(url, ids):
    """Returns a function that gets the type and body of a route, in which `{name}` stands for one of `ids`."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(route, form=None):
        body = urlencode(form).encode() if form else None
        try:
            with opener.open(url.rstrip("/") + route.format(**ids), body) as reply:
                return reply.headers.get_content_type(), reply.read()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{route} answered {error.code}") from None

    return ask


def pages(ask, listed):
    seen = {}
    for route in listed.split():
        path, mark, query = route.partition("?")
        twin = f"{'/index' if path == '/' else path}.json{mark}{query}"
        seen[route] = {"type": ask(route)[0], "json": json.loads(ask(twin)[1])}
    return seen


def outline(value):
    """A JSON value reduced to what `fields` sees of it, so that no id, path or host name is recorded."""
    if isinstance(value, dict):
        return {key: outline(inner) for key, inner in value.items()}
    if isinstance(value, list):
        kept = []
        for item in sorted(value, key=lambda item: -len(fields(item))):
            if not fields([item]) <= fields(kept):
                kept.append(outline(item))
        return kept
    return None if value is None else type(value)()


def record(python):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        toured, other = (
            Runner(Path(folder), [python, "-I", "-B", "-m", "runner"]) for folder in (first, second)
        )
        seen = {"calls": tour(toured), "routes": routes(toured)}
        seen["flags"] = {command: flags(other, command) for command in commands(other)}
    save(seen, RECORDED)


def save(seen, path):
    for answer in [*seen["calls"].values(), *seen["routes"].values()]:
        if "json" in answer:
            answer["json"] = outline(answer["json"])
    parts = []
    for part, entries in seen.items():
        lines = [
            f"  {json.dumps(name)}: {json.dumps(entry, separators=(',', ':'))}"
            for name, entry in entries.items()
        ]
        parts.append(f' "{part}": {{\n' + ",\n".join(lines) + "\n }")
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1])
