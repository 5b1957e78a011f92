import json

XML = "<testsuite><testcase name='a'/></testsuite>"


def check(run, more=""):
    return f'[[checks]]\nkind = "tests"\nrun = {json.dumps(run)}\n{more}\n'


def test_counts_and_the_floor(runner):
    two = "echo 1..3; echo ok 1; echo ok 2; echo 'ok 3 # SKIP'"
    task = (
        check(two)
        + check(two, "min_tests = 3")
        + check(two + "; exit 1")
        + check("echo 1..0")
        + check("true")
    )
    runner.attempt("true", task)
    [checks] = [record["checks"] for record in runner.records() if "checks" in record]
    assert [(c["passed"], c["tests_passed"], c["tests_skipped"]) for c in checks] == [
        (True, 2, 1), (False, 2, 1), (False, 2, 1), (False, 0, 0), (False, None, None)
    ]  # fmt: skip
    assert "could be read" in checks[-1]["detail"]


def test_a_report_is_a_new_regular_file(runner):
    runs = ("cp x r.xml", "true", "mkfifo r.xml", "ln -s x r.xml")
    run = runner.attempt(f'echo "{XML}" | tee x r.xml', "".join(check(r, 'report = "r.xml"') for r in runs))
    assert [c["tests_passed"] for c in run["checks"]] == [1, None, None, None]
