"""Records the results of pytest."""

import os
import sys

from ..task_runners import ASKED
from .files import REPORTS, note_subtest, record, row, spellings
from .processes import is_inside_a_test, mark_output

JUNIT_OPTION = "--junitxml=" + REPORTS + "pytest.xml"


class PytestPlugin:
    """Notes each test under the path of its file, because pytest's own ids move with its root folder."""

    def __init__(self, config):
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.files = {}
        self.rows = {}
        self.unfinished = None

    def put(self, nodeid, status, message="", kind="test"):
        named, separator, rest = nodeid.partition("::")
        path = self.files.get(nodeid) or os.path.normpath(os.path.join(self.root, named))
        ids = [one + separator + rest for one in spellings(path)] + [nodeid]
        earlier = self.rows.get(ids[0], {}).get("status", "passed")
        if earlier == "passed" or (earlier, status) == ("skipped", "failed"):  # the worst part counts
            self.rows[ids[0]] = row(ids[0], status, message, aliases=ids[1:], file=path, kind=kind)
        return self.rows[ids[0]]

    def pytest_runtest_protocol(self, item):
        self.files[item.nodeid] = str(getattr(item, "path", None) or item.fspath)
        self.unfinished = item.nodeid

    def pytest_runtest_logreport(self, report):
        if report.failed:
            found = self.put(report.nodeid, "failed", str(report.longrepr))
            if hasattr(report, "context"):  # of a sub-test
                note_subtest(found, subtest_label(report), str(report.longrepr))
        elif report.skipped:
            why = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected failure"
            self.put(report.nodeid, "skipped", why)
        elif report.when == "call" and report.passed:
            self.put(report.nodeid, "passed")
        if report.when == "teardown":
            self.unfinished = None

    def pytest_collectstart(self, collector):
        path = getattr(collector, "path", None) or getattr(collector, "fspath", None)
        self.files[collector.nodeid] = str(path or "")

    def pytest_collectreport(self, report):
        if not report.passed:
            self.put(report.nodeid, report.outcome, str(report.longrepr), "load" if report.failed else "test")

    def finish(self):
        if self.unfinished:
            self.put(self.unfinished, "failed", "The test did not finish.")
        return list(self.rows.values())


def subtest_label(report):
    try:
        return report.head_line[len(report.location[2]) :].strip()
    except Exception:  # it may call `repr` on the sub-test's parameters, which may be the work's
        return ""


class Pytest:
    """Follows the sessions of a pytest that no test started."""

    pid = None
    has_had_session = False
    has_unknown_option = False

    @classmethod
    def start(cls):
        if "PYTEST_ADDOPTS" in os.environ:  # that option is for a Python that doesn't load this file
            os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(JUNIT_OPTION, "")
        if not (
            is_inside_a_test() or {"-V", "-VV", "--version", "-h", "--help", "--markers"} & set(sys.argv)
        ):
            import atexit

            os.environ["RUNNER_TESTING"] = "1"
            cls.pid = os.getpid()
            record("pytest", "began")
            mark_output()
            atexit.register(cls.leave)

    @classmethod
    def leave(cls):
        if cls.pid != os.getpid() or cls.has_had_session:
            return
        if not cls.has_unknown_option:  # as when a conftest.py can't be imported
            record("pytest", row("(pytest)", "failed", "It ran no test.", kind="load"))
        record("pytest", "ended")

    @classmethod
    def watch_usage(cls, exceptions):
        def init(self, *args):
            cls.has_unknown_option = "unrecognized arguments" in str(args)
            Exception.__init__(self, *args)

        exceptions.UsageError.__init__ = init

    @classmethod
    def watch(cls, main):
        real, sessions = main.wrap_session, []

        def wrap_session(config, doit):
            if sessions or cls.pid != os.getpid():  # started by a test
                return real(config, doit)
            if ASKED.get("RUNNER_BY_NAME"):  # other tests don't decide, so they mustn't stop the named ones
                config.option.continue_on_collection_errors = True
                config.option.maxfail = 0
            plugin = PytestPlugin(config)
            config.pluginmanager.register(plugin)
            cls.has_had_session = True
            record("pytest", "began")
            sessions.append(plugin)
            try:
                return real(config, doit)
            finally:  # pytest raises after the last test for a leaked file, where warnings are errors
                sessions.pop()
                record("pytest", *(plugin.finish() + ["ended"]))

        main.wrap_session = wrap_session
