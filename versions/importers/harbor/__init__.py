"""Harbor and Terminal-Bench tasks: a Dockerfile becomes a toolchain, and a test script a check."""

import re
import shlex
import shutil
from pathlib import Path

from versions.errors import InputError
from versions.importers import source as sources
from versions.importers.harbor import dockerfile, images, layouts, scripts
from versions.importers.imported import Imported
from versions.kinds import Kinds
from versions.objects import Json

_START = "/opt/imported-start"  # what the image had in its workdir, which the workspace is mounted over
_REWARDS = ["/logs/verifier/reward.json", "/logs/verifier/reward.txt"]
_JUDGE = re.compile(r"\b(ANTHROPIC|OPENAI|GEMINI|OPENROUTER)_API_KEY\b")


def convert(source: Path, target: Path, kinds: Kinds) -> Imported:
    found = sources.find(
        source,
        lambda path: (path / "task.toml").exists() or (path / "task.yaml").exists(),
        "task.toml or task.yaml",
    )
    return sources.convert_all([(path.name, path) for path in found], target, "harbor", _task, kinds)


def _task(path: Path, made: Path) -> list[str]:
    layout = layouts.read(path)
    image = dockerfile.Image(layout.context, made / "toolchain", name=layout.image)
    if layout.dockerfile.exists() or not layout.image:
        image.name = ""  # a prebuilt image is this Dockerfile's result
        image.read(layout.dockerfile)
    base = images.base(image.name)
    workdir = layout.workdir.rstrip("/") or image.workdir
    if workdir == "/":
        raise InputError("it has no WORKDIR, so its work is not confined to a folder")
    installs, tests = _tests(path, layout, made / "hidden")
    notes = [
        f"{base} stands in for {image.name}; it runs as uid 1000 rather than {image.user}, with no network"
        f" and no limit on CPUs, and only {workdir} reaches the checks",
        *layout.notes,
        *installs.notes,
        *_solution(layout, made / "solution", workdir, tests),
    ]
    task: Json = {
        "workdir": workdir,
        "hidden_at": "/tests",
        "writable": ["/logs/agent", "/logs/artifacts", "/logs/verifier"],
        "env": image.env | layout.env,
        "limits": layout.limits,
    }
    run = [*image.run, ["mkdir", "-p", workdir]]
    if image.run:
        keep = f"rm -rf {dockerfile.STAGED} && mv {shlex.quote(workdir)} {_START}"
        run += [["/bin/sh", "-c", keep], ["mkdir", "-p", workdir]]
        task["setup"] = ["cp", "-R", f"{_START}/.", "."]
    if moved := installs.commands():
        # The image's PATH may lead to a Python of its own, which is then the one that the tests install into.
        own = [f"PATH={image.env['PATH']}"] if "PATH" in image.env else []
        run += [["env", *own, "PIP_BREAK_SYSTEM_PACKAGES=1", "sh", "-c", command] for command in moved]
        packages = ", ".join(sorted({*installs.apt, *installs.pip, *installs.uv}))
        notes.append(f"what its tests install is there from the start, for the agent too: {packages}")
    task["toolchain"] = {"debian": ["ca-certificates", *base.packages], "suite": base.suite, "run": run}
    if image.files.exists():
        task["toolchain"]["files"] = image.files.name
    variables = [f"{name}={value}" for name, value in layout.test_env.items()]
    argv = ["bash", f"/tests/{layout.test_script.name}"]
    if variables:
        argv = ["env", *variables, *argv]
    task["checks"] = [
        {"name": "tests", "run": argv} | ({"reward": _REWARDS} if layout.has_reward else {"kind": "tests"})
    ]
    sources.write_task(made, layout.prompt, task, notes)
    return notes


def _tests(task: Path, layout: layouts.Layout, hidden: Path) -> tuple[scripts.Installs, str]:
    """Fills `hidden`, and returns what the tests install and their text."""
    entry = sources.read(layout.test_script)
    if (task / "tests").is_dir():
        shutil.copytree(task / "tests", hidden, symlinks=True)
    hidden.mkdir(exist_ok=True)
    installs = scripts.Installs(task / "tests")
    # Those that the entry script names come first, as they prepare the environment that it uses.
    named = {p.name: sources.read(p) for p in sorted(task.glob("tests/*.sh")) if f"/{p.name}" in entry}
    for name, script in (named | {layout.test_script.name: entry}).items():
        _write_script(hidden / name, installs.taken_from(script))
    code = [p for p in task.glob("tests/**/*") if p.suffix in (".py", ".sh") and p.is_file()]
    text = entry + "".join(path.read_text(errors="replace") for path in code)
    if _JUDGE.search(text):
        raise InputError("its tests ask a model to judge")
    return installs, text


def _solution(layout: layouts.Layout, folder: Path, workdir: str, tests: str) -> list[str]:
    if not layout.solution.exists():
        return [f"it has no {layout.solution.name}, so `reference` fails and `validate` can't vouch for it"]
    script = sources.read(layout.solution)
    scripts.refuse_unfit_solution(script, workdir, tests)
    if layout.has_reward:
        shutil.copytree(layout.solution.parent, folder, symlinks=True)
    folder.mkdir(exist_ok=True)
    _write_script(folder / "solve.sh", script if script.startswith("#!") else f"#!/bin/bash\n{script}")
    return []


def _write_script(path: Path, script: str) -> None:
    path.unlink(missing_ok=True)  # it may be a link into the source
    path.write_bytes(script.encode())
    path.chmod(0o755)
