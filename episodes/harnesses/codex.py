"""The adapter for OpenAI's Codex CLI. Its own sandbox can't start inside the jail, so it is switched off."""

import json
import re
from collections.abc import Iterator

from episodes.harnesses import guard, settings_files
from episodes.harnesses.interface import SERVER_START_S, Launch, LaunchContext, Observation, Package, Reserved
from sandbox.gateway import DUMMY_KEY, URL
from sandbox.gateway.dialects import responses
from sandbox.gateway.dialects.shapes import string, table
from versions.config.kinds import Subscription
from versions.files.objects import Json

PACKAGE = Package(
    "npm",
    "@openai/codex",
    "codex",
    "node_modules/@openai/codex-linux-*/vendor/*/*/codex",
    subscription=Subscription("CODEX_ACCESS_TOKEN", "https://chatgpt.com/backend-api/codex"),
)
API = responses.API
# Codex obeys a call that names another model for a sub-agent, so that option is hidden.
_CONFIG = f"""
model_provider = "gateway"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
features.multi_agent_v2.expose_spawn_agent_model_overrides = false
model_providers.gateway = {{ name = "gateway", base_url = "{URL}/v1", env_key = "OPENAI_API_KEY", wire_api = "responses" }}
"""
_SETTINGS = ".codex/config.toml"
_FLAGS = (
    *("--", "--model", "-m", "--profile", "-p", "--oss", "--local-provider", "--ignore-user-config"),
    *("--sandbox", "-s", "--cd", "-C"),
)
_VARIABLES = ("CODEX_HOME", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN")
_KEYS = (
    *("model", "model_reasoning_effort", "model_providers", "profile", "openai_base_url"),
    *("agents.default_subagent_reasoning_effort",),
)
_FAILED = re.compile(
    r"(Chunk ID: \w+\n)?Wall time: .*\nProcess exited with code -?[1-9]"
    r"|Exit code: -?[1-9]\d*\nWall time: "
    r"|Script failed\nWall time "
    r"|Command blocked by PreToolUse hook: "
)
# In code mode a script prints each command's result as a line of JSON, inside which the output is escaped.
_FAILED_IN_SCRIPT = re.compile(r'^\{"chunk_id":"\w+","wall_time_seconds":[^,]+,"exit_code":-?[1-9]', re.M)


def launch(setting: LaunchContext) -> Launch:
    import tomlkit

    argv = [*setting.program, "exec", "--json", "--strict-config", "--skip-git-repo-check"]
    argv += ["--dangerously-bypass-approvals-and-sandbox"]
    chosen = {"model": setting.model, "model_reasoning_effort": setting.effort}
    chosen["developer_instructions"] = setting.system_prompt
    config = tomlkit.dumps({key: value for key, value in chosen.items() if value}) + _CONFIG
    if servers := _servers(setting):
        config += tomlkit.dumps({"mcp_servers": servers})
    flags, keys = [*_FLAGS], [*_KEYS]
    env = {API.key_env: DUMMY_KEY}
    home = {_SETTINGS: config}
    if setting.restricted:
        argv.append("--dangerously-bypass-hook-trust")
        home[".codex/hooks.json"] = json.dumps(guard.hooks("PreToolUse"))
        flags, keys = [*flags, "--disable"], [*keys, "features.hooks", "features.codex_hooks"]
    reserved = Reserved(flags, _VARIABLES, keys, key_flags=("--config", "-c"))
    argv += [*setting.args, "--", setting.prompt]
    return Launch(argv, env, home, reserved=reserved, skills_folder=".agents/skills", has_servers=True)


def _servers(setting: LaunchContext) -> Json:
    """Returns the settings of the MCP servers. Unless one is required, Codex starts without it after a second."""
    waits = {"required": True, "startup_timeout_sec": SERVER_START_S}
    in_home = table(settings_files.read(_SETTINGS, setting.home_text(_SETTINGS)).get("mcp_servers"))
    unset = {
        name: {key: waits[key] for key in waits if key not in table(own)} for name, own in in_home.items()
    }
    return unset | {name: {"command": program, **waits} for name, program in setting.servers.items()}


def observe(event: Json) -> Iterator[Observation]:
    item = table(event.get("item"))
    if event.get("type") == "item.completed" and item.get("type") == "agent_message":
        yield Observation("answer", string(item.get("text")))
    elif event.get("type") == "thread.started":
        yield Observation("reports", "")
    elif event.get("type") == "item.started" and item.get("type") == "command_execution":
        yield Observation("ran", string(item.get("command")))
    elif event.get("type") == "item.started" and item.get("type") == "mcp_tool_call":
        yield Observation("called", f"mcp__{item.get('server')}__{item.get('tool')}")
    elif event.get("type") == "turn.failed":  # plain `error` events also appear in good runs
        yield Observation("notice", string(table(event.get("error")).get("message")), failed=True)


def says_failed(tool: str, result: str, outputs: set[str]) -> bool:
    return bool(_FAILED.match(result) or (tool == "exec" and _FAILED_IN_SCRIPT.search(result)))
