"""Records the results of unittest."""

import os
import sys

from ..task_runners import ASKED
from .files import note_subtest, record, row, spellings
from .processes import is_inside_a_test, mark_output


def unittest_row(test, status, message=""):
    case = getattr(test, "test_case", test)  # of a sub-test
    module = type(case).__module__
    path = getattr(sys.modules.get(module), "__file__", None)
    path = os.path.abspath(path) if path and not module.startswith("unittest.") else ""
    kind = "load" if status == "failed" and module == "unittest.loader" else "test"
    found = row(test.id(), status, message, file=path, kind=kind)
    if path and test.id().startswith("__main__."):  # every script has that name
        found.update(name=spellings(path)[0] + "::" + test.id()[9:].replace(".", "::", 1), local_id=test.id())
    if ASKED.get("RUNNER_OWN_REPORT"):  # a verbose log names a test by its docstring
        found["aliases"] = str(getattr(case, "_testMethodDoc", None) or "").strip().splitlines()[:1]
    return found


def unittest_rows(result):
    rows = list(getattr(result, "_runner_passed", ()))
    rows += [
        unittest_row(test, "skipped", str(why)) for test, why in result.skipped + result.expectedFailures
    ]
    bad = (
        result.failures
        + result.errors
        + [(test, "unexpected success") for test in result.unexpectedSuccesses]
    )
    failed = {}
    for test, why in bad:
        case = getattr(test, "test_case", test)
        found = unittest_row(case, "failed", why)
        earlier = failed.get(found["name"], {})
        if "subtests" in earlier:
            found["subtests"] = earlier["subtests"]
        failed[found["name"]] = found
        if case is not test:
            note_subtest(found, subtest_label(test, case), why)
    return rows + list(failed.values())


def subtest_label(test, case):
    try:
        return test.id()[len(case.id()) :].strip()
    except Exception:  # it calls `repr` on the sub-test's parameters, which may be the work's
        return ""


def watch_unittest(unittest):
    active, outermost = [], {}

    def around(owner, method, allowed, after):
        real = getattr(owner, method)

        def watched(*args, **more):
            if active not in allowed or (not active and is_inside_a_test()):
                return real(*args, **more)
            record("unittest", "began")
            mark_output()
            active.append(method)
            outermost[method] = args[0]
            os.environ["RUNNER_TESTING"] = "1"
            try:
                return after(real(*args, **more))
            except Exception as error:
                if active == ["__init__"]:  # while it was importing the tests
                    record("unittest", row("(unittest)", "failed", repr(error), kind="load"), "ended")
                raise
            finally:
                active.pop()
                if not active:
                    os.environ.pop("RUNNER_TESTING", None)

        setattr(owner, method, watched)

    def finish(result):
        if hasattr(result, "failures"):
            record("unittest", *(unittest_rows(result) + ["ended"]))
        return result

    def success(self, test):
        self.__dict__.setdefault("_runner_passed", []).append(unittest_row(test, "passed"))

    def program(self):
        # A run that starts while the tests are being imported is not the check's own.
        if active == ["__init__"] and self is outermost["__init__"]:
            active[0] = "loaded"
        return run_tests(self)

    run_tests, unittest.TestProgram.runTests = unittest.TestProgram.runTests, program
    unittest.TestResult.addSuccess = success
    around(unittest.TestProgram, "__init__", [[]], lambda nothing: nothing)
    around(unittest.TextTestRunner, "run", [[], ["loaded"]], finish)
