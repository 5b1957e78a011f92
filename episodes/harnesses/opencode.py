"""The adapter for opencode: its command line and settings, and how to read its JSON events."""

import json
from collections.abc import Iterator

from episodes.harnesses import effort, guard
from episodes.harnesses.interface import Launch, LaunchContext, Observation, Package, Reserved
from sandbox.gateway import DUMMY_KEY, URL
from sandbox.gateway.dialects import responses
from sandbox.gateway.dialects.shapes import string, table
from versions.files.objects import Json

PACKAGE = Package(
    "npm", "opencode-ai", "opencode", "node_modules/opencode-linux-*/bin/opencode", helpers=("rg",)
)
API = None
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
_FLAGS = ("--", "--model", "-m", "--variant", "--format", "--attach", "--dir", "--title")
_VARIABLES = ("OPENCODE_CONFIG*", "OPENCODE_PERMISSION", "OPENCODE_AUTH_CONTENT", "XDG_CONFIG_HOME")
_KEYS = (
    *("model", "agent.*.model", "agent.*.variant", "agent.*.reasoningEffort"),
    *("provider.*.npm", "provider.*.options.baseURL", "provider.*.options.apiKey"),
    *("provider.*.models.*.id", "provider.*.models.*.variants"),
    *(f"provider.*.models.*.options.{key}" for key in ("effort", "reasoningEffort", "thinkingConfig")),
)
_FILES = (
    *(f".config/opencode/{name}" for name in ("opencode.jsonc", "config.json")),
    *(f".opencode/{name}" for name in ("opencode.json", "opencode.jsonc")),
)
_SYSTEM_PROMPT = ".config/opencode/system-prompt.md"


def launch(setting: LaunchContext) -> Launch:
    provider = setting.api.vendor
    entry: Json = {
        "options": {"baseURL": URL + setting.api.version, "apiKey": DUMMY_KEY},
        "models": {setting.model: {}},
    }
    if setting.api is responses.API and not setting.model.startswith(("gpt-", "o3", "o4")):
        provider = "compatible"
        entry["npm"] = "@ai-sdk/openai-compatible"  # Chat Completions, which local servers speak
    if setting.effort and not effort.is_budgeted(setting.model):
        entry["models"][setting.model]["options"] = _effort_options(provider, setting.effort)
    model = f"{provider}/{setting.model}"
    config: Json = {
        "provider": {provider: entry},
        "small_model": model,
        "permission": {"webfetch": "deny", "websearch": "deny"},
    }
    if setting.restricted:
        config |= {"permission": {"*": "deny", "bash": "allow"}, "shell": guard.PATH}
    if setting.servers:
        config["mcp"] = {
            name: {"type": "local", "command": [program]} for name, program in setting.servers.items()
        }
    argv = [*setting.program, "run", "--format", "json", "--auto", "--pure"]
    argv += ["--model", model, "--title", "attempt"]
    argv += ["--variant", setting.effort] if setting.effort else []
    env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _OFF}
    # The prompt goes on stdin, since opencode would quote and escape an argument. A file can't hang it.
    from_file = ["/bin/sh", "-c", 'exec "$@" <"$RUNNER_PROMPT_FILE"', "sh"]
    home = {}
    if setting.system_prompt:
        config["instructions"], home[_SYSTEM_PROMPT] = [f"~/{_SYSTEM_PROMPT}"], setting.system_prompt
    home[".config/opencode/opencode.json"] = json.dumps(config)
    keys = [*_KEYS, "permission", "tools", "agent", "mode"] if setting.restricted else _KEYS
    reserved = Reserved(_FLAGS, _VARIABLES, keys, _FILES)
    argv = [*from_file, *argv, *setting.args]
    return Launch(
        argv, env, home, reserved=reserved, skills_folder=".config/opencode/skills", has_servers=True
    )


def _effort_options(provider: str, level: str) -> Json:
    """Returns the options that send an effort. `--variant` is dropped unless opencode's table lists it."""
    options: dict[str, Json] = {
        "anthropic": {"thinking": {"type": "adaptive"}, "effort": level},
        "google": {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": level}},
    }
    return options.get(provider, {"reasoningEffort": level})


def observe(event: Json) -> Iterator[Observation]:
    part = table(event.get("part"))
    if event.get("type") == "text" and not part.get("synthetic"):
        yield Observation("answer", string(part.get("text")))
    elif event.get("type") == "tool_use":  # it calls a failed command "completed"
        state = table(part.get("state"))
        failed = state.get("status") == "error" or bool(table(state.get("metadata")).get("exit"))
        yield Observation(
            "result", string(state.get("output") or state.get("error")), string(part.get("callID")), failed
        )
    elif event.get("type") == "error":
        yield Observation(
            "notice", string(table(table(event.get("error")).get("data")).get("message")), failed=True
        )
