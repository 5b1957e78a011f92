"""The registry of check kinds. Each is a module here that has its task.toml `Keys` and a `grade` function."""

from collections.abc import Callable
from typing import Any, Protocol

from episodes.checks.case import Case
from episodes.checks.kinds import answer, browser, command, tests, transcript
from episodes.records.check_result import CheckResult
from versions.config.check_spec import CheckKeys
from versions.files.objects import Objects
from versions.model.manifest import FrozenTask


class Kind(Protocol):
    @property
    def Keys(self) -> type[CheckKeys]: ...

    def grade(self, check: Any, case: Case) -> list[CheckResult]:
        """Returns one result, or one for each thing that the check reports apart.

        `check` holds the kind's own keys as they were frozen, and each module has a TypedDict for it.
        """


KINDS: dict[str, Kind] = {
    "command": command,
    "tests": tests,
    "answer": answer,
    "browser": browser,
    "transcript": transcript,
}

# Optional tests that the host can run a kind of check, made before an episode starts.
PREFLIGHTS: dict[str, Callable[[Objects, FrozenTask], None]] = {"browser": browser.preflight}
