"""The columns of the four flat tables. docs/tables.md explains each. A value that wasn't measured is None."""

from typing import TypedDict


class Place(TypedDict):
    """Every table has these, so that most questions need no join."""

    episode: str
    task: str
    agent: str
    condition: str
    arm: str
    attempt: int


class RunRow(Place):
    id: str
    version: str
    benchmark: str
    tags: str
    started_at: str
    purpose: str
    retry_of: str | None
    fork_of: str | None
    forked_at: int | None
    harness: str | None
    harness_kind: str | None
    harness_commit: str | None
    harness_dirty: bool | None
    local_build: bool | None
    model: str | None
    effort: str | None
    served_models: str | None
    input_hash: str | None
    task_hash: str
    workspace_hash: str | None
    outcome: str
    passed: bool
    score: float | None
    scores: str
    scored: bool
    why: str
    ended: str | None
    exit_code: int | None
    fault: str | None
    flags: str
    voided: bool
    revision: int
    original_outcome: str
    original_score: float | None
    graded_by: str | None
    rating: float | None
    answer: str | None
    answer_truncated: bool
    wall_ms: int | None
    cpu_ms: int | None
    peak_memory_bytes: int | None
    requests: int | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    turns: int | None
    tool_calls: int | None
    sub_agents: int | None
    longest_tool_call_ms: int | None
    tools_used: str | None
    skills_used: str | None
    time: str | None
    process: str | None
    host: str | None
    release: str | None


class CheckRow(Place):
    run: str
    name: str
    kind: str
    blocker: bool
    passed: bool
    timed_out: bool
    detail: str
    exit_code: int | None
    wall_ms: int | None
    reward: float | None
    tests_passed: int | None
    tests_failed: int | None
    tests_skipped: int | None


class TestRow(Place):
    run: str
    check: str
    name: str
    status: str
    error: str | None
    message: str


class EventRow(Place):
    run: str
    number: int
    kind: str
    thread: str
    name: str
    status: str
    start_ms: int
    duration_ms: int | None
    text: str
    reasoning: str
    commentary: str
    command: str | None
    arguments: str | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
