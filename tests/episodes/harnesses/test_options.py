"""`system_prompt`, `args`, `env` and `home`, short of the real programs, which test_real_programs.py runs."""

import json
import urllib.request

import pytest

from episodes.build import freezing
from episodes.build.builder import Builder
from tests.driver import PASSES, write
from versions.errors import InputError

SHOW = 'cat "$RUNNER_SYSTEM_PROMPT_FILE"; echo; printf "[%s]" "$@"; echo "$A $B $C"; cat ~/.config/*.txt; git config user.name'
BOTH = f"""
harnesses.h = {{ kind = "command", run = {json.dumps(SHOW + "; echo $A > out; echo new >> ~/.config/a.txt")} }}
[agents.a]
harness = "h"
system_prompt = "First."
args = ["one word"]
env = {{ A = "agent", B = "agent" }}
home = "homes/a"
[conditions.plain]
[conditions.more]
system_prompt = "Second."
args = ["-2"]
env = {{ B = "condition" }}
home = "homes/more"
"""
HOMES = {
    "homes/a/.config/a.txt": "a ",
    "homes/a/.config/b.txt": "b ",
    "homes/more/.config/b.txt": "B ",
}
TASK = 'env = { A = "task", C = "task" }\n[[checks]]\nrun = "grep agent out && test $A = task -a ! -e ~/.config/a.txt"'


def test_a_command_gets_the_agents_options_and_then_the_conditions_and_its_checks_get_neither(runner):
    result = runner.json("episode", runner.bench(BOTH, TASK, HOMES), "--attempts", 2)
    assert {(run["condition"], run["outcome"], run["answer"]) for run in result["runs"]} == {
        ("plain", "pass", "First.\n[one word]agent agent task\na b agent\n"),
        ("more", "pass", "First.\n\nSecond.\n[one word][-2]agent condition task\na B agent\n"),
    }


@pytest.mark.slow
def test_options_travel_in_a_bundle_and_a_regrade_refuses_a_condition_whose_options_changed(runner):
    bench = runner.bench(BOTH, TASK, HOMES)
    result = runner.json("episode", bench, "--attempts", 1)
    signed = ("--reason", "r", "--author", "me")
    assert runner.json("regrade", "latest", bench, *signed)["changed"] == 0
    write(bench, {"homes/more/.config/b.txt": "changed"})
    assert "conditions/more/home" in runner.error("regrade", "latest", bench, *signed)
    runner("gc")
    runner("bundle", result["episode"], "moved.bundle")
    runner.store = runner.folder / "other"
    runner("import", "bundle", "moved.bundle")
    assert [runner.json("replay", run["id"])["same"] for run in result["runs"]] == [True, True]
    again = runner.json("episode", result["version"], "--attempts", 1)["runs"]
    assert {run["input_hash"]: run["answer"] for run in again} == {
        run["input_hash"]: run["answer"] for run in result["runs"]
    }


@pytest.mark.slow
def test_each_option_moves_the_input_hash_and_a_report_keeps_them_apart(runner):
    base = 'harnesses.h = { kind = "command", run = ": $@ $RUNNER_SYSTEM_PROMPT_FILE" }\n[agents.a]\nharness = "h"\n'

    def run(keys, note="one"):
        return runner.runs(runner.bench(base + keys, files={"home/note": note}))["a"]

    runs = [run(keys) for keys in ("", 'system_prompt = "x"', 'args = ["x"]', 'env.X = "x"', 'home = "home"')]
    runs.append(run('home = "home"', "two"))
    assert len({run["version"] for run in runs}) == 1 and len({run["input_hash"] for run in runs}) == 6
    assert run('system_prompt = ""\nargs = []\nenv = {}')["input_hash"] == runs[0]["input_hash"]
    arms = runner.json("report", runs[0]["version"])["arms"]
    assert sorted(arm["scored"] for arm in arms) == [1, 1, 1, 1, 1, 2]


