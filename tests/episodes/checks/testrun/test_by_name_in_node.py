"""Tests by name and skips, with the real Node.js, Jest, Vitest and Mocha."""

import tomllib

import pytest

from tests.driver import agents, check, put

RIGHT = "exports.add = (a, b) => a + b;\n"
SOLVED = {"tasks/t/files/m.js": "", "tasks/t/solution/m.js": RIGHT}
NODE = "const { test, describe } = require('node:test'), assert = require('assert');\n"
M = "const m = require('/workspace/m.js');\n"


def learnt(runner, bench):
    runner("validate", bench, "--learn", "--attempts", 1)
    return tomllib.loads((bench / "tasks/t/task.toml").read_text())["checks"][0]["fail_to_pass"]


@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_parents_and_namesakes_count_and_the_solutions_own_tests_do_not(runner, reporter):
    files = SOLVED | {
        "tasks/t/hidden/a.test.js": NODE
        + M
        + "test('sums', async (t) => { await t.test('zero', () => m.add(0, 0)); assert.equal(m.add(1, 2), 3) });",
        "tasks/t/hidden/b.test.js": NODE + "test('loads', () => {});",
        "tasks/t/hidden/c.test.js": NODE + "require('/workspace/more.js'); test('loads', () => {});",
        "tasks/t/solution/more.js": "",
        "tasks/t/solution/own.test.js": NODE + "test('of the solution', () => {});",
    }
    scripts = agents(
        right=put("m.js", RIGHT) + "touch more.js",
        wrong=put("m.js", "exports.add = () => 0") + "touch more.js",
        half=put("m.js", RIGHT),
    )
    bench = runner.bench(scripts, check(f"cp /hidden/* . && node --test --test-reporter={reporter}"), files)
    assert learnt(runner, bench) == ["loads", "loads", "sums", "sums > zero"]
    assert runner.verdicts(bench) == {"right": "pass", "wrong": "partial", "half": "partial"}


def test_a_skipped_suite_is_no_pass(runner):
    tests = (
        NODE + M + "test('old', () => {}); describe('new', { skip: !m.add }, () => test('adds', () => {}));"
    )
    cases = {"right": (put("m.js", RIGHT), "pass"), "idle": ("true", "partial")}
    runner.expect(cases, check("node --test /hidden/a.test.js"), SOLVED | {"tasks/t/hidden/a.test.js": tests})


@pytest.mark.parametrize(
    ("package", "command"),
    [
        ("jest@29.7.0", "jest"),
        ("vitest@3.2.4", "vitest run --globals"),
        ("mocha@10.8.2", "mocha -R spec *.test.js"),
    ],
)
def test_logging_and_new_files_change_no_verdict(runner, package, command):
    tests = (
        M
        + "describe('cart', () => { it('old', () => {}); (m.add ? it : it.skip)('adds', () => { m.add(1, 2) }) });"
    )
    files = SOLVED | {"tasks/t/hidden/a.test.js": tests, "tasks/t/files/package.json": "{}"}
    own_test = put("b.test.js", "it('mine', () => {})")
    logs = "exports.add = (a, b) => console.log(JSON.stringify({ a, b }, null, 2));"
    settings = f'[toolchain]\nnpm = ["{package}"]\n' + agents(right=put("m.js", logs) + own_test, idle="true")
    bench = runner.bench(settings, check(f"cp /hidden/* . && {command}"), files)
    assert runner.verdicts(bench) == {"right": "pass", "idle": "partial"}
    assert len(learnt(runner, bench)) == 1
    assert runner.verdicts(bench) == {"right": "pass", "idle": "fail"}
