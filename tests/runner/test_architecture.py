"""What import-linter can't see, and the guide to extending, followed on a copy of the source."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.driver import PROJECT, agents, write

PACKAGES = ("episodes", "runner", "sandbox", "versions", "viewer")


def test_only_the_store_queries_the_index():
    sources = [path for package in PACKAGES for path in (PROJECT / package).rglob("*.py")]
    querying = {
        path for path in sources if re.search(r"\bSELECT\b|\.index\.(rows|docs|db)\b", path.read_text())
    }
    assert querying and all(path.is_relative_to(PROJECT / "episodes/store") for path in querying)


@pytest.fixture
def extended(tmp_path):
    """A copy of the source with the guide's files, and its line in each table."""
    copy = tmp_path / "copy"
    for name in (*PACKAGES, ".ci"):
        shutil.copytree(PROJECT / name, copy / name)
    shutil.copy(PROJECT / "pyproject.toml", copy)
    guide = (PROJECT / "docs/extending.md").read_text()
    write(copy, dict(re.findall(r"```python\n# (\S+)\n(.*?)```", guide, re.DOTALL)))
    for package, table, name in (("checks.kinds", "KINDS", "size"), ("harnesses", "PUBLISHED", "pebble")):
        path = copy / "episodes" / package.replace(".", "/") / "__init__.py"
        line = f'from episodes.{package} import {name}\n\\g<0>"{name}": {name},'
        path.write_text(re.sub(rf"(?m)^{table}: .* = {{", line, path.read_text()))
    return copy


@pytest.mark.slow
def test_the_guides_check_harness_and_importer_work(runner, extended):
    runner.env["PYTHONPATH"] = str(extended)
    task = '[[checks]]\nkind = "size"\nfile = "f"\nat_most = "3B"'
    runs = runner.runs(runner.bench(agents(small="echo a >f", large="echo abc >f"), task))
    assert (runs["small"]["outcome"], runs["large"]["outcome"]) == ("pass", "fail")

    settings = 'harnesses.h = { kind = "pebble", path = "h" }'
    runner("freeze", runner.bench(settings, files={"h/pebble": "#!/bin/sh\n"}))

    write(runner.folder, {"quiz/sum/question.txt": "6 * 7?", "quiz/sum/answer.txt": "42"})
    convert = (
        "from pathlib import Path; from episodes.build.freezing import KINDS; from versions.importers import quiz;"
        f"quiz.convert(Path({str(runner.folder / 'quiz')!r}), Path({str(runner.folder / 'made')!r}), KINDS)"
    )
    subprocess.run([sys.executable, "-c", convert], cwd=extended, check=True)
    assert runner.runs("made", "--agent", "noop")["noop"]["outcome"] == "fail"


@pytest.mark.slow
def test_mypy_accepts_the_guide_and_refuses_mistyped_keys_and_an_incomplete_harness(extended):
    mistakes = """
from episodes.harnesses import PUBLISHED, noop
from episodes.records.run import Run
from versions.model.manifest import Manifest
def read(run: Run, manifest: Manifest) -> None:
    print(run["outcom"])
    print(run.get("wall_time"))
    print(manifest["tasks"]["t"]["limits"]["time"])
    print("endd" in run)
    print(run["outcome"] == "passed")
    PUBLISHED["noop"] = noop
"""
    write(extended, {"episodes/exchange/mistakes.py": mistakes})
    if (PROJECT / ".mypy_cache").exists():
        shutil.copytree(PROJECT / ".mypy_cache", extended / ".mypy_cache")
    printed = subprocess.run(
        [sys.executable, "-m", "mypy"], cwd=extended, capture_output=True, text=True
    ).stdout
    errors = re.findall(r"(?m)^(\S+?):(\d+): error", printed)
    assert errors == [("episodes/exchange/mistakes.py", str(line)) for line in range(6, 12)], printed
