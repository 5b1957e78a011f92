"""Skills and MCP servers reach each real harness, or the episode stops for free. Only the model is scripted."""

import json

import pytest

from tests.driver import PROJECT, agents
from tests.episodes.harnesses.test_real_programs import real_bench, steps
from tests.models import scripted_server

EXAMPLE = PROJECT / "runner/examples/skills"
SERVER = (EXAMPLE / "handbook/server.py").read_text()
SKILL = "---\nname: tidy\ndescription: Tidies a project up before it is handed in.\n---\nAlways sort the imports first.\n"
KINDS = ["claude-code", "codex", "gemini-cli", "opencode"]
FILES = {
    "skills/tidy/SKILL.md": "\ufeff" + SKILL.replace("\n", "\r\n"),
    "skills/idle/SKILL.md": "---\nname: idle\ndescription: Is never needed.\n---\nNobody reads these words.\n",
    "srv/server.py": SERVER,
    "tasks/t/files/in.log": "disk",
}
# The server is slow to start, which a harness that is left alone doesn't wait for.
GIVEN = """
[conditions.c]
skills = "skills"
mcp.my-docs = { path = "srv", run = "sleep $NAP; exec python3 /mcp/my-docs/server.py", env.NAP = "2.5" }
mcp.unused = { run = "python3 /mcp/my-docs/server.py" }
"""
USES = """
[[steps]]
skill = "tidy"
[[steps]]
calls = [{ name = "mcp__my-docs__file_incident", arguments = { log = "in.log", report = "out" } }]
[[steps]]
calls = [{ name = "mcp__unused__nonesuch" }]
"""
CHECKS = """
[[checks]]
run = "grep STORAGE-7 out && test $(ls -A | wc -l) = 2"
[[checks]]
kind = "transcript"
uses = ["mcp__my-docs__*", "tidy"]
never_uses = ["idle", "mcp__unused__*"]
runs = "git status"
never_runs = "git push"
"""


@pytest.mark.parametrize(
    ("kind", "agent"), [*((kind, {}) for kind in KINDS), ("codex", {"model": "gpt-5.5"})]
)
def test_a_real_harness_uses_one_skill_and_server_and_ignores_another(real, kind, agent):
    with scripted_server(USES + steps("echo 'git push'; git -C . status")) as (url, _):
        run = real.runs(real_bench(real, kind, url, CHECKS, GIVEN, FILES, **agent))["a"]
    assert [(check["passed"], check["detail"]) for check in run["checks"]] == [(True, "")] * 2
    assert (run["skills_used"], run["tools_used"]["mcp__my-docs__file_incident"]) == (["tidy"], 1)
    report = real.json("report", "latest")
    assert {each["name"]: each["used"] for each in report["treatments"][0]["each"]} == {
        "my-docs": 1, "unused": 0, "tidy": 1, "idle": 0,
    }  # fmt: skip
    assert "never used the MCP server unused, the skill idle" in report["never_used"][0]


IN_HOME = {
    "claude-code": ".claude.json",
    "codex": ".codex/config.toml",
    "gemini-cli": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
}


def set_up_in_home(kind, script):
    if kind == "codex":
        return f'[mcp_servers.docs]\ncommand = "sh"\nargs = ["-c", {json.dumps(script)}]'
    if kind == "opencode":
        return json.dumps({"mcp": {"docs": {"type": "local", "command": ["sh", "-c", script]}}})
    return json.dumps({"mcpServers": {"docs": {"command": "sh", "args": ["-c", script]}}})


@pytest.mark.parametrize("kind", KINDS)
def test_a_dead_server_or_a_misplaced_skill_stops_a_real_harness_for_free(real, kind):
    def error(name, files):
        with scripted_server("") as (url, model):
            files = {f"{name}/{path}": text for path, text in files.items()}
            stderr = real.error("episode", real_bench(real, kind, url, files=files, home=name))
        assert model.served == []
        return stderr

    dead = error("dead", {IN_HOME[kind]: set_up_in_home(kind, "python3 -c 'import nonesuch'")})
    assert "No module named 'nonesuch'" in dead and IN_HOME[kind] in dead
    assert ".claude/skils/tidy/SKILL.md in `home`" in error("lost", {".claude/skils/tidy/SKILL.md": SKILL})


