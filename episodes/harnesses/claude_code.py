"""The adapter for Claude Code: its command line and settings, and how to read its JSON events."""

import json
from collections.abc import Iterator

from episodes.harnesses import guard, servers
from episodes.harnesses.interface import (
    SERVER_START_S,
    UNREAD,
    Launch,
    LaunchContext,
    Observation,
    Package,
    Reserved,
)
from episodes.workspace.traits import traits_of
from sandbox.gateway.dialects import anthropic
from sandbox.gateway.dialects.shapes import string, table, tables
from versions.config.kinds import Subscription
from versions.files.objects import Json

SUBSCRIPTION = Subscription("CLAUDE_CODE_OAUTH_TOKEN", anthropic.API.url)
PACKAGE = Package(
    "npm",
    "@anthropic-ai/claude-code",
    "claude",
    "node_modules/@anthropic-ai/claude-code-linux-*/claude",
    subscription=SUBSCRIPTION,
)
API = anthropic.API
_SWITCHES = (
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS",  # marks the request for a summary
)
# Side requests and sub-agents would go to other models, which the gateway refuses.
_MODELS = (
    *(f"ANTHROPIC_DEFAULT_{size}_MODEL" for size in ("HAIKU", "SONNET", "OPUS", "FABLE")),
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_FLAGS = (
    *("--", "--model", "--fallback-model", "--effort", "--settings", "--setting-sources"),
    *("--output-format", "--input-format", "--permission-mode"),
)
_VARIABLES = (
    *("ANTHROPIC_*MODEL", "ANTHROPIC_*_URL", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_UNIX_SOCKET"),
    *("CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_SUBAGENT_EFFORT", "CLAUDE_CODE_OAUTH_*", "CLAUDE_CONFIG_DIR"),
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")),
)
_KEYS = ("model", "fallbackModel", "modelOverrides", "effortLevel", "apiKeyHelper")
_SETTINGS = ".claude/settings.json"
# Left alone, it starts without the tools of a server that takes a few seconds.
_WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "0"} | dict.fromkeys(
    ("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS"), str(SERVER_START_S * 1000)
)


def launch(setting: LaunchContext) -> Launch:
    argv = [*setting.program, "--print", "--output-format", "stream-json", "--verbose"]
    argv += ["--model", setting.model]
    argv += ["--dangerously-skip-permissions", "--disallowedTools", "WebSearch,WebFetch"]
    settings: Json = {}
    if setting.effort:  # the variable beats the flag, and a settings file in the task could set it
        argv += ["--effort", setting.effort]
        settings["env"] = {"CLAUDE_CODE_EFFORT_LEVEL": setting.effort}
    if setting.restricted:  # with --allowedTools alone, commands that only read still run
        argv += ["--tools", "Bash"]
        settings |= {"disableAllHooks": False} | guard.hooks("PreToolUse")
    argv += ["--settings", json.dumps(settings)] if settings else []
    env = setting.variables | dict.fromkeys(_SWITCHES, "1") | dict.fromkeys(_MODELS, setting.model)
    if traits_of(setting.assignment).is_root:  # or it refuses to skip permissions as root
        env["IS_SANDBOX"] = "1"
    if setting.subscribed:  # with a token, it sends the headers that a subscription needs
        env[SUBSCRIPTION.token_env] = env.pop(API.key_env)
    argv += [f"--append-system-prompt={setting.system_prompt}"] if setting.system_prompt else []
    home = {}
    if setting.on_trial and setting.home_text(_SETTINGS):  # one wrong value makes it skip the file in silence
        env[UNREAD], home[_SETTINGS] = _SETTINGS, json.dumps({"env": {UNREAD: ""}})
    if setting.servers:
        home[".claude.json"] = json.dumps(
            {"mcpServers": {name: {"command": program} for name, program in setting.servers.items()}}
        )
    if servers.of_arm(setting):
        env |= {name: value for name, value in _WAIT_FOR_SERVERS.items() if name not in setting.env}
    return Launch(
        [*argv, *setting.args, "--", setting.prompt],
        env,
        home,
        reserved=_reserved(setting),
        skills_folder=".claude/skills",
        has_servers=True,
    )


def _reserved(setting: LaunchContext) -> Reserved:
    flags, variables, keys = [*_FLAGS], [*_VARIABLES], [*_KEYS]
    if setting.system_prompt:  # the last one given would win
        flags += ["--append-system-prompt", "--append-system-prompt-file"]
    if setting.restricted:  # these would switch off the guard's hook
        flags += ["--tools", "--bare", "--safe-mode"]
        variables += ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"]
        keys += ["disableAllHooks"]
    return Reserved(flags, variables, keys, [_SETTINGS], json_has_comments=False)


def observe(event: Json) -> Iterator[Observation]:
    if event.get("type") == "result":  # its subtype can say "success" for an error
        text = string(event.get("result")) or string(event.get("subtype"))
        yield Observation(
            "notice" if event.get("is_error") else "answer", text, failed=bool(event.get("is_error"))
        )
        for denial in tables(event.get("permission_denials")):
            yield Observation("denied", "", string(denial.get("tool_use_id")))
    elif event.get("type") == "user":
        for said in anthropic.said(table(event.get("message"))):
            if said.role == "tool":
                yield Observation("result", said.text, said.call, said.failed)
