"""Loaded as sitecustomize in a check's jail, to note whether pytest or unittest reached its end.

It runs in the task's own Python, however old, and writes to the folder that `witness.FOLDER` names.
"""

import os
import sys


def note(name, line=""):
    with open("/run/runner-reports/" + name, "a") as file:
        file.write(line)


def watch_pytest(module):
    if "RUNNER_TESTING" not in os.environ and "--version" not in sys.argv:
        os.environ["RUNNER_TESTING"] = "1"
        os.environ["RUNNER_REPORT"] = str(os.getpid())
        note("%d.xml" % os.getpid())
    else:
        os.environ["RUNNER_REPORT"] = "nested"


def watch_unittest(unittest):
    import json

    active, outermost, name = [], {}, "%d.unittest" % os.getpid()

    def around(owner, method, allowed, after):
        real = getattr(owner, method)

        def watched(*args, **more):
            if active not in allowed or (not active and "RUNNER_TESTING" in os.environ):
                return real(*args, **more)
            note(name, "began\n")
            active.append(method)
            outermost[method] = args[0]
            os.environ["RUNNER_TESTING"] = "1"
            try:
                return after(real(*args, **more))
            finally:
                active.pop()
                if not active:
                    os.environ.pop("RUNNER_TESTING", None)

        setattr(owner, method, watched)

    def record(result):
        if not hasattr(result, "failures"):
            return result
        rows = [(t, "passed", "") for t in getattr(result, "_runner_passed", ())]
        rows += [(t.id(), "skipped", str(why)) for t, why in result.skipped + result.expectedFailures]
        bad = (
            result.failures + result.errors + [(t, "unexpected success") for t in result.unexpectedSuccesses]
        )
        bad = dict((getattr(t, "test_case", t).id(), why) for t, why in bad)
        rows += [(t, "failed", why[-2000:]) for t, why in bad.items()]
        note(name, json.dumps(rows) + "\n")
        return result

    def success(self, test):
        self.__dict__.setdefault("_runner_passed", []).append(test.id())

    def program(self):
        # A run that starts while the tests are being imported is not the check's own.
        if active == ["__init__"] and self is outermost["__init__"]:
            active[0] = "loaded"
        return run_tests(self)

    run_tests, unittest.TestProgram.runTests = unittest.TestProgram.runTests, program
    unittest.TestResult.addSuccess = success
    around(unittest.TestProgram, "__init__", [[]], lambda nothing: nothing)
    around(unittest.TextTestRunner, "run", [[], ["loaded"]], record)


class Finder:
    # Only a pytest that is starting a session imports its built-in plugins.
    hooks = {"unittest": watch_unittest, "_pytest.setupplan": watch_pytest}

    def find_spec(self, name, path=None, target=None):
        hook = self.hooks.get(name)  # `python -m` looks a module up once before it imports it
        if hook is watch_pytest:
            self.hooks.pop(name)(None)
        elif hook:
            from importlib.machinery import PathFinder

            spec = PathFinder.find_spec(name, path)
            if spec and spec.loader:
                load = spec.loader.exec_module
                spec.loader.exec_module = lambda module: (load(module), hook(module))[0]
            return spec


if sys.version_info[0] > 2 and not hasattr(sys, "_runner_witness"):
    sys._runner_witness = True
    sys.meta_path.insert(0, Finder())
    note("python")
    if __name__ == "sitecustomize":  # the toolchain's own still runs
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(__name__, [p for p in sys.path if p != os.path.dirname(__file__)])
        if spec and spec.loader:
            from importlib.util import module_from_spec

            spec.loader.exec_module(module_from_spec(spec))
