"""The Test Anything Protocol, with sub-tests as Node and Vitest nest them."""

import re
import textwrap
from typing import NamedTuple

from episodes.checks.testrun.parsers.printed import node
from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Suites, Test, counted

PLAN = "(plan)"  # the name of the failure that stands for tests that are missing
_POINT = re.compile(r"( *)(not )?ok(?: (\d+))?(?: -)?(?: (.*))?")
_SUITE = re.compile(r"( *)(?:# Subtest: (.+)|(?:not )?ok \d+ - (.+?)(?: # .*)? \{)")  # Node's, or Vitest's
_PLAN = re.compile(r"^1\.\.(\d{1,9})(?: .*)?$", re.M)
_DIRECTIVE = re.compile(r"(?<!\\)# *(skip|todo)", re.I)


def parse(text: str) -> Report | None:
    plans = _PLAN.findall(text)
    if not plans and not re.search(r"^TAP version \d", text, re.M):
        return None
    from_node = "\n# duration_ms " in text
    tests: list[Test] = []
    parents: list[Test] = []
    outermost = depth = last_failure = 0
    for indent, negated, title, notes, suites in _points(text):
        outermost += not indent
        name = re.split(r"(?<!\\)# ", title)[0].strip() or f"test {len(tests) + 1}"
        status = SKIPPED if _DIRECTIVE.search(title) else FAILED if negated else PASSED
        is_suite = "type: 'suite'" in map(str.strip, notes)
        group = indent < depth or title.endswith("{") or is_suite
        explained = title.endswith("{") or last_failure > indent
        depth = indent
        if status == FAILED or indent < last_failure:
            last_failure = indent
        if group and (status == PASSED or (status == FAILED and explained)):
            if from_node and not is_suite:
                parents.append(Test(name, status, "", (suites + name, name)))
            continue
        if from_node and status == PASSED and not indent and node.FILE.fullmatch(name):
            tests.append(Test(name, SKIPPED, node.NO_TESTS))
        else:
            message = textwrap.dedent("\n".join(notes)) if status == FAILED else ""
            tests.append(Test(name, status, message, (suites + name, name)))
    stopped = not plans or sum(map(int, plans)) != outermost or re.search(r"^ *Bail out!", text, re.M)
    if stopped or (re.search(r"^not ok .*\{$", text, re.M) and not counted(tests).failed):
        tests.append(Test(PLAN, FAILED, "The tests that ran are not those that were planned."))
    return counted(tests)._replace(parents=tuple(parents))


class _Point(NamedTuple):
    indent: int
    negated: bool
    title: str
    notes: list[str]
    suites: str  # the beginning of its id


def _points(text: str) -> list[_Point]:
    points: list[_Point] = []
    closer, suites = None, Suites()
    for line in text.split("\n"):
        if closer:  # inside YAML, where a message may look like a result
            if line == closer:
                closer = None
            else:
                points[-1].notes.append(line.rstrip())
            continue
        if match := _POINT.fullmatch(line):
            indent = len(match[1])
            points.append(_Point(indent, bool(match[2]), match[4] or "", [], suites.ids(indent, "")[0]))
        elif points and line.startswith(" ") and line.strip() == "---":
            closer = line.replace("---", "...")
        if match := _SUITE.fullmatch(line):
            suites.enter(len(match[1]), match[2] or match[3])
    return points
