"""Does nothing. A task that it passes can't fail."""

from episodes.harnesses.interface import Launch, Setting


def launch(setting: Setting) -> Launch:
    return Launch(["/bin/sh", "-c", ":"])
