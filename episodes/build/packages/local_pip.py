"""Builds a local Python project into a wheel, and installs that without its dependencies."""

import re
import tomllib
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from episodes.build import registries, runtimes
from episodes.build.builder import Builder
from episodes.build.packages import jailed_build, runtime
from episodes.build.packages.jailed_build import OUT, TOOLS, BuiltPackage
from episodes.harnesses import places
from versions import text
from versions.errors import InputError
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.model.recipes import LocalPackage

_SCRIPT = Path(__file__).parent / "injected/build_wheel.py"
# The build has no .git, so the tools that read a version from there are told it.
_VERSION_VARIABLES = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"),
    *("UV_DYNAMIC_VERSIONING_BYPASS", "POETRY_DYNAMIC_VERSIONING_BYPASS"),
)


def build(builder: Builder, label: str, package: LocalPackage, at: str) -> BuiltPackage:
    def make() -> BuiltPackage:
        named = f"{label}: the package {package['path']}"
        made = package["source_tree"] if package["archive"] else _wheel(builder, named, package)
        return _installed(builder, named, made, package["extras"], at)

    return builder.once({"local_pip": package, "at": at, "python": runtimes.PYTHON}, make)


def dependencies(built: list[BuiltPackage]) -> list[str]:
    """Returns what some local packages need, apart from each other."""
    local = {canonicalize_name(package["name"]) for package in built}
    needed = {line for package in built for line in package["requires"]}
    return sorted(line for line in needed if canonicalize_name(Requirement(line).name) not in local)


def _wheel(builder: Builder, label: str, package: LocalPackage) -> str:
    objects = builder.store.objects
    requires, backend = _build_system(objects, label, package["source_tree"])
    version = re.search(r"\d+(\.\d+)+((a|b|rc)\d+)?|\d+$", package["tag"] or "")
    job = jailed_build.Job(
        f"{label}: its build",
        package["source_tree"],
        _tools(builder, label, requires),
        [runtime.python_of(TOOLS), "-c", _SCRIPT.read_text(), OUT, *backend],
        dict.fromkeys(_VERSION_VARIABLES, version[0] if version else "0.0.0"),
    )
    builder.say(f"Building {package['path']}")
    made = jailed_build.run(builder, job)
    if more := tree.find(objects, made, b"requirements.txt"):
        tools = _tools(builder, label, [*requires, *objects.text(more.hash, 100_000).splitlines()])
        made = jailed_build.run(
            builder, replace(job, tools_tree=tools, env=job.env | {"RUNNER_HAS_REQUIREMENTS": "1"})
        )
    return made


def _build_system(objects: Objects, label: str, source: str) -> tuple[list[str], list[str]]:
    """Returns the packages that build a project, and the name and paths of its backend."""
    entry = tree.find(objects, source, b"pyproject.toml")
    try:
        settings = (
            tomllib.loads(text.decode(objects.get(entry.hash), Path("pyproject.toml"))) if entry else {}
        )
        system = settings.get("build-system", {})
        backend = [
            system.get("build-backend", "setuptools.build_meta:__legacy__"),
            *system.get("backend-path", ()),
        ]
        return list(map(str, system.get("requires", ["setuptools"]))), list(map(str, backend))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{label}: its pyproject.toml can't be read: {error}") from None


def _tools(builder: Builder, label: str, requires: list[str]) -> str:
    checked = sorted({str(_requirement(label, line)) for line in requires})
    return runtime.build(builder, runtime.Wanted([], None, checked, at=TOOLS))["runtime_tree"]


def _requirement(label: str, line: str) -> Requirement:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        raise InputError(f"{label} needs {line[:100]!r}, which is not a requirement") from None
    return requirement


def _installed(builder: Builder, label: str, made: str, extras: list[str], at: str) -> BuiltPackage:
    objects, local = builder.store.objects, places.local_of(at)
    wheels = [(name, entry) for name, entry in tree.read(objects, made).items() if name.endswith(b".whl")]
    if len(wheels) != 1 or not wheels[0][1].is_file:
        raise InputError(f"{label}: its build made no wheel")
    with builder.folder() as scratch, builder.folder() as folder:
        (wheel := scratch / tree.path_text(wheels[0][0])).write_bytes(objects.get(wheels[0][1].hash))
        registries.pip_install(
            ["--no-deps", "--no-cache", str(wheel)], site := folder / "pip", runtimes.PYTHON
        )
        info = next(site.glob("*.dist-info"))
        for name in ("direct_url.json", "uv_cache.json", "RECORD"):  # they have this host's paths and times
            (info / name).unlink(missing_ok=True)
        runtimes.compile_python(folder, local)
        programs = {
            script.name: runtime.launch_command(
                script, f"{local}/pip/bin/{script.name}", b"python", runtime.python_of(at)
            )
            for script in site.glob("bin/*")
            if script.is_file()
        }
        runtime.write_launchers(programs, folder / "bin", at)
        installed = metadata.Distribution.at(info)
        return {
            "name": installed.name,
            "version": installed.version,
            "requires": _requires(label, installed, extras),
            "local_tree": capture.store_folder(objects, folder).hash,
        }


def _requires(label: str, installed: metadata.Distribution, extras: list[str]) -> list[str]:
    """Returns what a package needs on this Python, with these extras and those that they ask for in turn."""
    provided = set(map(canonicalize_name, installed.metadata.get_all("Provides-Extra") or ()))
    if unknown := [extra for extra in extras if canonicalize_name(extra) not in provided]:
        raise InputError(f"{label} has no extra `{unknown[0]}`")
    needed, waiting, seen = set(), ["", *extras], set()
    while waiting:
        seen.add(extra := waiting.pop())
        for requirement in (_requirement(label, line) for line in installed.requires or ()):
            if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
                continue
            if canonicalize_name(requirement.name) == canonicalize_name(installed.name):
                waiting += requirement.extras - seen
            requirement.marker = None
            needed.add(str(requirement))
    return sorted(needed)
