"""The agent's part of an attempt: prepares the jail, runs the harness, and stores its output and files."""

import importlib
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace

from episodes import harnesses
from episodes.attempt import host, logs
from episodes.harnesses import guard, places, servers
from episodes.harnesses.interface import Launch, LaunchContext
from episodes.records.assignment import Assignment
from episodes.records.machine import LEFT_RUNNING, MACHINE
from episodes.records.run import Execution, SkippedFile, SkippedFiles
from episodes.workspace.environment import Environment
from episodes.workspace.jail import RUNNER, Jail, Snapshot, limits_of
from episodes.workspace.live import live_folder
from sandbox import cgroups
from sandbox.errors import SandboxError
from sandbox.jail import JailResult
from sandbox.output import Spool
from versions.files import tree
from versions.files.objects import Objects
from versions.model import options
from versions.model.options import FrozenServer
from versions.model.roster import Agent

_TASK_PYTHONPATH = "RUNNER_TASK_PYTHONPATH"


def preload(agents: Iterable[Agent]) -> None:
    """Preloads the modules and prices that these agents need, so that workers forked later share them."""
    for agent in agents:
        if provider := agent["provider"]:
            for module in (
                "attempt.work_metrics",
                "transcript.activity",
                "transcript.traffic_reader",
                "transcript.read",
                "transcript.tool_use",
            ):
                importlib.import_module(f"episodes.{module}")
            from episodes.attempt import model_access

            for pricing in model_access.prices(agent, provider).values():
                pricing.load()


def run_agent(environment: Environment, run: str, assignment: Assignment) -> Execution:
    """Sets up the agent's jail, runs the agent, and stores what it left."""
    with environment.jail() as jail:
        launch = prepare(jail, assignment)
        return snapshot(jail, assignment, execute(jail, run, assignment, launch))


def prepare(jail: Jail, assignment: Assignment) -> Launch:
    launch = harnesses.launch(setting := LaunchContext(jail.objects, assignment))
    jail.load_workspace(assignment["start_tree"], then=launch.workspace)
    jail.mount_tools(assignment["tools_tree"])
    harness, inherited = assignment["harness"], servers.task_variables(assignment)
    packages = places.mounts(harness, places.RUNTIME)
    for target, name in {places.FILES: harness.get("files_tree"), **packages, **launch.shown}.items():
        jail.mount_program(name, target)
    for target in packages:
        jail.put_on_path(f"{target}/bin")
    if "PYTHONPATH" in inherited:  # see packages/injected/sitecustomize.py in episodes.build
        inherited[_TASK_PYTHONPATH] = inherited["PYTHONPATH"]
        jail.env |= {_TASK_PYTHONPATH: inherited["PYTHONPATH"]} if "pip" in harness else {}
    for server in options.servers(setting.options):
        _add_server(jail, server, setting.env | inherited)
    if assignment["allow_commands"]:
        jail.add_file("guard", guard.script(assignment["allow_commands"]), executable=True)
    if launch.home_tree:
        jail.overlay_home(launch.home_tree, launch.home)
    else:
        jail.add_home_files(launch.home)
    jail.env |= {
        variable: jail.add_file(name, text.encode()) for variable, (name, text) in launch.given.items()
    }
    jail.env["RUNNER_PROMPT_FILE"] = jail.add_file("prompt.md", assignment["prompt_blob"])
    jail.add_variables(launch.env)
    return launch


def _add_server(jail: Jail, server: FrozenServer, inherited: dict[str, str]) -> None:
    name = server["name"]
    jail.mount_program(server.get("server_tree"), places.server_files(name))
    for target, packages in places.mounts(server, places.runtime_of(name)).items():
        jail.mount_program(packages, target)
    script = servers.start_script(jail.objects, server, inherited)
    jail.add_file(places.server_program(name).removeprefix(f"{RUNNER}/"), script, executable=True)


def execute(
    jail: Jail,
    run: str,
    assignment: Assignment,
    launch: Launch,
    on_request: Callable[[set[int]], None] = lambda served: None,
) -> Execution:
    live, limits = live_folder(jail.objects.store, run), limits_of(assignment["limits"])
    if (prefix := assignment.get("prefix")) and prefix[
        "goes_on"
    ]:  # a fork gains no time by its instant replies
        limits = replace(limits, time_ms=max(limits.time_ms - prefix["model_ms"], 1))
    try:
        with Spool(live) as output:
            if provider := assignment["agent"]["provider"]:
                from episodes.attempt import model_access

                with model_access.gateway(
                    jail.objects, assignment, provider, live / "traffic", on_request
                ) as gateway:
                    result = jail.run(
                        launch.argv, limits, output, on_ready=gateway.open, stop_fd=gateway.stop_fd
                    )
                    execution = model_access.amend(_measured(result, assignment), gateway, provider)
            else:
                execution = _measured(jail.run(launch.argv, limits, output), assignment)
    except SandboxError as error:
        execution = unmeasured("sandbox_fault") | {"fault": error.message}
    execution |= host.describe(assignment)
    return collect(jail.objects, run, assignment["harness"]["kind"], execution, assignment["agent"]["model"])


