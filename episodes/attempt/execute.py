"""The steps of an attempt in which the agent is at work."""

import os
import shutil

from episodes import harnesses
from episodes.attempt import host
from episodes.harnesses import Launch, guard
from episodes.store import live_folder
from episodes.workspace.room import Room, limits_of
from sandbox import cgroups, jail
from sandbox.errors import SandboxError
from sandbox.output import Spool
from versions import tree
from versions.objects import Json, Objects


def prepare(room: Room, manifest: Json) -> Launch:
    launch = harnesses.of(manifest["harness"]["kind"]).launch(harnesses.Setting(room.objects, manifest))
    room.lay(manifest["start_tree"], then=launch.workspace)
    room.show_tools(manifest["tools_tree"])
    own = {
        harnesses.FILES: manifest["harness"].get("files_tree"),
        harnesses.RUNTIME: manifest["harness"].get("runtime_tree"),
    }
    for target, name in {**own, **launch.shown}.items():
        room.show(name, target)
    if own[harnesses.RUNTIME]:
        room.put_on_path(f"{harnesses.RUNTIME}/bin")
    if manifest["allow_commands"]:
        room.give("guard", guard.script(manifest["allow_commands"]), executable=True)
    room.furnish_home(launch.home)
    room.env |= {"RUNNER_PROMPT_FILE": room.give("prompt.md", manifest["prompt_blob"]), **launch.env}
    return launch


def execute(room: Room, run: str, manifest: Json, launch: Launch) -> Json:
    live, limits = live_folder(room.objects.store, run), limits_of(manifest["limits"])
    try:
        with Spool(live) as output:
            if provider := manifest["agent"]["provider"]:
                from episodes.attempt import model

                with model.gateway(room.objects, manifest, live / "traffic") as gateway:
                    result = room.run(
                        launch.argv, limits, output, on_ready=gateway.open, stop_fd=gateway.stop_fd
                    )
                execution = model.amend(_measured(result), gateway, provider)
            else:
                execution = _measured(room.run(launch.argv, limits, output))
    except SandboxError as error:
        execution = unmeasured("sandbox_fault") | {"fault": error.message}
    return collect(room.objects, run, manifest["harness"]["kind"], execution | host.describe(manifest))


def snapshot(room: Room, manifest: Json, execution: Json) -> Json:
    execution = with_workspace(room.objects, execution, *room.snapshot())
    if "traffic_blob" in execution:
        from episodes.attempt import process
        from episodes.transcript import read

        events = read.of(room.objects, execution | {"harness_kind": manifest["harness"]["kind"]}).conversation
        execution["process"] = process.measure(
            room.objects, events, execution["workspace_tree"], manifest["workdir"]
        )
    return execution


def with_workspace(
    objects: Objects, execution: Json, workspace: str, skipped: list[tuple[bytes, str]]
) -> Json:
    execution = execution | {"workspace_tree": workspace}
    if skipped:
        first = [{"path": tree.shown(path), "reason": reason} for path, reason in skipped[:1000]]
        execution["skipped_doc"] = objects.put_json({"count": len(skipped), "first": first})
        execution["flags"] = [*execution["flags"], "files_skipped"]
    return execution


def unmeasured(ended: str) -> Json:
    return {"ended": ended, "flags": []} | dict.fromkeys(
        ("exit_code", "wall_ms", "cpu_ms", "peak_memory_bytes")
    )


def _measured(result: jail.Result) -> Json:
    flags = [f"{limit}_unenforced" for limit in cgroups.unenforced()]
    flags += ["out_of_memory"] * bool(result.usage.oom_kills) + ["process_limit"] * bool(
        result.usage.refused_forks
    )
    return {
        "ended": result.ended,
        "flags": flags,
        "exit_code": result.exit_code,
        "wall_ms": result.wall_ms,
        "cpu_ms": result.usage.cpu_ms,
        "peak_memory_bytes": result.usage.peak_memory_bytes,
    }


def collect(objects: Objects, run: str, harness_kind: str, execution: Json) -> Json:
    """Turns what an attempt has written so far into objects, whether it finished or was cut off."""
    live = live_folder(objects.store, run)
    written = os.listdir(live) if os.path.isdir(live) else []
    names = ["stdout", "stderr", "times", *["traffic"] * ("traffic" in written)]
    execution = execution | {
        f"{name}_blob": objects.adopt(live / name) if name in written else objects.put(b"") for name in names
    }
    execution["answer_blob"] = execution["stdout_blob"]
    return execution | _conversation(objects, harness_kind, execution) if "traffic" in names else execution


def forget(objects: Objects, run: str) -> None:
    """Only once `executed` is on disk: until then, a cut-off attempt is published from its live folder."""
    shutil.rmtree(live_folder(objects.store, run), ignore_errors=True)


def _conversation(objects: Objects, harness_kind: str, execution: Json) -> Json:
    from episodes.transcript import activity, read
    from sandbox.gateway import meter, traffic

    exchanges = traffic.lines(objects.get(execution["traffic_blob"]))
    transcript = read.of(objects, execution | {"harness_kind": harness_kind})
    return {
        "usage": meter.usage(exchanges),
        "flags": execution["flags"] + meter.flags(exchanges),
        "activity": activity.summary(transcript.conversation, execution["wall_ms"]),
        "answer_blob": execution["stdout_blob"]
        if transcript.answer is None
        else objects.put(transcript.answer.encode()),
    }