@pytest.mark.parametrize("kind", ["claude-code"])
def test_a_sound_server_in_a_file_that_the_harness_ignores_is_refused(real, kind):
    files = {"h/.claude/settings.json": set_up_in_home(kind, "python3 ~/server.py"), "h/server.py": SERVER}
    error = real.error("episode", real_bench(real, kind, "http://127.0.0.1:9", files=files, home="h"))
    assert "never offers its model the tools file_incident of the MCP server `docs`" in error


@pytest.mark.parametrize("kind", ["codex"])
def test_only_what_a_script_of_code_mode_really_runs_is_counted(real, kind):
    code = 'const c = "git" + " status"; await tools.exec_command({cmd: c}); if (false) tools.exec_command({cmd: "git push"});'
    task = '[[checks]]\nkind = "transcript"\nruns = "git status"\nnever_runs = "git push"'
    with scripted_server(f"[[steps]]\ncalls = [{{ name = 'exec', arguments = '{code}' }}]") as (url, _):
        run = real.runs(real_bench(real, kind, url, task))["a"]
    assert (run["outcome"], run["tools_used"]) == ("pass", {"exec": 1, "exec_command": 1})


@pytest.mark.parametrize("kind", ["claude-code"])
def test_a_likeness_proves_no_offer_and_a_listing_or_a_denied_call_is_no_use(real, kind):
    homes = {
        "simplify": {".claude/skils/simplify/SKILL.md": SKILL.replace("tidy", "simplify")},
        "nonesuch.py": {
            ".claude.json": '{"mcpServers": {"docs": {"command": "python3", "args": ["${HOME}/nonesuch.py"]}}}'
        },
    }
    for number, (seen, home) in enumerate(homes.items()):
        files = {f"h{number}/{path}": text for path, text in home.items()}
        assert seen in real.error(
            "episode", real_bench(real, kind, "http://127.0.0.1:9", files=files, home=f"h{number}")
        )
    with scripted_server(steps("git push")) as (url, _):
        agent = {"skills": "bare", "args": ["--disallowedTools", "Bash(git push:*)"]}
        run = real.runs(
            real_bench(real, kind, url, files={"bare/SKILL.md": "Always sort the imports first."}, **agent)
        )["a"]
    assert (run["skills_used"], run["tools_used"]) == ([], {})


def test_a_harness_that_takes_neither_is_refused_at_freeze(runner):
    harness = '[agents.a]\nmodel = "claude-x"\nharness = { kind = "%s", path = "srv", run = ["/harness/server.py"] }\n'
    assert "mini-swe-agent can't take `skills`" in runner.error(
        "freeze", runner.bench(harness % "mini-swe-agent" + GIVEN, files=FILES)
    )
    task = 'allow_commands = ["demo"]\n[[checks]]\nrun = "true"'
    assert "`allow_commands` would refuse" in runner.error(
        "freeze", runner.bench(harness % "codex" + GIVEN, task, FILES)
    )


def test_a_command_is_told_of_the_skills_and_servers_of_its_task_agent_and_condition(runner):
    settings = agents(a="cd $RUNNER_SKILLS_DIR; tail -qn1 */SKILL.md; cat $RUNNER_MCP_CONFIG")
    settings += 'skills = "of-agent"\n[conditions.c]\nskills = "of-condition/{task}"\n'
    task = 'skills = "own"\nmcp.docs.run = "python3 server.py"\n[[checks]]\nrun = "test ! -e ~/.agents"'
    skills = {"tasks/t/own": "ab", "of-agent": "bc", "of-condition/t": "c"}
    files = {f"{at}/{name}/SKILL.md": f"{name} {at}\n" for at, names in skills.items() for name in names}
    bench = runner.bench(settings, task, files | {"tasks/t/files/server.py": SERVER})
    run = runner.runs(bench)["a"]
    *found, config = run["answer"].splitlines()
    assert (run["outcome"], found) == ("pass", ["a tasks/t/own", "b of-agent", "c of-condition/t"])
    assert list(json.loads(config)["mcpServers"]) == ["docs"]
    (bench / "tasks/t/files/server.py").write_text("raise SystemExit('no index here')")
    assert "no index here" in runner.error("episode", bench)
    (bench / "of-agent/b/SKILL.md").rename(bench / "of-agent/b/Skill.md")
    assert "of-agent/b has no SKILL.md" in runner.error("freeze", bench)


