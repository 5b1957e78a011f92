"""The built-in `noop` agent, which does nothing. If it passes a task, that task can't fail."""

from episodes.harnesses.interface import Launch, LaunchContext


def launch(setting: LaunchContext) -> Launch:
    return Launch(["/bin/sh", "-c", ":"])