def snapshot(jail: Jail, assignment: Assignment, execution: Execution) -> Execution:
    execution = with_workspace(jail.objects, execution, jail.snapshot())
    if kept := logs.store(jail, assignment):
        execution["logs_tree"] = kept
    if "traffic_blob" in execution:
        from episodes.attempt import work_metrics
        from episodes.transcript import read, tool_use

        kind, model = assignment["harness"]["kind"], assignment["agent"]["model"]
        transcript = read.of_execution(jail.objects, execution, kind, model)
        used = tool_use.measure(LaunchContext(jail.objects, assignment), transcript)
        execution["used_doc"] = jail.objects.put_json(used)
        events = transcript.conversation
        execution["process"] = work_metrics.measure(
            jail.objects, events, execution["workspace_tree"], assignment["workdir"]
        )
    return execution


def with_workspace(objects: Objects, execution: Execution, left: Snapshot) -> Execution:
    execution = execution | {"workspace_tree": left.workspace_tree}
    if left.stamps_blob:
        execution["stamps_blob"] = left.stamps_blob
    if left.booted_tree:
        execution["booted_tree"] = left.booted_tree
    if left.machine:
        execution["machine_doc"] = objects.put_json(left.machine)
        running = [LEFT_RUNNING] if left.machine["processes"] else []
        execution["flags"] = [*execution["flags"], MACHINE, *running]
    if left.skipped:
        first = [SkippedFile(path=tree.path_text(path), reason=reason) for path, reason in left.skipped]
        execution["skipped_doc"] = objects.put_json(SkippedFiles(count=left.skipped_count, first=first))
        execution["flags"] = [*execution["flags"], "files_skipped"]
    return execution


def unmeasured(ended: str | None) -> Execution:
    return {
        "ended": ended,
        "flags": [],
        "exit_code": None,
        "wall_ms": None,
        "cpu_ms": None,
        "peak_memory_bytes": None,
    }


def _measured(result: JailResult, assignment: Assignment) -> Execution:
    is_held = cgroups.can_limit_cpus(assignment["limits"].get("cpus"))
    flags = [*([] if is_held else ["cpus_unenforced"]), *result.shortages]
    if result.usage.oom_kills:
        flags.append("out_of_memory")
    if result.usage.refused_forks:
        flags.append("process_limit")
    return {
        "ended": result.ended,
        "flags": flags,
        "exit_code": result.exit_code,
        "wall_ms": result.wall_ms,
        "cpu_ms": result.usage.cpu_ms,
        "peak_memory_bytes": result.usage.peak_memory_bytes,
    }


def collect(
    objects: Objects, run: str, harness_kind: str, execution: Execution, model: str | None = None
) -> Execution:
    """Turns what an attempt has written so far into objects, whether it finished or was cut off."""
    live = live_folder(objects.store, run)
    written = os.listdir(live) if os.path.isdir(live) else []

    def store_file(name: str) -> str:
        return objects.adopt(live / name) if name in written else objects.put(b"")

    execution = execution | {
        "stdout_blob": store_file("stdout"),
        "stderr_blob": store_file("stderr"),
        "times_blob": store_file("times"),
    }
    if "traffic" not in written:
        return execution | {"answer_blob": execution["stdout_blob"]}
    execution |= {"traffic_blob": store_file("traffic"), "answer_blob": execution["stdout_blob"]}
    return execution | _conversation(objects, harness_kind, execution, model)


def forget(objects: Objects, run: str) -> None:
    """Removes an attempt's live folder.
    Call it only once `executed` is on disk, since an interrupted attempt is recovered from there."""
    shutil.rmtree(live_folder(objects.store, run), ignore_errors=True)


def _conversation(objects: Objects, harness_kind: str, execution: Execution, model: str | None) -> Execution:
    from episodes.transcript import activity, read
    from sandbox.gateway import meter, traffic

    exchanges = traffic.lines(objects.get(execution["traffic_blob"]))
    transcript = read.of_execution(objects, execution, harness_kind, model)
    return {
        "usage": meter.usage(exchanges),
        "flags": execution["flags"] + meter.flags(exchanges),
        "activity": activity.summary(transcript.conversation, execution["wall_ms"]),
        "answer_blob": execution["stdout_blob"]
        if transcript.answer is None
        else objects.put(transcript.answer.encode()),
    }
