"""Rewrites an imported script's apt and uv commands to work offline, or on a Debian stand-in image."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from versions import shell
from versions.importers.harbor import installs, programs
from versions.importers.harbor.images import Base
from versions.shell import Command, Edit, Span

_UV_INSTALLER = re.compile(r"https://astral\.sh/uv/(?:([\d.]+)/)?install\.sh")


@dataclass
class Adapter:
    base: Base
    is_offline: bool
    uv_releases: set[str] = field(default_factory=set)  # that the scripts install; `latest` if they name none
    notes: list[str] = field(default_factory=list)

    def adapted(self, script: str) -> str:
        return shell.edited(script, [edit for one in shell.commands(script) for edit in self._edits(one)])

    def _edits(self, command: Command) -> Iterator[Edit]:
        if (release := uv_installer(command)) and command.piped_to:
            self.uv_releases.add(release)
            # Keep what stands before the shell, such as `env UV_INSTALL_DIR=/bin`.
            yield Span(command.whole.start, command.piped_to.whole.start), ""
            yield command.piped_to.span, f"sh {programs.UV} install {release}"
        elif self.is_offline and re.match(r"uv python (pin|install)\b", str(command)):
            self._note_python(command.arguments[-1])
            yield command.span, "true"
        elif (install := installs.read(command)) and install.registry == "debian":
            yield from self._packages(install)
        elif install and command.program in ("uv", "uvx"):
            yield from self._pythons(command, install)

    def _packages(self, install: installs.Install) -> Iterator[Edit]:
        for word in install.packages:
            wanted = word.text.split()
            given = [self.base.package(name) for name in wanted]
            if given == wanted or re.search(r"[$`/]", " ".join(given)):
                continue
            yield word.span, " ".join(given)
            for old, new in zip(wanted, given, strict=True):
                name, is_pinned, _ = old.partition("=")
                if is_pinned:
                    self.notes.append("apt installs the suite's versions, not those that it pins")
                if name != new:
                    self.notes.append(f"the package {new} stands in for {name}")

    def _pythons(self, command: Command, install: installs.Install) -> Iterator[Edit]:
        for word in install.pythons:
            if self.is_offline and re.fullmatch(r"(python)?\d\.[\d.]+", word.text):
                self._note_python(word.text)
                yield word.span, "python3"
        for word in command.words:
            # The stand-in's Python is a virtual environment, which uv doesn't take for the system's.
            if word.text == "--system" and "python" in self.base.imitates and not install.pythons:
                yield word.span, "--python /usr/local/bin/python3"

    def _note_python(self, version: str) -> None:
        self.notes.append(f"uv is asked for Python {version}, and takes the one that is installed")


def uv_installer(command: Command) -> str | None:
    """Returns the release that `curl https://astral.sh/uv/install.sh | sh` installs, if this is that command."""
    if command.program not in ("curl", "wget") or not command.piped_to:
        return None
    address = _UV_INSTALLER.search(" ".join(command.arguments))
    if not address or command.piped_to.program not in ("sh", "bash"):
        return None
    return address[1] or "latest"
