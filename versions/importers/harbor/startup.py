"""Turns an imported container's entrypoint, command and health check into a shell command that starts it."""

import re
import shlex

from versions.importers.harbor.dockerfile import Stage
from versions.importers.harbor.layouts import Layout

_IDLE = re.compile(r"((/usr)?(/bin/)?(ba)?sh( -l?c)? ?)*(sleep infinity|tail -f /dev/null)?")


def boot(layout: Layout, stage: Stage, folder: str) -> str:
    """Returns the command, or nothing if there is nothing to start. `folder` holds the injected programs."""
    lines = [wait_until_healthy(layout, stage, folder)]
    if argv := _first_process(layout, stage):
        step = _step(layout, stage, folder, layout.container_workdir)
        lines.insert(0, shlex.join([*step, "sh", f"{folder}/boot.sh", *argv]))
    return " && ".join(filter(None, lines))


def wait_until_healthy(layout: Layout, stage: Stage, folder: str) -> str:
    if not layout.healthcheck:
        return ""
    check = shlex.join([*_step(layout, stage, folder, layout.workdir), "bash", "-c", layout.healthcheck])
    return f"until {check}; do sleep 1; done"


def _first_process(layout: Layout, stage: Stage) -> list[str]:
    """Returns the arguments of boot.sh, or nothing if the container's command only keeps it alive."""
    entrypoint = stage.entrypoint if layout.entrypoint is None else layout.entrypoint
    command = stage.command if layout.command is None else layout.command
    if entrypoint is None:
        return ["--image-command"] if command is None else ["--image-entrypoint", *command]
    argv = [*entrypoint, *(command or [])]  # a new entrypoint drops the image's CMD
    return [] if _IDLE.fullmatch(" ".join(argv)) else argv


def _step(layout: Layout, stage: Stage, folder: str, workdir: str) -> list[str]:
    return ["sh", f"{folder}/step.sh", layout.container_user or stage.user, workdir or stage.workdir]
