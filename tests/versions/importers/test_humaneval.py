import gzip
import json

from tests.driver import agents

PROBLEM = {
    "task_id": "Set/7",
    "prompt": 'def twice(n):\n    """Doubles n."""\n',
    "canonical_solution": "    return 2 * n\n",
    "test": "def check(candidate):\n    assert candidate(2) == 4\n",
    "entry_point": "twice",
}


def test_an_import_passes_only_with_a_solution(runner):
    source = runner.folder / "set.jsonl.gz"
    source.write_bytes(gzip.compress(b"\xef\xbb\xbf" + json.dumps(PROBLEM).encode() + b"\r\n\r\n"))
    assert runner.json("import", "humaneval", source, "he")["imported"] == 1
    assert runner.json("validate", "he")["ok"]
    with open(runner.folder / "he/benchmark.toml", "a") as settings:
        settings.write(agents(quitter="echo 'import os; os._exit(0)' >> solution.py"))
    assert runner.runs("he")["quitter"]["outcome"] == "fail"


def test_a_bad_line_is_named_and_nothing_is_written(runner):
    (runner.folder / "x").write_text(json.dumps(PROBLEM) + '\n{"task_id": "a"}')
    assert "line 2 lacks the text `prompt`" in runner.error("import", "humaneval", "x", "he")
    assert not (runner.folder / "he").exists()
