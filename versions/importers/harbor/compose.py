"""Reads an imported task's docker-compose.yaml, which must have one service, into the task's `Layout`."""

import re
import shlex
from pathlib import Path

from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import source
from versions.importers.harbor.layouts import Layout
from versions.importers.harbor.tables import cpus, from_host, get, read_yaml, user

_FOLLOWED = {"build", "image", "command", "entrypoint", "environment", "volumes", "working_dir", "user"}
_FOLLOWED |= {"deploy", "mem_limit", "cpus"}
_NO_EFFECT = {"container_name", "expose", "ports", "platform", "tty", "stdin_open", "restart", "init"}
_NO_EFFECT |= {"healthcheck", "labels"}
_REFERENCE = re.compile(r"\$\$|\$\{\w+:?-(?P<default>[^$}]+)\}|\$\{?(?P<host>[A-Za-z_]\w*)")


def apply(task: Path, layout: Layout) -> None:
    for path in sorted(layout.context.glob("docker-compose.y*ml")):
        services = get(read_yaml(path), "services", dict)
        if len(services) > 1 or (layout.is_harbor and services.keys() - {"main"}):
            raise InputError("it needs several containers")
        service = get(services, next(iter(services), ""), dict)
        if odd := sorted(map(str, service.keys() - _FOLLOWED - _NO_EFFECT)):
            raise InputError(f"{path} sets `{odd[0]}`")
        layout.env |= _variables(service, "environment")
        layout.container_workdir = get(service, "working_dir", str)
        layout.workdir = layout.workdir or layout.container_workdir
        layout.container_user = user(service.get("user"))
        layout.limits |= _limits(service)
        layout.mounts += [_mount(path, one) for one in get(service, "volumes", list) if not _is_for_logs(one)]
        if service.get("entrypoint") is not None:
            layout.entrypoint, layout.command = _argv(service, "entrypoint"), layout.command or []
        if service.get("command") is not None:
            layout.command = _argv(service, "command")
        _build(task, path, service, layout)


def _build(task: Path, path: Path, service: Json, layout: Layout) -> None:
    is_folder = isinstance(service.get("build"), str)
    build = {"context": service["build"]} if is_folder else get(service, "build", dict)
    if odd := sorted(map(str, build.keys() - {"context", "dockerfile", "args", "target"})):
        raise InputError(f"{path} sets `build.{odd[0]}`")
    if "$" not in (context := get(build, "context", str)):
        layout.context = source.within(layout.context, context)
    name = get(build, "dockerfile", str) or "Dockerfile"
    layout.dockerfile = source.within(task, str(layout.context / name))
    layout.arguments, layout.target = _variables(build, "args"), get(build, "target", str)
    if not build and "$" not in (image := get(service, "image", str)):
        layout.image = layout.image or image


def _variables(table: Json, key: str) -> dict[str, str]:
    listed = table.get(key)
    if isinstance(listed, list):
        parts = (str(entry).partition("=") for entry in listed)
        pairs = {name: value if equals else None for name, equals, value in parts}
    else:
        pairs = get(table, key, dict)
    found = {}
    for name, value in pairs.items():
        if name == "TEST_DIR" or (value is None and key == "args"):  # which leaves the ARG's default
            continue
        if value is None:
            raise from_host(name)
        if isinstance(value, list | dict):
            raise InputError(f"the variable {name} should be a text")
        found[str(name)] = _interpolated(str(value).lower() if isinstance(value, bool) else str(value))
    return found


def _interpolated(text: str) -> str:
    """Returns what Compose makes of a text on a host that sets none of its variables."""

    def replaced(match: re.Match[str]) -> str:
        if match["host"]:
            raise from_host(match["host"])
        return "$" if match["default"] is None else match["default"]

    return _REFERENCE.sub(replaced, text)


def _argv(service: Json, key: str) -> list[str]:
    if not isinstance(service[key], str):
        return [_interpolated(str(word)) for word in get(service, key, list)]
    try:
        return shlex.split(_interpolated(service[key]))
    except ValueError:
        raise InputError(f"`{key}` has a quote that is not closed") from None


def _limits(service: Json) -> Json:
    resources = get(get(service, "deploy", dict), "resources", dict)
    if get(resources, "reservations", dict).get("devices"):
        raise InputError("it needs a GPU")
    limits = get(resources, "limits", dict)
    found: Json = {**cpus(limits.get("cpus", service.get("cpus")))}
    if memory := limits.get("memory", service.get("mem_limit")):
        if not (size := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmg]?)i?b?", str(memory).lower())):
            raise InputError(f"its memory limit {str(memory)[:40]!r} is no size")
        found["memory"] = f"{int(float(size[1]) * 1024 ** ' kmg'.index(size[2] or ' ')) >> 20}MiB"
    return found


def _is_for_logs(volume: object) -> bool:
    return "${T_BENCH_" in str(volume)


def _mount(path: Path, volume: object) -> tuple[Path, str]:
    """Returns a file or folder of the task, and where it is mounted."""
    if not (bound := re.fullmatch(r"(\./[^:$]*):(/[^:$]+)(:rw)?", str(volume))):
        raise InputError(f"{path} mounts a volume that is read-only or no part of the task")
    return source.within(path.parent, bound[1]), bound[2]
