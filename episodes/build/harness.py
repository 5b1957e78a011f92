"""Installs an agent harness from npm, PyPI or a local build, and stores it with its Node.js or Python."""

import os
import re
from pathlib import Path

from episodes import harnesses
from episodes.build import registries, runtimes
from episodes.build.builder import Builder
from episodes.harnesses.interface import Package
from episodes.harnesses.places import FILES, RUNTIME
from versions.errors import InputError
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenHarness

_SHELLS = ("sh", "bash", "dash")
_PROMPT_FILE = re.compile(rb"RUNNER_PROMPT_FILE|/run/runner/prompt\.md")


def build(builder: Builder, label: str, recipe: FrozenHarness, restricted: str | None) -> FrozenHarness:
    harness = harnesses.PUBLISHED.get(recipe["kind"])
    if restricted and not (harness.PACKAGE.can_be_guarded if harness else recipe["guarded"]):
        fix = (
            "use another harness"
            if harness
            else 'if it runs every command as "$RUNNER_SHELL" -c COMMAND, say so with guarded = true'
        )
        raise InputError(f"{label} can't enforce the `allow_commands` of the task {restricted}", fix)
    if not harness:
        return recipe
    _check_arguments_arrive(builder, label, recipe)
    package, release = harness.PACKAGE, recipe["release"] or ""
    if not recipe["files_tree"] and not registries.is_exact(release):
        stable = registries.stable_release(package.registry, package.name, release) or "X.Y.Z"
        problem = (
            f"`release` must be an exact stable release, not {release!r}"
            if release
            else "needs a `release` or a `path`"
        )
        raise InputError(f"{label}: {problem}", f'write release = "{stable}"')
    return builder.once(
        {"harness": recipe, "machine": os.uname().machine}, lambda: _make(builder, label, recipe, package)
    )


def _check_arguments_arrive(builder: Builder, label: str, recipe: FrozenHarness) -> None:
    """Refuses a `run` that is a shell command, if the harness could then never get its prompt. `sh -c` passes
    on only the arguments that the command names, counting from `$0`. Dropping some may be deliberate, so that
    only warns: rewriting the command would change its hash."""
    run = recipe["run"] or []
    if len(run) < 3 or os.path.basename(run[0]) not in _SHELLS or not re.fullmatch(r"-[a-z]*c[a-z]*", run[1]):
        return
    named = set(re.findall(r"\$\{?([@*\d])", run[2]))
    if named & {"@", "*"} and ("0" in named or len(run) > 3):
        return
    lost = "the first argument" if named & {"@", "*"} else "the arguments"
    problem = (
        f"{label}: `run` is a shell command, which drops {lost} that Coldbench gives to {recipe['kind']}"
    )
    fix = f'''write a list, as in run = ["{FILES}/PROGRAM", "--flag"], or end the command with "$0" "$@"'''
    if not named and not _reads_the_prompt_file(builder.store.objects, recipe):
        raise InputError(f"{problem}, with the prompt among them", fix)
    builder.say(f"warning: {problem}; {fix}")


def _reads_the_prompt_file(objects: Objects, recipe: FrozenHarness) -> bool:
    files = (entry for _, entry in tree.walk(objects, recipe["files_tree"]) if entry.is_file)
    return bool(_PROMPT_FILE.search(" ".join(recipe["run"] or ()).encode())) or any(
        _PROMPT_FILE.search(chunk) for entry in files for chunk in objects.stream(entry.hash)
    )


def _make(builder: Builder, label: str, recipe: FrozenHarness, package: Package) -> FrozenHarness:
    objects, local = builder.store.objects, recipe["files_tree"] is not None
    with builder.folder() as files, builder.folder() as runtime:
        packages: list[str]
        if recipe["files_tree"]:
            run, packages = (
                recipe["run"] or [_local_program(objects, recipe["files_tree"], package, label)],
                [],
            )
        else:
            builder.say(f"Fetching {package.name} {recipe['release']}")
            run, packages = (_from_npm if package.registry == "npm" else _from_pypi)(
                package, recipe["release"] or "", files, runtime
            )
        if run[0].endswith((".js", ".mjs", ".cjs")):
            node, version = runtimes.node(runtime)
            run, packages = [*node, *run], [*packages, version]
        for helper in package.helpers:
            runtimes.program(helper, runtime)
        return recipe | {
            "local": local,
            "run": run,
            "files_tree": recipe["files_tree"] or capture.store_folder(objects, files).hash,
            "runtime_tree": capture.store_folder(objects, runtime).hash,
            "packages_blob": objects.put("".join(f"{line}\n" for line in packages).encode()),
        }


def _from_npm(package: Package, release: str, files: Path, runtime: Path) -> tuple[list[str], list[str]]:
    packages = registries.npm_install([f"{package.name}@{release}"], files)
    if not (programs := sorted(files.glob(package.entry), key=_most_portable)):
        raise InputError(
            f"{package.name} {release} is laid out in a way that Coldbench doesn't know",
            "install it yourself, and give `path` and `run`",
        )
    return [f"{FILES}/{programs[0].relative_to(files)}"], packages


def _most_portable(program: Path) -> tuple[bool, bool]:
    return "-musl/" in str(program), "baseline" not in str(program)


def _from_pypi(package: Package, release: str, files: Path, runtime: Path) -> tuple[list[str], list[str]]:
    packages = registries.pip_install([f"{package.name}=={release}"], files, runtimes.PYTHON)
    python, version = runtimes.python(runtime)
    runtimes.compile_python(files, FILES)
    runtimes.compile_python(runtime, RUNTIME)
    module, function = package.entry.split(":")
    start = f"import site; site.addsitedir({FILES!r}); from {module} import {function}; {function}()"
    return [*python, "-c", start], [*packages, version]


def _local_program(objects: Objects, files: str, package: Package, label: str) -> str:
    names = (
        package.command,
        f"bin/{package.command}",
        f"{package.command}.js",
        f"bundle/{package.command}.js",
    )
    for path, entry in tree.walk(objects, files):
        shown = tree.path_text(path)
        if entry.kind != tree.FOLDER and (shown in names or Path(shown).match(package.entry)):
            return f"{FILES}/{shown}"
    raise InputError(
        f"{label}: its `path` holds no program named {package.command}", f'name it: run = ["{FILES}/PROGRAM"]'
    )
