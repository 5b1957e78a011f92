from episodes.authoring.steady_tests import SteadyTests
from versions.importers.commits.environment import Environment

PYTEST, FILES = Environment("pytest", "pytest", r"\.py$"), {"a.py", "b.py", "c.py"}


def lists(fixed, kept, flaky=""):
    return {
        "fail_to_pass": fixed.split(),
        "pass_to_pass": kept.split(),
        "flaky": flaky.split(),
        "problem": None,
    }


def confirm(steady, once, *later):
    asked, answers = [], iter(later)
    found = steady.confirm(once, "pytest", PYTEST, FILES, lambda *how: asked.append(how) or next(answers))
    return found, asked


def test_only_what_is_new_or_failed_is_repeated_and_a_flaky_test_stays_out():
    steady = SteadyTests()
    first = confirm(
        steady, lists("a.py::x", "b.py::y c.py::z c.py::dice"), lists("a.py::x", "b.py::y c.py::z")
    )
    assert first == (lists("a.py::x", "b.py::y c.py::z", "c.py::dice"), [("pytest", 2)])
    second = confirm(
        steady, lists("b.py::y", "a.py::new c.py::z c.py::dice"), lists("b.py::y", "", "a.py::new")
    )
    assert second == (lists("b.py::y", "c.py::z", "a.py::new c.py::dice"), [("pytest a.py b.py", 2)])
    # A steady test that fails once at the start, by chance, must not become what the task is graded on.
    third = confirm(steady, lists("a.py::x c.py::z", ""), *[lists("a.py::x", "c.py::z")] * 2)
    assert third == (lists("a.py::x", "c.py::z"), [("pytest a.py c.py", 2), ("pytest", 3)])
