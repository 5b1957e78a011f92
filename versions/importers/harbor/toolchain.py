"""Assembles the stages of an imported Dockerfile into one `[toolchain]` table.

The stages are built in turn on the last one's base, and each is undone before the next.
"""

import shlex
from pathlib import Path

from versions.errors import InputError
from versions.files.objects import Json
from versions.importers.harbor import programs
from versions.importers.harbor.dockerfile import Build
from versions.importers.harbor.images import Base
from versions.importers.harbor.programs import BUILD

_STAGES = ["/bin/sh", f"{BUILD}/stages.sh"]


def table(build: Build, files: Path, uv_releases: set[str], afterwards: list[list[str]]) -> Json:
    """Returns `[toolchain]`, and writes the programs that it runs into `files`.

    `uv_releases` are those that the solution and the tests install.
    """
    base, run = build.last.base, []
    releases = sorted(build.uv_releases | uv_releases)
    if base.has_python:  # now, while that Python works; otherwise when a script asks for it
        run += [["/bin/sh", programs.UV, "fetch", release] for release in releases]
    if build.earlier:
        run.append([*_STAGES, "save"])
    for stage in build.earlier:
        run += [*_prepared(stage.base, base), *stage.steps, *stage.kept, [*_STAGES, "restore"]]
    run += [*_prepared(base, base), *build.last.steps]
    if run:
        programs.write_named("\n".join(map(" ".join, run)), BUILD, files / BUILD[1:])
        run.append(["rm", "-rf", BUILD])
    if releases:
        programs.write(files / programs.UV[1:], programs.text("uv.sh"))
    found: Json = (
        {"debian": base.packages, "suite": base.suite}
        if base.is_stand_in
        else {"image": base.image, "image_settings": programs.IMAGE}
    )
    if files.exists():
        found["files"] = files.name
    return found | {"run": run + afterwards}


def _prepared(wanted: Base, given: Base) -> list[list[str]]:
    """Returns the commands that turn the last stage's base, `given`, into another stage's base, `wanted`."""
    if not (wanted.is_stand_in and given.is_stand_in):
        if wanted.image != given.image:
            raise InputError(
                f"its stages start from {wanted.image} and {given.image}, and a task has one image"
            )
        return []
    run = [["/bin/sh", f"{BUILD}/stand-in.sh", *wanted.imitates]]
    if missing := sorted(set(wanted.packages) - set(given.packages)):
        install = f"apt-get update && apt-get install -y --no-install-recommends {shlex.join(missing)}"
        run.insert(0, ["/bin/sh", "-c", install])
    return run
