"""The types of the metrics derived from a transcript. docs/agents.md and docs/experiments.md define them."""

from typing import Literal, TypedDict


class Activity(TypedDict, total=False):
    """Counts of an agent's activity. An imported run has only the first two."""

    turns: int | None
    tool_calls: int | None
    sub_agents: int | None
    longest_tool_call_ms: int | None
    time: dict[str, int] | None  # the wall time, split by cause


class Use(TypedDict):
    """How often a run used a tool, a skill or an MCP server. Every skill and server that it was given is listed."""

    kind: Literal["tool", "skill", "server"]
    name: str
    count: int  # of calls; for a skill, 1 if it was loaded
    given: bool  # by the benchmark, and not by the harness itself


class Process(TypedDict, total=False):
    tokens_before_edit: int | None
    tokens_after_edit: int | None
    before_after_ratio: float | None
    backtrack_rate: float | None
    productivity: float
    rework: float
    conventionality: float

    # Added when a run is read, so that they follow a regrade. An imported run brings its own entropy.
    pass_rate: float
    entropy: float | None
    entropy_parts: dict[str, float] | None
