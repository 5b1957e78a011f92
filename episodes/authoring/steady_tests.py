"""Finds a commit's flaky tests without repeating those that other commits have shown to be steady."""

import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from episodes.authoring.learn import LearnedTests
from versions.importers.commits.environment import Environment

REPEATS = 3  # of the start and of the solution

type Learn = Callable[[str, int], LearnedTests]  # runs a command so many times on each side


@dataclass
class SteadyTests:
    _steady: set[str] = field(default_factory=set)  # passed every time with some commit's solution
    _flaky: set[str] = field(default_factory=set)

    def confirm(
        self, once: LearnedTests, command: str, environment: Environment, files: Collection[str], learn: Learn
    ) -> LearnedTests:
        """Returns the lists that hold up, given one run of `command` on each side. `files` are the commit's."""
        # That a test fails at the start is news of this commit alone, so it is always repeated.
        doubtful = {*once["fail_to_pass"], *(set(once["pass_to_pass"]) - self._steady - self._flaky)}
        paths = sorted({test.partition("::")[0] for test in doubtful})
        can_select = self._steady and all(
            path in files and re.search(environment.runnable, path) for path in paths
        )
        if environment.some_files and can_select:
            again = learn(f"{environment.some_files} {shlex.join(paths)}", REPEATS - 1)
            if (doubtful & _moved(once, again)) - set(again["flaky"]):
                once = again = learn(command, REPEATS)  # such as a test that depends on another file's
            return self._without_flaky(once, again["flaky"])
        again = learn(command, REPEATS - 1)
        return self._without_flaky(once, [*again["flaky"], *_moved(once, again)])

    def _without_flaky(self, found: LearnedTests, flaky: list[str]) -> LearnedTests:
        self._flaky.update(flaky)
        left_out = self._flaky & {*found["fail_to_pass"], *found["pass_to_pass"], *flaky}
        found = found | {
            "fail_to_pass": [test for test in found["fail_to_pass"] if test not in left_out],
            "pass_to_pass": [test for test in found["pass_to_pass"] if test not in left_out],
            "flaky": sorted(left_out),
        }
        self._steady.update(found["fail_to_pass"], found["pass_to_pass"])
        if not (found["fail_to_pass"] or found["problem"]):
            found["problem"] = "the tests that fail at the start and pass with the solution are flaky"
        return found


def _moved(once: LearnedTests, again: LearnedTests) -> set[str]:
    """Returns the tests of the first lists that are not in the same list the second time."""
    return {test for key in ("fail_to_pass", "pass_to_pass") for test in set(once[key]) - set(again[key])}
