"""Turns an imported container's entrypoint, command and health check into a machine's `boot` command."""

import re
import shlex

from versions.importers.harbor import programs
from versions.importers.harbor.dockerfile import Stage
from versions.importers.harbor.layouts import Layout

BOOT = f"{programs.KEPT}/boot.sh"
_IDLE = re.compile(r"((/usr)?(/bin/)?(ba)?sh( -l?c)? ?)*(sleep infinity|tail -f /dev/null)?")


def first_process(layout: Layout, stage: Stage) -> list[str]:
    """Returns the container's command line, or nothing if that only keeps it alive."""
    entrypoint = stage.entrypoint if layout.entrypoint is None else layout.entrypoint
    argv = [*entrypoint, *(stage.command if layout.command is None else layout.command)]
    return [] if _IDLE.fullmatch(" ".join(argv)) else argv


def boot(layout: Layout, stage: Stage) -> str:
    lines = []
    if argv := first_process(layout, stage):
        lines.append(shlex.join(["sh", BOOT, *argv]))
    if layout.healthcheck:
        lines.append(f"until sh -c {shlex.quote(layout.healthcheck)}; do sleep 1; done")
    return " && ".join(lines)
