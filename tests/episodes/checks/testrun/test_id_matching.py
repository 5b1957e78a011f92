import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodes.checks.tamper import makefiles
from episodes.checks.testrun import id_matching, parsers
from episodes.checks.testrun.report import Test as Reported


@pytest.mark.parametrize(
    ("listed", "reported"),
    [
        ("tests/test_a.py::Cart::test_b[a::b c/d.py]", "tests.test_a.Cart.test_b[a::b c/d.py]"),
        ("test_a.py::test_b[café]", "test_a.py::test_b[caf\\xe9]"),
        ("test_a.py::test_cafe\u0301", "test_a.py::test_caf\u00e9"),
        ("test_b (tests.test_a.Cart)", "tests.test_a.Cart.test_b"),
        ("tests/test_a.py::Cart::test_b", "test_b (tests.test_a.Cart.test_b)"),
        ("cart adds up", "cart > adds up"),
        ("src/lib.rs - add (line 3)", "src/lib.rs - add (line 9)"),
    ],
)
def test_usual_spellings_match(listed, reported):
    assert id_matching.Index([Reported(reported, "passed")]).status(listed) == "passed"


@pytest.mark.parametrize(
    "listed", ["test_b", "test_a.py::test_b", "tests/test_a.py::test_b[1]", "tests/test_a.py"]
)
def test_part_of_an_id_is_no_match(listed):
    assert id_matching.Index([Reported("tests/test_a.py::test_b", "passed")]).status(listed) is None


@given(st.lists(st.tuples(st.text(max_size=12), st.sampled_from(["passed", "failed", "skipped"]))))
def test_an_id_passes_only_if_every_test_that_has_it_does(rows):
    index = id_matching.Index(Reported(*row) for row in rows)
    for name, _ in rows:
        assert (index.status(name) == "passed") == all(
            status == "passed" for other, status in rows if other == name
        )


@pytest.mark.parametrize(
    "text",
    [
        ("PASS a.js\n  cart\n    ✓ works (1 ms)\n  till\n    ✕ works\n\n  ● till › works\n\n    no\nTests: 1 failed, 1 passed, 2 total\n"),
        ("▶ cart\n  ✔ works (1ms)\n✔ cart (1ms)\n▶ till\n  ✖ works (1ms)\n✖ till (1ms)\nℹ pass 1\nℹ fail 1\n"),
        ("TAP version 13\n# Subtest: cart\n    # Subtest: works\n    ok 1 - works\nok 1 - cart\n# Subtest: till\n    # Subtest: works\n    not ok 1 - works\nnot ok 2 - till\n1..2\n"),
    ],
    ids=["jest", "node", "tap"],
)  # fmt: skip
def test_tests_of_one_name_are_told_apart_by_their_suites(text):
    index = id_matching.Index(parsers.read(text.encode()).tests)
    assert [index.status(name) for name in ("cart > works", "till > works", "works")] == [
        "passed",
        "failed",
        "failed",
    ]


def test_go_tests_are_found_without_their_package_and_by_their_parent():
    text = "--- PASS: TestA (0.00s)\n    --- PASS: TestA/x (0.00s)\n    --- SKIP: TestA/y (0.00s)\nok  \tshop\t0.1s\n"
    report = parsers.read(text.encode())
    index = id_matching.Index([*report.tests, *report.parents])
    assert [index.status(name) for name in ("TestA", "shop.TestA/x", "TestA/y")] == [
        "passed",
        "passed",
        "skipped",
    ]


def test_the_recipe_behind_make_is_found():
    makefile = "PY ?= python3\nlint:\n\truff .\ntest: unit\n\t@echo go test\nunit:\n\t$(PY) -m \\\npytest\n"
    lines = makefiles.recipes("make -j2 test", lambda name: makefile if name == "Makefile" else "")
    assert [line.split() for line in lines] == [["python3", "-m", "pytest"]]