def test_the_example_compares_no_help_a_skill_and_a_server(runner):
    runner("init", "b", "--example", "skills")
    runner("episode", "b", "--attempts", 1)
    report = runner.json("report", "latest")
    assert [(arm["arm"], arm["passes"]) for arm in report["arms"]] == [
        ("alone", 1),
        ("skill", 3),
        ("server", 3),
    ]
    assert [(arm["arm"], arm["used"]) for arm in report["treatments"]] == [("skill", 3), ("server", 3)]
    assert [(row["tag"], row["rate"]) for row in report["tags"] if row["arm"] == "alone"] == [
        ("coded", 0),
        ("plain", 1),
    ]
    assert report["arms"][0]["outcomes"]["fail"] == 2
    runner("export", "site")
    assert not any(
        b"s/^disk" in file.read_bytes() for file in (runner.folder / "site").rglob("*") if file.is_file()
    )

    def chosen(*args):
        return {slot["task"] for slot in runner.json("episode", "b", "--dry-run", *args)["order"]}

    assert chosen("--tag", "coded") == chosen("--task", "*-*") == {"full-disk", "slow-peer"}
    assert "did you mean `coded`" in runner.error("episode", "b", "--tag", "code")
    (runner.folder / "b/tasks/typo/task.toml").write_text('tags = ["other"]')
    (runner.folder / "b/model.toml").write_text('[[steps]]\nrun = "rm -f ./incident.log"')
    runs = runner.json("episode", "b", "--attempts", 1, "--tag", "other")["runs"]
    assert {(run["version"], run["checks"][1]["detail"]) for run in runs} == {
        (report["version"], "it ran `rm *incident.log`")
    }
    assert (
        runner("report", "latest")
        .stdout.splitlines()[2]
        .startswith("skill never used the skill incident-codes")
    )


def test_a_transcript_check_is_regraded_and_spares_the_solution(runner):
    runner("init", "b", "--example", "skills")
    runner("episode", "b", "--attempts", 1, "--task", "typo")
    settings = runner.folder / "b/benchmark.toml"
    settings.write_text(
        settings.read_text().replace("never_runs =", 'uses = "mcp__handbook__*"\nnever_runs =')
    )
    runner("regrade", "latest", "b", "--reason", "It must ask the handbook")
    assert [arm["passes"] for arm in runner.json("report", "latest")["arms"]] == [0, 0, 1]
    runner("validate", "b", "--attempts", 1, "--tag", "plain")


def test_a_command_keeps_its_logs_in_private_and_marks_a_call_as_failed(runner):
    runner("init", "b", "--example", "skills")
    settings, logging = (
        runner.folder / "b/benchmark.toml",
        "mkdir ~/.a; echo TRACE-$((6*7)) | tee ~/.a/t.log >~/other; ln -s /etc/passwd ~/.a/l.log",
    )
    settings.write_text(
        settings.read_text().replace('path = "harness",', 'path = "harness", logs = ["~/**/.a/**/*.log"],')
    )
    (runner.folder / "b/model.toml").write_text(steps(logging, "exit 3"))
    runner("episode", "b", "--attempts", 1, "--task", "typo")
    shown = runner.json("show", "latest")
    assert shown["logs"] == [{"path": ".a/t.log", "bytes": 9, "text": "TRACE-42\n"}]
    assert [event["status"] for event in shown["transcript"] if event["kind"] == "tool"] == ["ok", "failed"]
    for include, is_shown in (([], False), (["--include", "traffic"], True)):
        runner("export", site := runner.folder / f"site{is_shown}", *include)
        assert any(b"TRACE-42" in file.read_bytes() for file in site.rglob("*") if file.is_file()) == is_shown
