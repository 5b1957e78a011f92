"""Any program. Its standard output is its answer."""

from episodes.harnesses import guard
from episodes.harnesses.interface import Launch, Setting


def launch(setting: Setting) -> Launch:
    env = setting.variables_for_any_sdk if setting.model else {}
    chosen = {"RUNNER_MODEL": setting.model, "RUNNER_EFFORT": setting.effort}
    chosen["RUNNER_SHELL"] = guard.PATH if setting.restricted else ""
    return Launch(setting.program, env | {name: value for name, value in chosen.items() if value})
