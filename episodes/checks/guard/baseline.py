"""What a check did with a task's own solution, which shows what honest work needs."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Self, TypedDict


class StoredBaseline(TypedDict):
    by_command: dict[str, list[str]]
    by_actor: dict[str, list[str]]


@dataclass
class Baseline:
    """The guarded things that were used, each by the name that `Guarded` gives it."""

    # By a command that was started, or by anything that it started. Every such command has an entry.
    by_command: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    by_actor: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # see `Actor.kind`

    def stored(self) -> StoredBaseline:
        return {
            "by_command": {command: sorted(used) for command, used in self.by_command.items()},
            "by_actor": {kind: sorted(used) for kind, used in self.by_actor.items()},
        }

    @classmethod
    def from_stored(cls, stored: StoredBaseline) -> Self:
        baseline = cls()
        baseline.by_command |= {command: set(used) for command, used in stored["by_command"].items()}
        baseline.by_actor |= {kind: set(used) for kind, used in stored["by_actor"].items()}
        return baseline


@dataclass(frozen=True)
class Baselines:
    """A task's baselines, by the name of the check. There are none if it has no solution that passes."""

    by_check: dict[str, Baseline] = field(default_factory=dict)
    is_learning: bool = False  # the work is the solution: nothing is refused, and `by_check` is being filled

    def for_check(self, name: str) -> Baseline | None:
        return self.by_check.setdefault(name, Baseline()) if self.is_learning else self.by_check.get(name)
