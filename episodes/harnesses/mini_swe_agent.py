"""The adapter for mini-swe-agent. It prints no events, so its transcript comes from the model traffic."""

import json
import re
from collections.abc import Iterator

from episodes.harnesses import settings_files
from episodes.harnesses.interface import Launch, LaunchContext, Observation, Package, Reserved
from sandbox.gateway import URL
from sandbox.gateway.dialects import anthropic, responses
from sandbox.gateway.dialects.shapes import string, table
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Json

PACKAGE = Package("pypi", "mini-swe-agent", "mini", "minisweagent.run.mini:app", can_be_guarded=False)
API = None
_SWITCHES = {
    "MSWEA_CONFIGURED": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_FLAGS = ("--", "--model", "-m", "--task", "-t")
_VARIABLES = ("MSWEA_MODEL_NAME", "MSWEA_MODEL_API_KEY", "MSWEA_GLOBAL_CONFIG_DIR", "MSWEA_CONFIG_DIR")
_KEYS = (
    *("run.task", "model.model_name"),
    *(
        f"model.model_kwargs.{key}"
        for key in ("model", "reasoning_effort", "api_base", "base_url", "api_key")
    ),
)
_CONFIG = b"minisweagent/config/mini.yaml"
_FAILED = re.compile(r'(\{\s*"returncode": |<returncode>)-?[1-9]')


def launch(setting: LaunchContext) -> Launch:
    argv = [*setting.program, "--yolo", "--exit-immediately"]
    argv += ["--model", f"{setting.api.name}/{setting.model}"]
    argv += ["--output", f"{setting.home_folder}/trajectory.json"]
    argv += ["--config", "mini.yaml", "--config", "agent.cost_limit=0"]
    argv += ["--config", f"model.model_kwargs.reasoning_effort={setting.effort}"] if setting.effort else []
    if setting.effort and setting.api is responses.API:  # or LiteLLM drops it for a model not in its table
        argv += ["--config", 'model.model_kwargs.allowed_openai_params=["reasoning_effort"]']
    # LiteLLM adds the version's path itself only for Anthropic.
    base = {
        f"{setting.api.name.upper()}_API_BASE": URL
        if setting.api is anthropic.API
        else URL + setting.api.version
    }
    env = setting.variables_for_any_sdk | _SWITCHES | base
    if setting.on_trial:  # it would retry for minutes an effort that LiteLLM refuses to send
        env["MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT"] = "1"
    keys = [*_KEYS]
    if setting.system_prompt:  # in a variable, so that Jinja leaves the text alone
        template = _system_template(setting) + "\n\n{{ RUNNER_SYSTEM_PROMPT }}"
        argv += ["--config", f"agent.system_template={json.dumps(template)}"]
        env["RUNNER_SYSTEM_PROMPT"] = setting.system_prompt
        keys.append("agent.system_template")
    reserved = Reserved(_FLAGS, _VARIABLES, keys, [".config/mini-swe-agent/.env"], ("--config", "-c"))
    return Launch([*argv, *setting.args, f"--task={setting.prompt}"], env, reserved=reserved)


def _system_template(setting: LaunchContext) -> str:
    """Returns this release's system template, since a setting can only replace it and not add to it."""
    objects, files = setting.objects, setting.assignment["harness"]["files_tree"]
    anywhere = (entry for path, entry in tree.walk(objects, files) if path.endswith(_CONFIG))
    if entry := tree.find(objects, files, _CONFIG) or next(anywhere, None):
        config = settings_files.read(_CONFIG.decode(), objects.get(entry.hash).decode(errors="replace"))
        if template := string(table(config.get("agent")).get("system_template")):
            return template.rstrip()
    raise InputError(f"`system_prompt` is added to the one in {_CONFIG.decode()}, which this build lacks")


def observe(event: Json) -> Iterator[Observation]:
    return iter(())


def says_failed(tool: str, result: str, outputs: set[str]) -> bool:
    return bool(_FAILED.match(result))
