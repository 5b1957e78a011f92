"""Tests by name and skips, with the real Node.js, Jest, Vitest and Mocha."""

import tomllib

import pytest

from tests.driver import agents, check, put

pytestmark = pytest.mark.slow

RIGHT = "exports.add = (a, b) => a + b;\n"
SOLVED = {"tasks/t/files/m.js": "", "tasks/t/solution/m.js": RIGHT}
NODE = "const { test, describe } = require('node:test'), assert = require('assert');\n"
M = "const m = require('/workspace/m.js');\n"


@pytest.fixture
def with_js(runner, toolchain_store, monkeypatch):
    """A runner whose benchmarks have Jest, Vitest and Mocha. The tests share a store, so that they are built once."""
    packages = '[toolchain]\nnpm = ["jest@29.7.0", "vitest@3.2.4", "mocha@10.8.2"]\n'
    bench, runner.store = runner.bench, toolchain_store
    monkeypatch.setattr(runner, "bench", lambda settings, *more: bench(settings + packages, *more))
    return runner


def outcomes(runner, bench):
    return {name: run["outcome"] for name, run in runner.runs(bench).items()}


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
    assert learnt(runner, bench) == ["a.test.js > sums", "a.test.js > sums > zero", "c.test.js > loads"]
    assert outcomes(runner, bench) == {"right": "pass", "wrong": "partial", "half": "partial"}


def test_a_skipped_suite_is_no_pass(runner):
    tests = (
        NODE + M + "test('old', () => {}); describe('new', { skip: !m.add }, () => test('adds', () => {}));"
    )
    cases = {"right": (put("m.js", RIGHT), "pass"), "idle": ("true", "partial")}
    runner.expect(cases, check("node --test /hidden/a.test.js"), SOLVED | {"tasks/t/hidden/a.test.js": tests})


@pytest.mark.parametrize("command", ["jest", "vitest run --globals", "mocha -R spec *.test.js"])
def test_logging_and_new_files_change_no_verdict(with_js, command):
    runner = with_js
    tests = (
        M
        + "describe('cart', () => { it('old', () => {}); (m.add ? it : it.skip)('adds', () => { m.add(1, 2) }) });"
    )
    files = SOLVED | {"tasks/t/hidden/a.test.js": tests, "tasks/t/files/package.json": "{}"}
    own_test = put("b.test.js", "it('mine', () => {})")
    logs = "exports.add = (a, b) => console.log(JSON.stringify({ a, b }, null, 2));"
    settings = agents(right=put("m.js", logs) + own_test, idle="true")
    bench = runner.bench(settings, check(f"cp /hidden/* . && {command}"), files)
    assert outcomes(runner, bench) == {"right": "pass", "idle": "partial"}
    assert len(learnt(runner, bench)) == 1
    assert outcomes(runner, bench) == {"right": "pass", "idle": "fail"}


def test_one_title_in_two_files_is_two_tests(with_js):
    files = SOLVED | {
        "tasks/t/files/package.json": "{}",
        "tasks/t/hidden/a.test.js": M
        + "it('works', () => expect(m.add(2, 2)).toBe(4)); it('is', () => { m.add() })",
        "tasks/t/hidden/b.test.js": "it('works', () => expect(1).toBe(2))",
    }
    scripts = agents(right=put("m.js", RIGHT), wrong=put("m.js", "exports.add = () => 0"))
    bench = with_js.bench(scripts, check("cp /hidden/* . && jest"), files)
    assert learnt(with_js, bench) == ["a.test.js > is", "a.test.js > works"]
    assert outcomes(with_js, bench) == {"right": "pass", "wrong": "partial"}


def test_ids_without_a_file_hold_by_any_route(with_js):
    tests = "describe('cart #1', () => { it('adds', () => {}) }); it('solo', () => {})"
    routes = {
        "jest --clearCache && jest --colors": ["cart #1 > adds", "cart #1 adds", "adds"],
        "NODE_OPTIONS=--no-warnings jest": ["a.test.js > cart #1 > adds"],
        "env -i PATH=$PATH jest --verbose a.test": ["cart #1 > adds"],
        "mocha -R dot a.test.js; echo 1..1; echo ok 1 - other": ["cart 1 adds", "other"],
        "node --test --test-reporter=junit n.js": ["test.solo", "cart \\#1 > adds"],
    }
    task = "".join(check(f"cp /hidden/* . && {run}", pass_to_pass=ids) for run, ids in routes.items())
    files = {
        "tasks/t/files/package.json": "{}",
        "tasks/t/hidden/a.test.js": tests,
        "tasks/t/hidden/n.js": "const { describe, it } = require('node:test');" + tests,
    }
    own_test = put("mine.test.js", "it.skip('adds', () => {})")
    [run] = with_js.runs(with_js.bench(agents(a=own_test), task, files)).values()
    assert [one["detail"] for one in run["checks"]] == [""] * len(routes)
