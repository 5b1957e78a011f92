"""mini-swe-agent. It prints no events, and its trajectory holds nothing that the model traffic doesn't."""

from collections.abc import Iterator

from episodes.harnesses.interface import Launch, Observation, Package, Setting
from sandbox import HOME
from sandbox.gateway import URL
from sandbox.gateway.dialects import anthropic, responses
from versions.objects import Json

PACKAGE = Package("pypi", "mini-swe-agent", "mini", "minisweagent.run.mini:app", can_be_guarded=False)
API = None
_SWITCHES = {
    "MSWEA_CONFIGURED": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def launch(setting: Setting) -> Launch:
    argv = [
        *setting.program,
        "--yolo",
        "--exit-immediately",
        "--model",
        f"{setting.api.name}/{setting.model}",
    ]
    argv += ["--output", f"{HOME}/trajectory.json", "--config", "mini.yaml", "--config", "agent.cost_limit=0"]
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
    return Launch([*argv, f"--task={setting.prompt}"], env)


def observe(event: Json) -> Iterator[Observation]:
    return iter(())
