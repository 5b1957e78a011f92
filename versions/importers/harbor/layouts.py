"""Reads a Harbor or Terminal-Bench task into one `Layout`, refusing settings that a jail can't meet."""

from dataclasses import dataclass, field
from pathlib import Path

from versions.config import toml_tables
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor.tables import cpus, get, limit, read_yaml, variables

_UNFIT = {
    "gpus": "it needs a GPU",
    "tpu": "it needs a TPU",
    "mcp_servers": "it needs MCP servers",
    "skills_dir": "it installs skills into the agent",
}


@dataclass
class Layout:
    prompt: str
    context: Path
    dockerfile: Path
    test_script: Path
    solution: Path
    limits: Json
    is_harbor: bool  # and not Terminal-Bench's older layout
    image: str = ""  # a prebuilt one
    target: str = ""  # the stage to build
    arguments: dict[str, str] = field(default_factory=dict)
    workdir: str = ""
    user: str = ""  # the agent's
    entrypoint: list[str] | None = None  # None leaves the image's, as for `command`
    command: list[str] | None = None
    healthcheck: str = ""  # succeeds once the agent may start
    mounts: list[tuple[Path, str]] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    test_env: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read(task: Path) -> Layout:
    return _harbor(task) if (task / "task.toml").exists() else _terminal_bench(task)


def _harbor(task: Path) -> Layout:
    config = toml_tables.read_toml(task / "task.toml")
    environment, agent, verifier = (get(config, key, dict) for key in ("environment", "agent", "verifier"))
    if config.get("steps"):
        raise InputError("it has several steps")
    if environment.get("os", "linux") != "linux":
        raise InputError("it does not run on Linux")
    if reason := next((reason for key, reason in _UNFIT.items() if environment.get(key)), None):
        raise InputError(reason)
    if (
        verifier.get("environment")
        or verifier.get("collect")
        or verifier.get("environment_mode") == "separate"
    ):
        raise InputError("its tests run in a container of their own")
    if any(table.get("allowed_hosts") for table in (environment, agent, verifier)):
        raise InputError("it needs a network, as it lists `allowed_hosts`")
    if get(config, "solution", dict).get("env"):
        raise InputError("its solution needs variables of its own")
    limits = limit(agent, "timeout_sec", "time", "s") | limit(verifier, "timeout_sec", "check_time", "s", 600)
    for ours, theirs in (("memory", "memory"), ("disk", "storage")):
        limits |= {ours: environment[theirs]} if isinstance(environment.get(theirs), str) else {}
        limits |= limit(environment, f"{theirs}_mb", ours, "MiB")
    layout = Layout(
        prompt=source.read(task / "instruction.md"),
        context=task / "environment",
        dockerfile=task / "environment/Dockerfile",
        test_script=task / "tests/test.sh",
        solution=task / "solution/solve.sh",
        limits=limits | cpus(environment.get("cpus")),
        is_harbor=True,
        user=str(agent.get("user") or ""),
        command=["sh", "-c", "sleep infinity"],
        healthcheck=get(get(environment, "healthcheck", dict), "command", str),
        image=get(environment, "docker_image", str),
        workdir=get(environment, "workdir", str),
        env=variables(get(environment, "env", dict)),
    )
    layout.test_env = variables(get(verifier, "env", dict))
    if "time" not in limits:
        layout.notes.append("it has no time limit, and gets the default")
    return layout


def _terminal_bench(task: Path) -> Layout:
    config = read_yaml(task / "task.yaml")
    if config.get("parser_name", "pytest") != "pytest":
        raise InputError("its results are read by a parser other than pytest's")
    if config.get("run_tests_in_same_shell"):
        raise InputError("its tests run in the agent's own shell")
    script, typed = task / "solution.sh", task / "solution.yaml"
    older = [entry for entry in get(config, "descriptions", list) if isinstance(entry, dict)]
    described = next((get(entry, "description", str) for entry in older if entry.get("key") == "base"), "")
    return Layout(
        prompt=get(config, "instruction", str) or described,
        context=task,
        dockerfile=task / "Dockerfile",
        test_script=task / "run-tests.sh",
        solution=typed if typed.exists() and not script.exists() else script,
        limits=limit(config, "max_agent_timeout_sec", "time", "s", 360)
        | limit(config, "max_test_timeout_sec", "check_time", "s", 60),
        is_harbor=False,
        env={"TEST_DIR": "/tests"},
    )
