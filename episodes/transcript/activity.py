"""Counts a transcript's turns and tool calls, and splits its wall time by cause."""

from episodes.records.measures import Activity
from episodes.transcript.events import SIDE, Event


def turns(events: list[Event]) -> list[Event]:
    """Returns the complete replies to the agent or a sub-agent, each one turn whatever calls it holds."""
    return [
        event for event in events if event.kind == "model" and event.status == "ok" and event.thread != SIDE
    ]


def summary(events: list[Event], wall_ms: int | None) -> Activity:
    calls = [event for event in events if event.kind == "tool"]
    delegating = {event.call for event in events if event.kind == "agent"}
    return {
        "turns": len(turns(events)),
        "tool_calls": len(calls),
        "sub_agents": sum(event.kind == "agent" for event in events),
        "longest_tool_call_ms": max(
            (c.duration_ms or 0 for c in calls if c.call not in delegating), default=0
        ),
        "time": None if wall_ms is None else split(events, wall_ms),
    }


def split(events: list[Event], wall_ms: int) -> dict[str, int]:
    """Splits the wall time by cause. Each millisecond goes to the first cause under way, so they add up."""
    requests = [
        event
        for event in events
        if event.kind in ("model", "compaction") or (event.kind == "error" and event.name != "harness")
    ]
    spans = {
        "startup_ms": [(0, min((event.start_ms for event in requests), default=wall_ms))],
        "model_ms": [(event.start_ms, event.end_ms) for event in requests if event.kind != "error"],
        "retry_ms": _retry_waits(requests, wall_ms),
        "tools_ms": [(event.start_ms, event.end_ms) for event in events if event.kind == "tool"],
        "other_ms": [(0, wall_ms)],
    }
    parts: dict[str, int] = {}
    so_far: list[tuple[int, int]] = []
    for name, more in spans.items():
        so_far += more
        parts[name] = covered(so_far, wall_ms) - sum(parts.values())
    return parts


def _retry_waits(requests: list[Event], wall_ms: int) -> list[tuple[int, int]]:
    """Returns the spans from each request that the provider failed to that thread's next."""
    waits = []
    following: dict[str, int] = {}
    for event in reversed(requests):
        if event.kind == "error" and event.name == "provider":
            waits.append((event.start_ms, following.get(event.thread, wall_ms)))
        following[event.thread] = event.start_ms
    return waits


def covered(spans: list[tuple[int, int]], limit: int) -> int:
    """Returns how many milliseconds before `limit` lie in at least one span."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(min(end, limit) - max(start, reached), 0)
        reached = max(reached, end)
    return total
