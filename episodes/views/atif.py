"""Converts a run's transcript to Harbor's Agent Trajectory Interchange Format (ATIF)."""

from datetime import datetime, timedelta

from episodes.records.run import Run
from episodes.transcript import read
from episodes.transcript.events import MAIN, SIDE, Event
from episodes.views import published
from versions.files.objects import Json, Objects
from versions.model.manifest import shared_manifest


def trajectory(objects: Objects, run: Run) -> Json:
    manifest = shared_manifest(objects, run["version"])
    doc, events = published.summary(objects, run), read.read_transcript(objects, run).conversation
    if not any(event.kind == "user" and event.thread == MAIN for event in events):  # no model took part
        prompt = manifest["tasks"][run["task"]].get("prompt_blob")
        events = [Event("user", 0, 0, objects.text(prompt, 1 << 24) if prompt else ""), *events]
        events.append(Event("model", run.get("wall_ms") or 0, 0, doc["answer"] or ""))
    release = manifest["harnesses"].get(run.get("harness") or "", {}).get("release")
    agent = {
        "name": run.get("harness_kind") or run["agent"],
        "version": release or "local",
        "model_name": run.get("model"),
    }
    usage = doc["usage"]
    totals = {
        "total_prompt_tokens": usage["input_tokens"],
        "total_completion_tokens": usage["output_tokens"],
        "total_cached_tokens": usage["cached_tokens"],
        "total_cost_usd": usage["cost_usd"],
    }
    subs = [_thread(run, agent, events, event.name) for event in events if event.kind == "agent"]
    return _thread(run, agent, events, MAIN) | {
        "final_metrics": totals,
        "subagent_trajectories": [sub for sub in subs if sub["steps"]] or None,
        "extra": {
            key: run.get(key) for key in ("episode", "version", "task", "condition", "outcome", "ended")
        },
    }


def _thread(run: Run, agent: Json, events: list[Event], thread: str) -> Json:
    started = datetime.fromisoformat(run["at"])
    delegated = {event.call: event.name for event in events if event.kind == "agent"}
    steps: list[Json] = []
    reply: Json = {}
    for event in events:
        if event.thread != thread and (event.thread, thread) != (SIDE, MAIN):
            continue
        if event.kind == "tool" and event.thread == thread:
            given = event.arguments if isinstance(event.arguments, dict) else {"input": event.arguments}
            reply.setdefault("tool_calls", []).append(
                {"tool_call_id": event.call, "function_name": event.name, "arguments": given}
            )
            result: Json = {
                "source_call_id": event.call,
                "content": event.text,
                "extra": {"status": event.status},
            }
            if event.call in delegated:
                result["subagent_trajectory_ref"] = [
                    {"trajectory_id": f"{run['run']}-{delegated[event.call]}"}
                ]
            reply.setdefault("observation", {"results": []})["results"].append(result)
        elif event.kind not in ("tool", "agent"):
            at = (started + timedelta(milliseconds=event.start_ms)).isoformat(timespec="milliseconds")
            steps.append({"step_id": len(steps) + 1, "timestamp": at} | _step(event))
            if steps[-1]["source"] == "agent":
                reply = steps[-1]
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": run["run"],
        "trajectory_id": f"{run['run']}-{thread}",
        "agent": agent,
        "steps": steps,
    }


def _step(event: Event) -> Json:
    if event.kind == "compaction":  # ATIF allows metrics only on an agent's steps
        return {
            "source": "system",
            "message": "The context was compacted.",
            "observation": {"results": [{"content": event.text}]},
            "extra": {
                "context_management": {"type": "compaction", "boundary": "replace"},
                "metrics": _metrics(event),
            },
        }
    if event.kind == "model" and event.thread != SIDE:
        step = {"source": "agent", "message": event.text}
        step_extra = {"extra": {"commentary": event.commentary}} if event.commentary else {}
        return {
            **step,
            "reasoning_content": event.reasoning or None,
            "metrics": _metrics(event),
            **step_extra,
        }
    return {
        "source": "user" if event.kind == "user" and event.thread != SIDE else "system",
        "message": event.text,
    }


def _metrics(event: Event) -> Json | None:
    if not (tokens := event.tokens):
        return None
    return {
        "prompt_tokens": tokens["input"],
        "completion_tokens": tokens["output"],
        "cached_tokens": tokens["cached"],
        "cost_usd": event.cost_usd,
    }
