"""Reads a Harbor or Terminal-Bench task into one `Layout`, refusing settings that a jail can't meet."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from versions.config import toml_tables
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor import artifacts, fields
from versions.importers.harbor.artifacts import Artifact
from versions.importers.harbor.tables import cpus, get, limit, read_yaml, size, user, variables

# Comments that mark a benchmark's text for those who filter training data, and the blank lines after them.
_CANARY = re.compile(r"(?i)\A([^\S\n]*(<!--.*canary.*-->|#.*canary.*)[^\S\n]*(\n|\Z))*([^\S\n]*\n)*")
_BUILD_FILES = ("Dockerfile", "docker-compose.yaml")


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
    container_workdir: str = ""  # where the entrypoint starts, if not in the image's WORKDIR
    container_user: str = ""  # in place of the image's USER
    user: str = ""  # the agent's, if not the container's
    test_user: str = ""  # likewise
    upload: Path | None = None  # a folder whose files are put in a prebuilt image's workdir
    entrypoint: list[str] | None = None  # None leaves the image's, as for `command`
    command: list[str] | None = None
    healthcheck: str = ""  # succeeds once the agent may start
    mounts: list[tuple[Path, str]] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    test_env: dict[str, str] = field(default_factory=dict)
    solution_env: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    treatment: Json = field(default_factory=dict)  # the task's `skills` and `mcp`
    grader: "Layout | None" = None  # a separate verifier, which is all that the fields below describe
    has_tests: bool = False  # in an image of its own
    is_offline: bool = False
    artifacts: list[Artifact] = field(default_factory=list)


def read(task: Path) -> Layout:
    return _harbor(task) if (task / "task.toml").exists() else _terminal_bench(task)


def _harbor(task: Path) -> Layout:
    config = toml_tables.read_toml(task / "task.toml")
    notes = fields.review(config)
    if (task / "trajectory.json").exists():
        raise InputError("its agent continues the conversation in trajectory.json")
    environment, agent, verifier = (get(config, key, dict) for key in ("environment", "agent", "verifier"))
    layout = _container(task, "environment", environment, notes)
    layout.prompt = _CANARY.sub("", source.read(task / "instruction.md"))
    times = limit(agent, "timeout_sec", "time", "s") | limit(verifier, "timeout_sec", "check_time", "s", 600)
    layout.limits = times | layout.limits
    layout.user, layout.test_user = user(agent.get("user")), user(verifier.get("user"))
    layout.treatment = _treatment(environment, notes)
    layout.test_env = variables(verifier, notes)
    layout.solution_env = variables(get(config, "solution", dict), notes)
    if layout.image and not _has_build_file(layout.context) and any(layout.context.glob("*")):
        layout.upload = layout.context
    if _is_separate(verifier):
        layout.grader = _separate_verifier(task, config, notes)
    elif config.get("artifacts"):
        notes.append("its `artifacts` are not set apart, as its tests run where the agent did")
    if "time" not in times:
        notes.append("it has no time limit, and gets the default")
    if any(path for folder in ("tests", "solution") for path in (task / folder).rglob(".harborignore")):
        notes.append("its .harborignore is not followed, so the files that it names are there")
    return layout


def _treatment(environment: Json, notes: list[str]) -> Json:
    servers = {}
    for server in get(environment, "mcp_servers", list):
        if not isinstance(server, dict) or server.get("transport") != "stdio":
            raise InputError("it needs an MCP server that is reached by a URL")
        given = get(server, "name", str)
        if (
            name := "-".join(re.findall(r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*", given))[:32].strip("-_")
        ) != given:
            notes.append(f"its MCP server {given!r} is named {name}")
        servers[name] = {"run": [get(server, "command", str), *get(server, "args", list)]}
    skills = get(environment, "skills_dir", str)
    return ({"skills": f"jail:{skills}"} if skills else {}) | ({"mcp": servers} if servers else {})


def _container(task: Path, folder: str, environment: Json, notes: list[str]) -> Layout:
    """Returns the layout that an `[environment]` table gives, when it is built from this folder."""
    if (get(environment, "os", str) or "linux").lower() != "linux":
        raise InputError("it does not run on Linux")
    limits = size(environment, "memory", "memory") | size(environment, "storage", "disk")
    count = cpus(environment.get("cpus"))
    if count and count["cpus"] != float(environment["cpus"]):
        notes.append(f"its `cpus` are rounded up to {count['cpus']}")
    return Layout(
        prompt="",
        context=task / folder,
        dockerfile=task / folder / "Dockerfile",
        test_script=task / "tests/test.sh",
        solution=task / "solution/solve.sh",
        limits=limits | count,
        is_harbor=True,
        command=["sh", "-c", "sleep infinity"],
        healthcheck=get(get(environment, "healthcheck", dict), "command", str),
        image=get(environment, "docker_image", str),
        workdir=re.sub(r"(?<=.)/+$", "", get(environment, "workdir", str)),
        env=variables(environment, notes),
        notes=notes,
    )


def _is_separate(verifier: Json) -> bool:
    mode = verifier.get("environment_mode", "separate" if "environment" in verifier else "shared")
    if mode not in ("shared", "separate"):
        raise InputError('`environment_mode` should be "shared" or "separate"')
    if mode == "shared" and "environment" in verifier:
        raise InputError("a shared verifier can't have `verifier.environment`")
    return bool(mode == "separate")


def _separate_verifier(task: Path, config: Json, notes: list[str]) -> Layout:
    """Its image is its own `docker_image`, or else is built from tests/, or else is the agent's."""
    verifier = config["verifier"]
    environment = get(verifier if "environment" in verifier else config, "environment", dict)
    image = get(get(verifier, "environment", dict), "docker_image", str)
    has_tests = bool(image) or _has_build_file(task / "tests")
    layout = _container(task, "tests" if has_tests else "environment", environment, notes)
    layout.image, layout.has_tests = image, has_tests
    layout.test_user = user(verifier.get("user"))
    layout.artifacts = artifacts.read(config, notes)
    usual = "no-network" if environment.get("allow_internet") is False else "public"
    layout.is_offline = verifier.get("network_mode", environment.get("network_mode", usual)) != "public"
    return layout


def _has_build_file(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _BUILD_FILES)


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
