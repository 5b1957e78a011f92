"""The adapter for Gemini CLI: its command line and settings, and how to read its JSON events."""

import json
import re
from collections.abc import Iterator

from episodes.harnesses import effort, guard
from episodes.harnesses.interface import Launch, LaunchContext, Observation, Package, Reserved
from sandbox.gateway.dialects import gemini
from sandbox.gateway.dialects.shapes import string, table
from versions.files.objects import Json

PACKAGE = Package("npm", "@google/gemini-cli", "gemini", "node_modules/@google/gemini-cli/bundle/gemini.js")

API = gemini.API
_SUB_AGENTS = ("generalist", "codebase_investigator", "cli_help")
_SCOPES = ("core", *_SUB_AGENTS)  # `core` is the agent itself, and its helpers
_UNTHINKING = ("edit-corrector", "fast-ack-helper", "prompt-completion")  # their budget of 0 suits only Flash
_BUDGETS = {"low": 1024, "medium": 8192, "high": 24576}
_FLAGS = (
    *("--", "--model", "-m", "--prompt", "-p", "--prompt-interactive", "-i", "--output-format", "-o"),
    *("--approval-mode", "--sandbox", "-s"),
)
_VARIABLES = (
    *("GEMINI_MODEL", "GEMINI_CLI_HOME", "GEMINI_CLI_SYSTEM_*_PATH"),
    *("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_*", "GOOGLE_*_BASE_URL"),
)
_KEYS = ("model.name", "modelConfigs", "security.auth.enforcedType", "agents.overrides.*.modelConfig")
_FAILED = re.compile(
    r"\nExit Code: -?[1-9]\d*(?=(\nSignal: .*)?(\nBackground PIDs: .*)?"
    r"\nProcess Group PGID: \d+(\n</untrusted_context>)?\Z)"
)


# It compacts its history from half of the context window on, but only up to a later user message.
def launch(setting: LaunchContext) -> Launch:
    settings: Json = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "tools": {"exclude": ["google_web_search", "web_fetch"]},
        "experimental": {"dynamicModelConfiguration": True},
        "modelConfigs": _model_configs(setting),
        "agents": {"overrides": {name: {"modelConfig": {"model": setting.model}} for name in _SUB_AGENTS}},
    }
    if setting.restricted:
        settings |= guard.hooks("BeforeTool")
    if setting.servers:
        settings["mcpServers"] = {name: {"command": program} for name, program in setting.servers.items()}
    argv = [*setting.program, "--output-format", "stream-json", "--yolo", "--skip-trust"]
    argv += ["--model", setting.model]
    home = {".gemini/settings.json": json.dumps(settings)}
    if setting.system_prompt:  # it adds this file to its system instruction
        home[".gemini/GEMINI.md"] = setting.system_prompt
    keys = [*_KEYS, "hooksConfig"] if setting.restricted else _KEYS
    reserved = Reserved(_FLAGS, _VARIABLES, keys, (".gemini/.env", ".env"))
    argv += [*setting.args, f"--prompt={setting.prompt}"]
    return Launch(
        argv, setting.variables, home, reserved=reserved, skills_folder=".gemini/skills", has_servers=True
    )


def _model_configs(setting: LaunchContext) -> Json:
    """Returns settings that hold the agent, its helpers and its sub-agents to one model and effort.

    Left alone, helpers name other models, and some names are swapped for newer ones.
    """
    model = setting.model
    configs: list[Json] = [{"model": model}]
    # Tables are merged, so the default is cleared first: a budget and a level can't go together.
    if setting.effort:
        configs += [
            {"generateContentConfig": {"thinkingConfig": each}} for each in (None, _thinking(setting))
        ]
    actions = dict.fromkeys(("terminal", "transient", "not_found", "unknown"), "prompt")
    chain = [{"model": model, "isLastResort": True, "actions": actions, "stateTransitions": {}}]
    return {
        "customOverrides": [
            {"match": {"overrideScope": scope}, "modelConfig": each} for scope in _SCOPES for each in configs
        ],
        "customAliases": {name: {"extends": "base", "modelConfig": {}} for name in _UNTHINKING},
        "modelIdResolutions": {model: {"default": model, "contexts": []}},
        "modelChains": dict.fromkeys(("preview", "default", "lite"), chain),
    }


def _thinking(setting: LaunchContext) -> Json:
    """Returns a level or a budget. A word that stands for no budget gets neither, which the trial refuses."""
    config: Json = {"includeThoughts": True}
    if setting.effort.isdecimal():
        config["thinkingBudget"] = int(setting.effort)
    elif not effort.is_budgeted(setting.model):
        config["thinkingLevel"] = setting.effort.upper()
    elif budget := _BUDGETS.get(setting.effort.lower()):
        config["thinkingBudget"] = budget
    return config


def observe(event: Json) -> Iterator[Observation]:
    if event.get("type") == "error" or (event.get("type") == "result" and event.get("status") != "success"):
        yield Observation("notice", string(table(event.get("error") or event).get("message")), failed=True)
    elif event.get("type") == "tool_result":  # it calls a failed command a "success"
        yield Observation("output", string(event.get("output")))


def says_failed(tool: str, result: str, outputs: set[str]) -> bool:
    """Says whether a result's last lines report a failure. They omit an exit code of 0, so a command could
    print a false one; `outputs`, the bare output from the harness, tells the two apart."""
    found = _FAILED.search(result) if tool == "run_shell_command" else None
    return bool(found and result[: found.end()].partition("Output: ")[2] not in outputs)
