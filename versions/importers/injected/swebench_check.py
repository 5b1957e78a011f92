"""Runs tests.sh, and writes a JUnit report in which the tests have the ids that SWE-bench's lists give them.

Those ids are pieces of a runner's log, accidents included, so they can only be found in the log. This runs in the
task's own Python, which may be as old as 3.5.
"""

import json
import os
import re
import select
import subprocess
import sys
from xml.etree import ElementTree

HERE = os.path.dirname(os.path.abspath(__file__))
MARK = "\n>>>>> The tests begin\n"
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
PYTEST_WORDS = {"PASSED": PASSED, "XFAIL": PASSED, "FAILED": FAILED, "ERROR": FAILED, "SKIPPED": SKIPPED}
PYTEST_WORD = "(%s)" % "|".join(PYTEST_WORDS)
DJANGO_WORDS = {"ok": PASSED, "OK": PASSED, " OK": PASSED, "FAIL": FAILED, "ERROR": FAILED}


def pytest_results(lines):
    """Each reader yields a status and the spellings of its test's id. With no spelling, no id is known."""
    for line in lines:
        line = re.sub(r"\x1b\[[\d;]*m", "", line).rstrip()
        summary = re.match(PYTEST_WORD + r"\s+(.+)", line)
        verbose = re.match(r"(\S+::.*\S)\s+" + PYTEST_WORD + r"(\s+\[ *\d+%\])?$", line)
        if summary and not re.match(r"SKIPPED \[\d+\]", line):
            yield PYTEST_WORDS[summary.group(1)], pytest_spellings(summary.group(2), summary.group(1))
        elif verbose:
            yield PYTEST_WORDS[verbose.group(2)], pytest_spellings(verbose.group(1), "PASSED")


def pytest_spellings(text, word):
    """Most lists cut an id at its first space, so that one id may stand for several tests."""
    whole = " ".join(text.split())
    cut = whole.split(" ")[0]
    without_reason = whole if word == "PASSED" else whole.split(" - ")[0]
    buttons = cut.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3")
    spellings = [without_reason, whole, cut, buttons]
    if "[" in cut and "]" in cut:  # some lists end at the last bracket, and keep only the end of a path
        name, _, parameters = cut[: cut.rindex("]")].partition("[")
        if re.match(r"/(?!/)[^*]*$", parameters):
            parameters = parameters[parameters.rindex("/") :]
        spellings.append("%s[%s]" % (name, parameters))
    return spellings


def django_results(lines):
    """An id is what stands before the dots: the test's name, or the first line of its docstring."""
    waiting = None  # a test whose own output has pushed its verdict to a later line
    for line in map(str.strip, lines):
        name, dots, word = line.rpartition(" ... ")
        if dots and word in DJANGO_WORDS:
            after_a_migration = [name.partition("...")[2].strip()] if name.startswith("Applying ") else []
            yield DJANGO_WORDS[word], [name] + after_a_migration
            waiting = line.partition(" ... ")[0] if DJANGO_WORDS[word] == PASSED else None
        elif " ... skipped" in line:
            yield SKIPPED, [line.partition(" ... skipped")[0]]
            waiting = None
        elif dots or line.endswith(" ..."):
            waiting = (line + " ").partition(" ... ")[0]
        elif line.startswith("ok") and waiting:
            yield PASSED, [waiting]
        elif line.startswith(("FAIL:", "ERROR:")):
            yield FAILED, []
        if re.match(r"(FAIL|ERROR)$|Ran \d+ tests? in ", line):
            waiting = None


def sympy_results(lines):
    """An id is the name of a function, without its file."""
    seen = set()
    for line in map(str.strip, lines):
        result = re.match(r"(test_\S*)(?: .*)? (ok|F|E)(\s+\[(OK|FAIL)\])?$", line)
        if result:
            # The lists were made without the last test of a file, so it never overrules one of the same name.
            ids = [] if result.group(3) and result.group(1) in seen else [result.group(1)]
            seen.add(result.group(1))
            yield PASSED if result.group(2) == "ok" else FAILED, ids
        elif re.match(r"_* ?\S+\.py:\S+ ?_*$", line):  # the heading of a traceback
            yield FAILED, []


READERS = {"pytest": pytest_results, "django": django_results, "sympy": sympy_results}


def last_words(results):
    """Returns each test's last result, with failures at the end, so that they decide an id that tests share."""
    last = {}
    for status, spellings in results:
        last[spellings[0] if spellings else status] = status, spellings
    return sorted(last.values(), key=lambda result: (PASSED, SKIPPED, FAILED).index(result[0]))


def statuses(log, exit_code, listed):
    """Returns each test's status by its id, which is the listed one where there is one."""
    results = last_words(READERS[listed["runner"]](log.split("\n")))
    if exit_code and FAILED not in [status for status, _ in results]:
        print(
            "The runner exited with %d and no test ended as failed, so its log is not believed." % exit_code
        )
        return {}
    may_skip = set(listed["pass_to_pass"]) - set(listed["fail_to_pass"])
    wanted, found = may_skip | set(listed["fail_to_pass"]), {}
    for status, spellings in results:
        spellings = [re.sub("[\x00-\x1f\ufffe\uffff]", "\ufffd", name) for name in spellings if name]
        for name in wanted.intersection(spellings) or spellings[:1]:
            found[name] = PASSED if status == SKIPPED and name in may_skip else status
    for name in wanted.difference(found):  # said outright, so that no test with a similar id is taken for it
        found[name] = None
    return found


def write_report(path, found):
    suite = ElementTree.Element("testsuite")
    for name, status in sorted(found.items()):
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if status != PASSED:
            why = "See the check's output." if status else "The log shows no result with this id."
            ElementTree.SubElement(case, "skipped" if status == SKIPPED else "failure", message=why)
    ElementTree.ElementTree(suite).write(path, encoding="utf-8")


def run_tests():
    """Passes the output on as it comes. A process that a test leaves behind is not waited for."""
    command = ["bash", os.path.join(HERE, "tests.sh")]
    env = dict(
        os.environ, PYTHONUSERBASE="/nonexistent"
    )  # so that Python loads nothing from the agent's home
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env)
    chunks = []
    while True:
        has_ended = process.poll() is not None
        is_ready = select.select([process.stdout], [], [], 0 if has_ended else 0.1)[0]
        chunk = os.read(process.stdout.fileno(), 1 << 20) if is_ready else b""
        chunks.append(chunk)
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
        if has_ended or (is_ready and not chunk):  # one read empties a pipe
            return re.sub(r"\r\n?", "\n", b"".join(chunks).decode("utf-8", "replace")), process.wait()


def main():
    with open(os.path.join(HERE, "listed.json")) as file:
        listed = json.load(file)
    log, exit_code = run_tests()
    write_report(sys.argv[1], statuses(log.partition(MARK)[2], exit_code, listed))
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
