from episodes.authoring.steady_tests import SteadyTests
from versions.importers.commits.environment import Environment

PYTEST, FILES = Environment("pytest", "pytest", r"\.py$"), {"a.py", "b.py", "c.py"}


def lists(fixed, kept, flaky="", broken="", problem=None):
    return {
        "fail_to_pass": fixed.split(),
        "pass_to_pass": kept.split(),
        "flaky": flaky.split(),
        "broken_by_solution": broken.split(),
        "always_fail": [],
        "problem": problem,
    }


def confirm(steady, once, *later):
    asked, answers = [], iter(later)
    found = steady.confirm(once, "pytest", PYTEST, FILES, lambda *how: asked.append(how) or next(answers))
    return found, asked


def after_one_commit():
    steady, found = SteadyTests(), lists("a.py::x", "a.py::y c.py::z")
    assert confirm(steady, found, found) == (found, [("pytest", 2)])
    return steady


def test_only_what_is_new_or_failed_is_repeated():
    found = confirm(
        after_one_commit(), lists("b.py::y", "a.py::new c.py::z"), lists("b.py::y", "", "a.py::new")
    )
    assert found == (lists("b.py::y", "c.py::z", "a.py::new"), [("pytest a.py b.py", 2)])


def test_a_steady_test_that_fails_once_at_the_start_is_not_what_the_task_is_graded_on():
    found = confirm(after_one_commit(), lists("a.py::x c.py::z", ""), *[lists("a.py::x", "c.py::z")] * 2)
    assert found == (lists("a.py::x", "c.py::z"), [("pytest a.py c.py", 2), ("pytest", 3)])


def test_a_steady_test_that_fails_its_repeats_is_not_kept_on_trust():
    whole = lists("a.py::w", "", "a.py::y")
    found = confirm(
        after_one_commit(), lists("a.py::w", "a.py::y"), lists("a.py::w", "", broken="a.py::y"), whole, whole
    )
    assert found == (whole, [("pytest a.py", 2), ("pytest", 3), ("pytest a.py", 20)])


def test_a_repeat_that_dies_costs_its_commit_and_takes_no_test_from_the_next():
    steady = SteadyTests()
    died = lists("", "", "a.py::x b.py::y", problem="the check ran out of time")
    assert confirm(steady, lists("a.py::x", "b.py::y"), died)[0]["problem"] == died["problem"]
    healthy = lists("a.py::w", "a.py::x b.py::y")
    assert confirm(steady, healthy, healthy)[0] == healthy


def test_a_test_that_wavered_once_is_repeated_for_every_later_commit():
    steady = after_one_commit()
    confirm(steady, lists("b.py::w", "a.py::y"), lists("b.py::w", "", "a.py::y"))
    for _ in range(2):
        found = lists("b.py::v", "a.py::y")
        assert confirm(steady, found, found) == (found, [("pytest a.py b.py", 2)])


def test_a_test_that_fails_at_the_start_only_by_luck_makes_no_task():
    once, later = lists("a.py::lucky a.py::dice", ""), lists("a.py::lucky", "", "a.py::dice")
    found, asked = confirm(SteadyTests(), once, later, lists("", "", "a.py::lucky a.py::dice"))
    assert asked == [("pytest", 2), ("pytest a.py", 20)]
    assert found["fail_to_pass"] == [] and "flaky" in found["problem"]
