"""The built-in `noop` agent, which does nothing. If it passes a task, that task can't fail."""

from episodes.harnesses.interface import Launch, Setting


def launch(setting: Setting) -> Launch:
    return Launch(["/bin/sh", "-c", ":"])
