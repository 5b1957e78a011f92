"""The jail in which a shelf's entries are resolved and fetched: the task's own toolchain, with a network."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from episodes.build import jailed
from episodes.workspace.environment_factory import create_environment
from episodes.workspace.jail import Jail
from versions.errors import HostError, InputError
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.model.manifest import Place

FETCHED = "/run/fetched"  # the only folder that is read back
_UNREACHABLE = re.compile(
    r"Failed to fetch|Failed to download `|error sending request|Temporary failure|could not fetch"
    r"|npm (error|ERR!) code (E5\d\d|E429|ENOTFOUND|EAI_AGAIN|ECONN\w+|ETIMEDOUT|ERR_SOCKET\w+)"
)


class FetchedPackages(NamedTuple):
    """What one registry puts on a shelf."""

    files_tree: str
    packages: set[str]  # each is `NAME VERSION`


class Unresolved(InputError):
    """An installer refused what it was asked for, or is missing."""


class _LogWithStdout(jailed.Log):
    """A log that also keeps the whole of standard output."""

    def __init__(self) -> None:
        super().__init__()
        self.stdout = bytearray()

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        if stream == 1:
            self.stdout += data
        else:
            super().write(stream, at_ms, data)


@dataclass(frozen=True)
class FetchJail:
    jail: Jail
    label: str
    _fetched: Path

    def ask(self, argv: Sequence[str], what: str) -> str:
        """Returns what a command printed. `what` is its purpose, such as "resolve flask".

        A registry that can't be reached is a HostError, so that it is never taken for a conflict of entries.
        """
        result = self.jail.run(argv, jailed.LIMITS, answer := _LogWithStdout(), network=True)
        if result.exit_code == 0:
            return answer.stdout.decode(errors="replace")
        log = answer.text.strip() or answer.stdout[-2000:].decode(errors="replace").strip()
        if result.ended != "exited":
            raise HostError(
                f"{self.label}: met the {result.ended.replace('_', ' ')}, trying to {what}:\n{log}"
            )
        raise (HostError if _UNREACHABLE.search(log) else Unresolved)(f"{self.label}: can't {what}:\n{log}")

    def require(self, program: str, fix: str) -> None:
        try:
            self.ask(["/bin/sh", "-c", 'command -v "$0"', program], f"find {program}")
        except Unresolved:
            raise Unresolved(f"{self.label} needs {program}, which the toolchain lacks", fix) from None

    def inject(self, name: str) -> str:
        """Puts one of this package's programs in the jail, and returns its path there."""
        return self.jail.add_file(name, (Path(__file__).parent / "injected" / name).read_bytes())

    def fetched(self) -> dict[str, tree.Entry]:
        """Stores the files that were put in FETCHED, and returns them by name."""
        objects = self.jail.objects
        entries = tree.read(objects, capture.store_folder(objects, self._fetched).hash)
        return {tree.path_text(name): entry for name, entry in entries.items() if entry.is_file}


def sha256_of(objects: Objects, name: str) -> str:
    hasher = hashlib.sha256()
    for chunk in objects.stream(name):
        hasher.update(chunk)
    return hasher.hexdigest()


@contextmanager
def opened(objects: Objects, place: Place, label: str) -> Iterator[FetchJail]:
    """Yields a fetch jail. A machine isn't booted or stored, as its caches name this host's registries."""
    with create_environment(objects, place) as environment, environment.bare_jail() as jail:
        jail.add_file(jailed.CERTIFICATES, jailed.certificates())
        jail.env |= jailed.network_settings()
        yield FetchJail(jail, label, jail.scratch.folder(FETCHED, writable=True))
