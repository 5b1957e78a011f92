"""Codex. Its own sandbox can't start inside the jail, so it is switched off."""

import json
from collections.abc import Iterator

from episodes.harnesses import guard
from episodes.harnesses.interface import Launch, Observation, Package, Setting
from sandbox.gateway import DUMMY_KEY, URL
from sandbox.gateway.dialects import responses
from sandbox.gateway.dialects.shapes import string, table
from versions.kinds import Subscription
from versions.objects import Json

PACKAGE = Package(
    "npm",
    "@openai/codex",
    "codex",
    "node_modules/@openai/codex-linux-*/vendor/*/*/codex",
    subscription=Subscription("CODEX_ACCESS_TOKEN", "https://chatgpt.com/backend-api/codex"),
)
API = responses.API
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


def launch(setting: Setting) -> Launch:
    argv = [*setting.program, "exec", "--json", "--strict-config", "--skip-git-repo-check"]
    argv += ["--dangerously-bypass-approvals-and-sandbox"]
    chosen = {"model": setting.model, "model_reasoning_effort": setting.effort}
    config = "".join(f"{key} = {json.dumps(value)}\n" for key, value in chosen.items() if value) + _CONFIG
    env = {API.key_env: DUMMY_KEY}
    home = {".codex/config.toml": config}
    if setting.restricted:
        argv.append("--dangerously-bypass-hook-trust")
        home[".codex/hooks.json"] = json.dumps(guard.hooks("PreToolUse"))
    return Launch([*argv, "--", setting.prompt], env, home)


def observe(event: Json) -> Iterator[Observation]:
    item = table(event.get("item"))
    if event.get("type") == "item.completed" and item.get("type") == "agent_message":
        yield Observation("answer", string(item.get("text")))
    elif event.get("type") == "turn.failed":  # plain `error` events also appear in good runs
        yield Observation("notice", string(table(event.get("error")).get("message")), failed=True)
