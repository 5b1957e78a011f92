"""An episode's plan: who attempts what, in which order. It is saved before the first launch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict

from versions.files.objects import Objects
from versions.model import redaction_marks
from versions.model.roster import BUILT_IN_AGENTS, Roster

if TYPE_CHECKING:
    from sandbox.gateway.forked import Prefix


class SlotKeys(TypedDict):
    task: str
    agent: str
    condition: str
    attempt: int  # counts from 1


class Slot(NamedTuple):
    """One planned attempt. It is filled by one scored run, however many unscored ones come before."""

    task: str
    agent: str
    condition: str
    attempt: int

    @classmethod
    def from_run(cls, run: SlotKeys) -> "Slot":
        return cls(run["task"], run["agent"], run["condition"], run["attempt"])

    def as_keys(self) -> SlotKeys:
        return {"task": self.task, "agent": self.agent, "condition": self.condition, "attempt": self.attempt}


class Plan(Roster):
    """The roster, narrowed to the agents that take part, with the tasks and their order."""

    version: str
    tasks: list[str]
    seed: int | None  # None for imported results
    order: list[tuple[str, str, str, int]]  # the fields of each Slot
    reused: NotRequired[list[str]]  # runs of earlier episodes that count in this one; `order` has the rest
    passed_over: NotRequired[list[str]]  # runs that would be among them, had they not been voided
    # Only for forks: their parent's traffic, and the part of it to serve.
    replay_blob: NotRequired[str]
    prefix: NotRequired["Prefix"]


def read_plan(objects: Objects, name: str) -> Plan:
    plan: Plan = objects.get_json(name)
    redaction_marks.mark_unmarked(objects, name, plan["agents"])
    return plan


def plain_order(slots: list[Slot]) -> list[tuple[str, str, str, int]]:
    """Returns slots as plain tuples, which JSON can hold."""
    return [(slot.task, slot.agent, slot.condition, slot.attempt) for slot in slots]


def compared(
    agents: Sequence[str], conditions: Sequence[str]
) -> list[tuple[tuple[str, str], tuple[str, str]]]:
    """Returns each baseline and arm that a report compares: those that differ in one thing only."""
    by_condition = [((a, conditions[0]), (a, c)) for a in agents for c in conditions[1:]]
    return by_condition + [((agents[0], c), (a, c)) for c in conditions for a in agents[1:]]


def paid_attempts(plan: Plan, task: str) -> int:
    """Counts the planned attempts at a task, less those of `reference` and `noop`, which run even if it is excluded."""
    return sum(slot[0] == task and slot[1] not in BUILT_IN_AGENTS for slot in plan["order"])
