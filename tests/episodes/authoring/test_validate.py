from episodes.authoring import validate
from tests.driver import PASSES, write


def test_validate_names_tasks_that_cannot_pass_or_fail(runner):
    bench = runner.bench(
        task='[[checks]]\nrun = "test -f done"', files={"tasks/t/solution/solve.sh": "\ufefftouch done\r\n"}
    )
    assert runner.json("validate", bench)["ok"]
    for name, check in (("easy", PASSES), ("hard", '[[checks]]\nrun = "false"')):
        write(bench / "tasks" / name, {"prompt.md": "x", "task.toml": check, "solution/x": ""})
    found = runner.json("validate", bench, code=1)["problems"]
    assert [(p["task"], p["problem"]) for p in found] == [("easy", "cannot_fail"), ("hard", "cannot_pass")]


def test_validate_finds_flaky_checks_and_suggests_a_floor():
    def run(passed, count):
        checks = [{"name": "c", "passed": passed, "tests_passed": count, "detail": ""}]
        same = {
            "run": "r",
            "scored": True,
            "task": "t",
            "condition": "d",
            "agent": "reference",
            "flags": [],
            "state": "graded",
            "ended": "exited",
            "voided": False,
        }
        return same | {"outcome": "pass" if passed else "partial", "checks": checks}

    manifest = {
        "tasks": {"t": {"solution_tree": "s", "checks": [{"name": "c", "kind": "tests", "min_tests": 1}]}}
    }
    steady = validate.findings(None, manifest, [run(True, 5), run(True, 5)])
    assert steady["ok"] and steady["suggestions"] == [{"task": "t", "check": "c", "min_tests": 5}]
    flaky = validate.findings(None, manifest, [run(True, 5), run(False, 4)])
    assert [problem["problem"] for problem in flaky["problems"]] == ["flaky"]