@pytest.mark.slow
def test_env_and_home_are_withheld_from_an_export_and_a_shared_viewer(runner):
    for number in (1, 2):
        settings = f"""
            harnesses.h = {{ kind = "command", run = "true" }}
            agents.a = {{ harness = "h", env.A = "hush-agent-env", home = "a" }}
            conditions.c = {{ env.C = "hush-env-{number}", home = "c" }}
        """
        files = {"a/file": "hush-agent-home", "c/hush-name": f"hush-home-{number}"}
        version = runner.runs(runner.bench(settings, f'env.OPEN = "task-{number}"\n{PASSES}', files))["a"][
            "version"
        ]

    def exported(folder, *args):
        runner("export", folder, *args)
        runner("verify", "--store", folder)
        return b"".join(path.read_bytes() for path in (runner.folder / folder).rglob("*") if path.is_file())

    assert b"hush" not in exported("site")
    everything = exported("all", "--include", "settings")
    assert all(
        text in everything for text in (b"hush-agent-env", b"hush-agent-home", b"hush-env-2", b"hush-name")
    )
    for args, is_shown in (((), True), (("--allow-host", "example.test"), False)):
        with runner.serving("view", *args) as url, urllib.request.urlopen(f"{url}versions/{version}") as page:
            text = page.read().decode()
        assert ["hush-env-2" in text, "hush-name" in text, "task-2" in text] == [is_shown, is_shown, True]


def frozen(runner, store, settings, files=None, task=PASSES):
    return freezing.read(Builder(store, print), runner.bench(settings, task, files))


def refusal(runner, store, settings, files=None, task=PASSES):
    with pytest.raises(InputError) as caught:
        frozen(runner, store, settings, files, task)
    return caught.value.message


def local(kind, keys):
    """An agent whose harness is a local build, which is enough to freeze."""
    model = {"codex": "gpt-5.4", "gemini-cli": "gemini-3.1-pro-preview"}.get(kind, "claude-sonnet-4-6")
    harness = f'harnesses.h = {{ kind = "{kind}", path = "h", run = ["/harness/program"] }}'
    return f'{harness}\n[agents.a]\nharness = "h"\nmodel = "{model}"\nhome = "home"\n{keys}'


LOCAL = {"h/program": "#!/bin/sh\necho no model was asked", "home/note": ""}


