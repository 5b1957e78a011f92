"""One container of an imported task, the agent's or a separate verifier's, as a toolchain and its notes."""

import re
import shlex
from pathlib import Path

from versions.files.objects import Json
from versions.importers.harbor import network, programs, shelving, startup, toolchain
from versions.importers.harbor.context import Context
from versions.importers.harbor.dockerfile import Build
from versions.importers.harbor.layouts import Layout

_SMALL_FILE = 1 << 18


class Container:
    def __init__(self, layout: Layout, files: Path, real_images: bool) -> None:
        """Fills `files`, the toolchain's folder."""
        self.layout, self.files = layout, files
        self.build = Build(layout, files, real_images)
        self.stage = self.build.last
        self.base = self.stage.base
        self.workdir = layout.workdir or self.stage.workdir  # empty if only the image knows it
        self.user = layout.container_user or self.stage.user  # likewise
        self.env = self.stage.env | layout.env

    def boot(self, folder: str) -> str:
        """Returns the command that starts it, given where its programs are."""
        return startup.boot(self.layout, self.stage, folder)

    def toolchain(self, uv_releases: set[str], afterwards: list[list[str]]) -> Json:
        return toolchain.table(self.build, self.files, uv_releases, [*afterwards, *self._mounted()])

    def notes(self, texts: shelving.Files) -> list[str]:
        """Returns the notes on its image and build. `texts` are the files that its commands may start."""
        base = self.base
        notes = [
            f"{base} stands in for {base.image}" if base.is_stand_in else f"freezing it pulls {base.image}"
        ]
        for stage in self.build.earlier:
            if stage.base.suite != base.suite:
                notes.append(
                    f"Debian {base.suite} also stands in for {stage.base.image}, in an earlier stage"
                )
        scripts = [script for stage in (*self.build.earlier, self.stage) for script in stage.scripts]
        named = {word for script in scripts for word in re.findall(r"[\w.-]+", script)}
        started = [text for name, text in texts if name in named]
        if places := network.fetched_by_build(scripts, started, base.python):
            notes.append(f"freezing it fetches from {', '.join(places)}")
        return notes + self.build.notes

    def _mounted(self) -> list[list[str]]:
        """Returns the commands that put a copy of each mounted folder in its place."""
        run = []
        for number, (path, target) in enumerate(self.layout.mounts):
            kept = f"{programs.KEPT}/mount-{number}"
            if path.exists():
                Context(path.parent).copy(path, self.files / kept[1:] / "it")
            else:  # Docker makes it
                (self.files / kept[1:] / "it").mkdir(parents=True)
            steps = [
                ["mkdir", "-p", target],
                ["rm", "-rf", target],
                ["mv", f"{kept}/it", target],
                ["rmdir", kept],
            ]
            run.append(["/bin/sh", "-c", " && ".join(map(shlex.join, steps))])
        return run


def small_files(folder: Path) -> shelving.Files:
    return [
        (file.name, file.read_text("utf-8-sig", errors="replace"))
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.stat().st_size < _SMALL_FILE and "node_modules" not in file.parts
    ]
