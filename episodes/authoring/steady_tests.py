"""Finds a commit's flaky tests without repeating those that other commits have shown to be steady."""

import functools
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from episodes.authoring.learn import LearnedTests
from versions.importers.commits.environment import Environment

REPEATS = 3  # of the start and of the solution
REPEATS_BESIDE_FLAKY = 20

type Learn = Callable[[str, int], LearnedTests]  # runs a command so many times on each side


@dataclass
class SteadyTests:
    """Another commit's results decide only what is repeated. Each commit's lists come from its own runs."""

    _passed: set[str] = field(default_factory=set)  # every time with some commit's solution
    _wavered: set[str] = field(default_factory=set)  # at some commit

    def confirm(
        self, once: LearnedTests, command: str, environment: Environment, files: Collection[str], learn: Learn
    ) -> LearnedTests:
        """Returns the lists that hold up, given one run of `command` on each side. `files` are the commit's."""
        select = functools.partial(_command_for, environment, files)
        found = self._repeat(once, command, select, learn)
        # Where chance is at work, a test may have failed at every start by luck, and doing nothing could pass.
        if not found["problem"] and (paths := _paths(found["fail_to_pass"]) & _paths(found["flaky"])):
            again = learn(select(paths) or command, REPEATS_BESIDE_FLAKY)
            return self._without(found, {*found["flaky"], *again["flaky"]})
        return found

    def _repeat(
        self, once: LearnedTests, command: str, select: Callable[[set[str]], str | None], learn: Learn
    ) -> LearnedTests:
        steady = self._passed - self._wavered
        # That a test fails at the start is news of this commit alone, so it is always repeated.
        doubtful = {*once["fail_to_pass"], *(set(once["pass_to_pass"]) - steady)}
        if not (steady and (selection := select(_paths(doubtful)))):
            again = learn(command, REPEATS - 1)
            found = once | {"problem": again["problem"]}
            return self._without(found, {*again["flaky"], *_moved(once, again)})
        again = learn(selection, REPEATS - 1)
        repeated = {*doubtful, *again["fail_to_pass"], *again["broken_by_solution"], *again["always_fail"]}
        if again["problem"] or (repeated & _moved(once, again)) - set(again["flaky"]):
            once = learn(command, REPEATS)  # such as for a test that depends on another file's
        return self._without(once, {*once["flaky"], *again["flaky"]})

    def _without(self, found: LearnedTests, flaky: set[str]) -> LearnedTests:
        found = found | {
            "fail_to_pass": [test for test in found["fail_to_pass"] if test not in flaky],
            "pass_to_pass": [test for test in found["pass_to_pass"] if test not in flaky],
            "flaky": sorted(flaky),
        }
        self._wavered.update(flaky)
        self._passed.update(found["fail_to_pass"], found["pass_to_pass"])
        if not (found["fail_to_pass"] or found["problem"]):
            found["problem"] = "the tests that fail at the start and pass with the solution are flaky"
        return found


def _paths(tests: Collection[str]) -> set[str]:
    return {test.partition("::")[0] for test in tests}


def _command_for(environment: Environment, files: Collection[str], paths: set[str]) -> str | None:
    """Returns a command that runs only these files' tests, if there is one."""
    if environment.some_files and all(
        path in files and re.search(environment.runnable, path) for path in paths
    ):
        return f"{environment.some_files} {shlex.join(sorted(paths))}"
    return None


def _moved(once: LearnedTests, again: LearnedTests) -> set[str]:
    """Returns the tests of the first lists that are not in the same list the second time."""
    return {test for key in ("fail_to_pass", "pass_to_pass") for test in set(once[key]) - set(again[key])}
