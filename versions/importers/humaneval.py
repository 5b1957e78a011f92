"""Imports HumanEval's JSON lines, plain or gzipped, as a benchmark folder with a task for each function."""

import re
from pathlib import Path

import orjson

from versions import text
from versions.errors import InputError
from versions.files.objects import Json
from versions.importers import folders, packed
from versions.importers.imported import Imported

MAX_BYTES = 64 << 20
_FIELDS = ("task_id", "prompt", "canonical_solution", "test", "entry_point")

_PROMPT = "Complete the function `{entry_point}` in solution.py, so that it does what its docstring says.\n"
_TASK = (
    'must_change = true\n\n[[checks]]\nname = "hidden tests"\nrun = ["python3", "-I", "/hidden/check.py"]\n'
)
# The tests use helpers from the prompt, so they share the solution's globals. They run in a child, whose
# exit code is not believed: a solution that exits early with 0 has not passed.
_CHECK = Path(__file__).parent / "injected/humaneval_check.py"


def convert(source: Path, target: Path) -> Imported:
    problems = _read(source)
    with folders.new_folder(target) as folder:
        folders.write(folder, {"benchmark.toml": 'name = "humaneval"\n\n[limits]\ncheck_time = "30s"\n'})
        for name, problem in problems.items():
            files = {
                "prompt.md": _PROMPT.format_map(problem),
                "task.toml": _TASK,
                "files/solution.py": problem["prompt"],
                "solution/solution.py": problem["prompt"] + problem["canonical_solution"],
                "hidden/tests.py": problem["test"],
                "hidden/check.py": _CHECK.read_text().replace("ENTRY_POINT", problem["entry_point"]),
            }
            folders.write(folder / "tasks" / name, files)
    return {"imported": len(problems), "skipped": []}


def _read(source: Path) -> dict[str, Json]:
    data = packed.read(source, MAX_BYTES)
    problems: dict[str, Json] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text.decode(data, source)), 1):
        if line.strip():
            problem = _problem(line, f"{source}: line {number}")
            slug = re.sub(r"\W+", "-", problem["task_id"].lower())
            name = re.sub(r"\d+$", lambda n: n[0].zfill(3), slug)[:100]
            if name in problems:
                raise InputError(f"{source}: line {number} repeats the task {problem['task_id']!r}")
            problems[name] = problem
    if not problems:
        raise InputError(f"{source} holds no problem")
    return problems


def _problem(line: str, where: str) -> Json:
    try:
        problem: Json = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{where} is not JSON: {error.msg}") from None
    for field in _FIELDS:
        if not isinstance(problem, dict) or not isinstance(problem.get(field), str) or not problem[field]:
            raise InputError(f"{where} lacks the text `{field}`")
    if not problem["entry_point"].isidentifier():
        raise InputError(f"{where}: `entry_point` is not the name of a function")
    return problem
