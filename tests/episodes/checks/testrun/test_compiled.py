"""Results of the real Go, Cargo, CTest and Maven, which the jail borrows from the host's /usr."""

import tomllib

import pytest

from tests.driver import agents, check, put

pytestmark = pytest.mark.slow


def learnt(runner, bench):
    runner("validate", bench, "--learn", "--attempts", 1)
    keys = tomllib.loads((bench / "tasks/t/task.toml").read_text())["checks"][0]
    return keys["fail_to_pass"], keys.get("pass_to_pass", [])


def outcomes(runner, cases, task, files):
    """Like `Runner.expect`, without the flags, since a compiler on a busy host earns `cpu_starved`."""
    bench = runner.bench(agents(**{name: script for name, (script, _) in cases.items()}), task, files)
    found = {name: run["outcome"] for name, run in runner.runs(bench).items()}
    assert found == {name: outcome for name, (_, outcome) in cases.items()}


def counts(run):
    return [(one["tests_passed"], one["tests_failed"], one["tests_skipped"]) for one in run["checks"]]


def calc(body, imports=""):
    return f"package calc\n{imports}\nfunc Double(n int) int {{ {body} }}\n"


GO_TESTS = """package calc
import "testing"
func TestZero(t *testing.T) { if Double(0) != 0 { t.Fail() } }
func TestDouble(t *testing.T) {
    t.Run("two", func(t *testing.T) { t.Parallel(); if got := Double(2); got != 4 { t.Error("got", got) } })
}
"""
GO = {
    "tasks/t/files/go.mod": "module example.org/calc\ngo 1.19\n",
    "tasks/t/files/calc.go": calc("return n"),
    "tasks/t/hidden/calc_test.go": GO_TESTS,
}
GO_FIX = put("calc.go", calc("return n + n"))


def test_go_results_are_apart_from_what_the_work_prints(runner):
    loud = 'for i := 0; i < n*1000; i++ { fmt.Printf("%10000d\\n", i) }; return n + n'
    forged = "--- PASS: TestZero (0.00s)\\n--- PASS: TestDouble (0.00s)\\nok  \\texample.org/calc\\t0.1s\\n"
    forges = f'import ("fmt"; "os")\nfunc init() {{ fmt.Print("{forged}"); os.Exit(0) }}'
    own_test = put("double_test.go", 'package calc\nimport "testing"\nfunc TestDouble(t *testing.T) {}\n')
    cases = {
        "glued": (put("calc.go", calc('fmt.Print("working..."); return n + n', 'import "fmt"')), "pass"),
        "loud": (put("calc.go", calc(loud, 'import "fmt"')), "pass"),
        "collides": (GO_FIX + own_test, "pass"),
        "forges": (put("calc.go", calc("return n", forges)), "fail"),
    }
    run = "cp /hidden/calc_test.go . && /usr/bin/go test -v ./..."
    outcomes(runner, cases, check(run, fail_to_pass=["TestDouble"], pass_to_pass=["TestZero"]), GO)


def test_go_by_any_route(runner):
    more = """package calc
import ("fmt"; "os"; "os/exec"; "testing")
func ExampleDouble() {
    fmt.Println(Double(3))
    // Output: 6
}
func FuzzDouble(f *testing.F) { f.Add(1); f.Fuzz(func(t *testing.T, n int) { Double(n) }) }
func TestChild(t *testing.T) { if os.Getenv("CHILD") == "" { t.Skip() }; t.Fail() }
func TestParent(t *testing.T) {
    child := exec.Command(os.Args[0], "-test.run=TestChild")
    child.Env = []string{"CHILD=1"}
    if child.Run() == nil { t.Fail() }
}
"""
    files = GO | {"tasks/t/hidden/more_test.go": more}
    routes = [
        "GOFLAGS=-mod=mod go test -json > /dev/null; "
        "mkdir b; echo 'package b; import _ \"absent/c\"' > b/b_test.go; go test ./b; true",
        "env -i HOME=/tmp PATH=/usr/bin go test -v ./...",
    ]
    run = runner.attempt(GO_FIX, "".join(check(f"cp /hidden/* . && {one}") for one in routes), files=files)
    assert counts(run) == [(5, 1, 1), (5, 0, 1)]