@pytest.mark.parametrize(
    ("kind", "keys", "home", "said"),
    [
        ("command", 'env.ANTHROPIC_BASE_URL = "x"', {}, "`env` sets ANTHROPIC_BASE_URL"),
        ("command", 'env.RUNNER_EFFORT = "x"', {}, "sets RUNNER_EFFORT"),
        ("command", '[conditions.c]\nenv.PATH = "x"', {}, "`agents.a` with `conditions.c`: `env` sets PATH"),
        ("command", 'env."A=B" = "x"', {}, "name of an environment variable"),
        ("command", 'system_prompt = "x"', {}, "would drop `system_prompt`"),
        ("command", f'args = ["{"x" * 130_000}"]', {}, "longer than 120,000 bytes"),
        ("command", '[conditions.c]\nhome = "absent"', {}, "`conditions.c.home`: there is no folder"),
        ("command", "", {".codex/auth.json": "{}"}, "no key may enter a jail"),
        ("claude-code", 'args = ["--model=opus"]', {}, "`args` has --model"),
        ("claude-code", 'args = ["max"]', {}, "should begin with a flag"),
        ("claude-code", 'args = ["--effort", "max"]', {}, "`args` has --effort"),
        ("claude-code", 'env.ANTHROPIC_API_KEY = "x"', {}, "sets ANTHROPIC_API_KEY"),
        (
            "claude-code",
            "",
            {".claude/settings.json": '{"model": "opus"}'},
            "settings.json in `home` sets model",
        ),
        (
            "claude-code",
            "",
            {".claude/settings.json": '{"env": {"CLAUDE_CODE_EFFORT_LEVEL": "max"}}'},
            "EFFORT",
        ),
        ("claude-code", "", {".claude/settings.json": "{} // it would ignore this file"}, "can't be read"),
        ("codex", 'args = ["-c", "model_reasoning_effort=high"]', {}, "sets model_reasoning_effort"),
        ("codex", 'args = ["-cweb_search=live"]', {}, "sets web_search"),
        ("codex", 'args = ["-mother"]', {}, "`args` has -m"),
        ("codex", "", {".codex/config.toml": 'model_provider = "mine"'}, "sets model_provider"),
        (
            "codex",
            'system_prompt = "x"',
            {".codex/config.toml": 'developer_instructions = "y"'},
            "sets developer_",
        ),
        ("codex", "", {".codex": "a file"}, ".codex in `home` should be a plain folder"),
        ("gemini-cli", "", {".gemini/settings.json": '{"model": {"name": "x"}}'}, "sets model.name"),
        ("gemini-cli", "", {".gemini/settings.json": "[]"}, "should hold a table"),
        ("gemini-cli", "", {".gemini/.env": "export GEMINI_API_KEY=x"}, "sets GEMINI_API_KEY"),
        ("opencode", 'env.OPENCODE_CONFIG_CONTENT = "{}"', {}, "sets OPENCODE_CONFIG_CONTENT"),
        (
            "opencode",
            "",
            {".opencode/opencode.jsonc": '{"agent": {"build": {"model": "x"},}}'},
            "agent.build.model",
        ),
        (
            "mini-swe-agent",
            'args = ["-c", "/home/agent/a.yaml"]',
            {"a.yaml": "model: {model_name: x}"},
            "model_name",
        ),
        ("mini-swe-agent", 'system_prompt = "x"', {}, "which this build lacks"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_a_harness_cannot_honour_is_refused_at_freeze(runner, store, kind, keys, home, said):
    files = LOCAL | {f"home/{path}": text for path, text in home.items()}
    assert said in refusal(runner, store, local(kind, keys), files)


def test_args_that_a_command_line_would_drop_are_refused(runner, store):
    settings = 'agents.a = { harness = { kind = "command", run = "echo hello" }, args = ["x"] }'
    assert "would drop `args`" in refusal(runner, store, settings)


def test_a_setting_that_would_lift_the_guard_is_refused_only_where_there_is_one(runner, store):
    settings = local("claude-code", 'args = ["--tools", "Read"]')
    assert frozen(runner, store, settings, LOCAL).roster["agents"][0]["args"]
    assert "--tools" in refusal(runner, store, settings, LOCAL, f'allow_commands = ["demo"]\n{PASSES}')


def test_a_home_may_hold_no_hidden_file_and_no_link_out_of_it(runner, store):
    settings = local("codex", '[conditions.c]\nhome = "tasks"')
    assert "would show" in refusal(runner, store, settings, LOCAL | {"tasks/t/hidden/test": ""})
    (runner.folder / "bench/home/.codex").symlink_to("../h")
    assert ".codex is a link that leads out" in refusal(runner, store, local("codex", ""))


def test_only_the_condition_that_lists_a_blind_word_may_use_it(runner, store):
    treated = '[conditions.treated]\nblind_words = ["Spec"]\nargs = ["--spec"]\n'
    allowed = frozen(runner, store, local("command", treated), LOCAL)
    assert allowed.manifest["conditions"]["treated"]["args"] == ["--spec"]
    control = '[conditions.control]\nenv.NO_SPEC = "1"'
    assert "`conditions.control`: `env.NO_SPEC`" in refusal(
        runner, store, local("command", treated + control)
    )
    shared = {"home/note": "Read the SPEC."}
    assert "`agents.a`: note in `home`" in refusal(runner, store, local("command", treated), shared)


@pytest.mark.slow
def test_no_argument_is_lost_in_a_shell_and_no_search_path_of_the_toolchain(runner):
    agent = '[toolchain]\npip = ["six"]\n[agents.a]\nargs = ["one", "two"]\nenv = { PYTHONPATH = "/mine" }\n'
    shows = 'harness = { kind = "command", run = ["sh", "-e", "-c", "echo $@ $PYTHONPATH"] }'
    assert runner.runs(runner.bench(agent + shows))["a"]["answer"] == "one two /mine:/run/runner/pip\n"
    drops = 'harness = { kind = "command", run = "echo $1" }'
    assert "would drop `args`" in runner.error("episode", runner.bench(agent + drops))
