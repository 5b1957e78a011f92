"""Imports SWE-bench: each record becomes a task on a machine made from its image, with the tests hidden."""

import json
import re
import shutil
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from versions.config import task_spec
from versions.config.kinds import Kinds
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import folders
from versions.importers import source as sources
from versions.importers.imported import Imported, Skipped
from versions.importers.swebench import network, patches, records, testing
from versions.importers.swebench.records import Record

_INJECTED = Path(__file__).parent.parent / "injected"
_BENCHMARK = (
    'name = "swebench"\n\n[limits]\ntime = "30m"\ncheck_time = "30m"\nmemory = "8GiB"\ndisk = "4GiB"\n'
)
_PROMPT = "Resolve this issue by changing the repository in /testbed.\n\n{}\n"
# The image activates its conda environment in .bashrc, which only an interactive shell reads.
_PATH = "/opt/miniconda3/envs/testbed/bin:/opt/miniconda3/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_REPORT = ".swebench-report.xml"


def convert(source: Path, target: Path, kinds: Kinds, only: Sequence[str], namespace: str | None) -> Imported:
    """Imports the records whose ids match a glob in `only`. `namespace` overrides where the images are."""
    if namespace is not None and not re.fullmatch(r"[\w\[][\w.:/\[\]-]*", namespace.replace("://", " ")):
        raise InputError("--namespace is not the beginning of an image's name", "write HOST[:PORT]/PATH")
    rows = _chosen(records.read(source), only, source)
    if not namespace and not any(row.get("image") for row in rows.values()):
        raise InputError(
            f"{source} doesn't say where its images are",
            "add --namespace docker.io/swebench for the published ones, or name your own registry there",
        )
    skipped: list[Skipped] = []
    with folders.new_folder(target) as folder:
        folders.write(folder, {"benchmark.toml": _BENCHMARK})
        for name, row in rows.items():
            made = folder / "tasks" / name
            try:
                _write(records.parse(row), made, namespace)
                task_spec.load(made / "task.toml", kinds)
            except InputError as error:
                skipped.append({"task": name, "reason": str(error).replace(f"{made}/", "")})
                shutil.rmtree(made, ignore_errors=True)
        if len(skipped) == len(rows):
            reasons = "".join(f"\n  {entry['task']}: {entry['reason']}" for entry in skipped[:20])
            raise InputError(f"no task can be imported:{reasons}")
    return {"imported": len(rows) - len(skipped), "skipped": skipped}


def _chosen(rows: dict[str, Json], only: Sequence[str], source: Path) -> dict[str, Json]:
    for pattern in only:
        if not any(fnmatchcase(name, pattern) for name in rows):
            raise InputError(f"--only: {source} has no instance {pattern!r}")
    return {name: row for name, row in rows.items() if not only or any(fnmatchcase(name, p) for p in only)}


def _write(record: Record, folder: Path, namespace: str | None) -> None:
    plan = testing.plan(record)
    tests = patches.touched(record.test_patch, "test_patch")
    check = {
        "name": "tests",
        "kind": "tests",
        "run": ["python3", "-IS", "/hidden/check.py", _REPORT],
        "report": _REPORT,
        "restore": tests,
        # A change to a conftest.py or the like is undone, unless the solution shows that the task needs one.
        "leave": [path for path in patches.touched(record.patch, "patch") if path not in tests],
        "fail_to_pass": record.FAIL_TO_PASS,
        "pass_to_pass": record.PASS_TO_PASS,
    }
    history = ["/bin/sh", "-ec", _program("history.sh"), "history.sh", record.base_commit]
    task = {
        "machine": True,
        "workdir": "/testbed",
        "env": {"PATH": _PATH},
        "toolchain": {"image": _image(record, namespace), "run": [history]},
        "checks": [check],
    }
    if packages := network.packages(record, f"{plan.prepare}\n{plan.run}"):
        task["shelf"] = {"pip": packages}
    listed = {"runner": plan.runner, "fail_to_pass": record.FAIL_TO_PASS, "pass_to_pass": record.PASS_TO_PASS}
    sources.write_task(folder, _PROMPT.format(record.problem_statement.strip()), task, [])
    files = {
        "hidden/check.py": _program("check.py"),
        "hidden/listed.json": json.dumps(listed),
        "hidden/tests.sh": testing.script(record, plan, _program("tests.sh")),
        "hidden/tests.patch": record.test_patch,
        "solution/solve.sh": _program("solve.sh"),
        "solution/gold.patch": record.patch,
    }
    folders.write(folder, files)


def _program(name: str) -> str:
    return (_INJECTED / f"swebench_{name}").read_text()


def _image(record: Record, namespace: str | None) -> str:
    if namespace:
        usual = f"sweb.eval.x86_64.{record.instance_id.lower().replace('__', '_1776_')}:latest"
        return f"{namespace.rstrip('/')}/{(record.image or usual).rpartition('/')[2]}"
    if not record.image:
        raise InputError("it has no `image`, and no --namespace was given")
    return record.image