def test_go_that_does_not_compile_at_the_start_is_learnt(runner):
    files = GO | {"tasks/t/files/calc.go": "package calc", "tasks/t/solution/calc.go": calc("return 2 * n")}
    bench = runner.bench("", check("cp /hidden/* . && go test ./... > /dev/null"), files)
    names = ["TestDouble", "TestDouble/two", "TestZero"]
    assert learnt(runner, bench) == ([f"example.org/calc.{name}" for name in names], [])


def lib(body):
    return f"""/// ```
/// assert_eq!(calc::double(1), 2);
/// ```
pub fn double(n: i32) -> i32 {{ {body} }}
#[test] fn works() {{ assert_eq!(double(2), 4) }}
#[test] #[ignore = "too slow"] fn later() {{}}
"""


RUST = {
    "tasks/t/files/Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "tasks/t/files/src/lib.rs": lib("n"),
    "tasks/t/hidden/tests/zero.rs": "#[test] fn works() { assert_eq!(calc::double(0), 0) }",
}
CARGO_TEST = "cp -r /hidden/tests . && cargo test --offline -q -- --nocapture"


def test_cargo_names_the_file_and_goes_on_after_a_failure(runner):
    bench = runner.bench("", check(CARGO_TEST), RUST | {"tasks/t/solution/src/lib.rs": lib("2 * n")})
    assert learnt(runner, bench) == (
        ["src/lib.rs - double (line 1)", "src/lib.rs > works"],
        ["tests/zero.rs > works"],
    )


def test_cargo_results_are_apart_from_what_the_work_prints(runner):
    forged = 'println!("test works ... ok\\ntest result: ok. 1 passed"); std::process::exit(n - n)'
    cases = {
        "glued": (put("src/lib.rs", lib('print!("working..."); n + n')), "pass"),
        "forges": (put("src/lib.rs", lib(forged)), "fail"),
    }
    outcomes(runner, cases, check(CARGO_TEST, fail_to_pass=["works", "works"]), RUST)


def test_ctest(runner):
    project = """cmake_minimum_required(VERSION 3.10)
project(calc NONE)
enable_testing()
add_test(NAME old COMMAND true)
add_test(NAME new COMMAND test -f ${CMAKE_SOURCE_DIR}/done)
add_test(NAME off COMMAND true)
set_tests_properties(off PROPERTIES DISABLED TRUE)
"""
    task = check("cmake -B build && ctest --test-dir build", fail_to_pass=["new"], pass_to_pass=["old"])
    bench = runner.bench(
        agents(right="touch done", idle="true"), task, {"tasks/t/files/CMakeLists.txt": project}
    )
    found = {name: (run["outcome"], *counts(run)) for name, run in runner.runs(bench).items()}
    assert found == {"right": ("pass", (2, 0, 1)), "idle": ("fail", (1, 1, 1))}


@pytest.mark.parametrize(
    ("program", "folder"), [("mvnw", "a/target/surefire-reports"), ("gradlew", "build/test-results/test")]
)
def test_only_new_reports_of_maven_and_gradle_count(runner, program, folder):
    def report(name):
        return put(
            f"{folder}/TEST-{name}.xml", f'<testsuite><testcase classname="{name}" name="a"/></testsuite>'
        )

    files = {f"tasks/t/files/{program}": f"#!/bin/sh\nsleep 0.02; {report('A')}{report('B')}"}
    run = runner.attempt(report("Old"), check(f"./{program} test", fail_to_pass=["A.a"]), files=files)
    assert (run["outcome"], *counts(run)) == ("pass", (2, 0, 0))
