"""Loaded as sitecustomize in a check's jail, to record the results of pytest and unittest in the reports folder.

It runs in the task's own Python, however old. `records.py` describes the format.
"""

import os
import sys

REPORTS = "/run/runner-reports/"
JUNIT_OPTION = "--junitxml=" + REPORTS + "pytest.xml"
MAX_MESSAGE = 2000
STARTS, OPENS, CLOSES = "^<>"  # see `outside.py`
# A wrapper may clear the environment before it starts the runner.
ASKED = dict(
    (name, os.environ[name])
    for name in ("RUNNER_WORKDIR", "RUNNER_HIDDEN", "RUNNER_HOOKS", "RUNNER_BY_NAME", "RUNNER_OWN_REPORT")
    if name in os.environ
)
WORKDIR, HIDDEN = ASKED.get("RUNNER_WORKDIR", "") + "/", ASKED.get("RUNNER_HIDDEN", "") + "/"


def append(name, *values):
    lines = []
    if values:  # most processes write nothing, and needn't import it
        import json

        lines = [json.dumps(value) + "\n" for value in values]
    try:
        with open(REPORTS + name, "a") as file:
            file.write("".join(lines))
    except PermissionError:  # the printed results count instead
        pass


def record(runner, *values):
    append("%s-%d.jsonl" % (runner, os.getpid()), *values)


def ancestors():
    """Returns the ids of the processes above this one, nearest first."""
    found, pid = [], os.getppid()
    try:
        while pid:
            found.append(pid)
            with open("/proc/%d/stat" % pid, "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return found


def content(path):
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def is_inside_a_test():
    """Says whether a test started this process, even with an environment of its own."""
    return "RUNNER_TESTING" in os.environ or any(
        content("%s%s-%d.jsonl" % (REPORTS, runner, pid)).endswith(b'"began"\n')
        for pid in ancestors()
        for runner in ("pytest", "unittest")
    )


def check_streams():
    """Returns the pipes that take the check's output: those that its first process can write to."""
    ours = [
        pid for pid in [os.getpid()] + ancestors() if b"RUNNER_HOOKS=" in content("/proc/%d/environ" % pid)
    ]
    try:
        folder = "/proc/%d/fd/" % ours[-1]
        links = [folder + fd for fd in os.listdir(folder) if os.path.lexists(folder + fd)]
        streams = [os.readlink(link) for link in links if os.lstat(link).st_mode & 0o200]
    except (OSError, IndexError):
        return []
    return [name for name in streams if name.startswith("pipe:")]


def target_of(fd):
    try:
        return os.readlink("/proc/self/fd/%d" % fd)
    except OSError:
        return "unknown"


def mark(fd, text):
    """Writes a mark that names this process."""
    os.write(fd, b"\xf8runner" + ("%s%08d" % (text, os.getpid())).encode())


marked = []  # the process whose output is marked off


def mark_output():
    """Marks off all that this process prints, as the work may be printing it."""
    import atexit
    import re

    if marked:
        return
    marked.append(os.getpid())
    streams, copies, files = check_streams(), [], []
    for fd in (1, 2):
        target = target_of(fd)
        if target in streams:
            copies.append(os.dup(fd))
            mark(fd, OPENS)
        elif os.path.isfile(target):
            files.append(target)
        elif target != os.devnull:
            append("unittest.relayed")

    def close():
        if marked != [os.getpid()]:
            return
        try:
            for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                if not getattr(stream, "closed", True):
                    stream.flush()
            for fd in copies:
                if target_of(fd) in streams:
                    mark(fd, CLOSES)
            for path in files:
                with open(path, "rb") as file:
                    if any(re.match(rb" *(not )?ok\b|1\.\.\d|TAP version|Bail out", line) for line in file):
                        append("unittest.relayed")
        except Exception:  # the tests may have closed or replaced anything
            append("unittest.relayed")

    atexit.register(close)


def row(name, status, message="", **more):
    if status == "failed" and "RUNNER_CTEST" in os.environ:  # CTest counts the failure, unless it expects one
        more["kind"] = "group"
    return dict(more, name=name, status=status, message=message[-MAX_MESSAGE:])


def spellings(path):
    """Returns the ways in which an id can name a file, best first."""
    paths = [path[len(WORKDIR) :], path] if path.startswith(WORKDIR) else [path]
    return paths + ([path[len(HIDDEN) :]] if path.startswith(HIDDEN) else [])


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

    def pytest_runtest_protocol(self, item):
        self.files[item.nodeid] = str(getattr(item, "path", None) or item.fspath)
        self.unfinished = item.nodeid

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.put(report.nodeid, "failed", str(report.longrepr))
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


def unittest_row(test, status, message=""):
    case = getattr(test, "test_case", test)  # of a sub-test
    module = type(case).__module__
    path = getattr(sys.modules.get(module), "__file__", None)
    path = os.path.abspath(path) if path and not module.startswith("unittest.") else ""
    kind = "load" if status == "failed" and module == "unittest.loader" else "test"
    found = row(test.id(), status, message, file=path, kind=kind)
    if path and test.id().startswith("__main__."):  # every script has that name
        found.update(name=spellings(path)[0] + "::" + test.id()[9:].replace(".", "::", 1), local_id=test.id())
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
    failed = [unittest_row(getattr(test, "test_case", test), "failed", why) for test, why in bad]
    return rows + list(dict((one["name"], one) for one in failed).values())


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


def note_skips(*kinds):
    """Notes the file of the test that is skipped, and the file that raises the skip."""

    def files_on_the_stack():
        frame, files = sys._getframe(2), []
        while frame:
            path = os.path.abspath(frame.f_code.co_filename)
            if frame.f_code.co_filename.startswith("<"):
                pass
            elif path.startswith((WORKDIR, HIDDEN)) and "-packages/" not in path:
                files.append(path)
            elif files and any(runner in path for runner in ("/_pytest/", "/pluggy/", "/unittest/")):
                break
            frame = frame.f_back
        return files

    def watch(kind):
        real = kind.__init__

        def init(self, *args, **more):
            files = files_on_the_stack()
            if files and files[0] != files[-1]:
                append("%d.skips" % os.getpid(), [files[-1], files[0]])
            real(self, *args, **more)

        kind.__init__ = init

    for kind in filter(None, kinds):
        watch(kind)


def pass_on_to_commands(_):
    """Keeps the hooks in the environment that tox or nox makes for a command."""
    import json
    import subprocess

    real = subprocess.Popen.__init__

    def init(self, *args, **more):
        if more.get("env") is not None:
            env = more["env"] = dict(more["env"], **ASKED)
            for name, separator, ours in json.loads(ASKED.get("RUNNER_HOOKS", "[]")):
                if separator and ours not in env.get(name, ""):
                    env[name] = separator.join(filter(None, (ours, env.get(name))))
                env.setdefault(name, ours)
        real(self, *args, **more)

    subprocess.Popen.__init__ = init


class Finder:
    """Calls a hook with its module, once that is imported."""

    hooks = {
        "unittest": watch_unittest,
        "unittest.case": lambda module: note_skips(module.SkipTest),
        "_pytest.main": Pytest.watch,
        "_pytest.config.exceptions": Pytest.watch_usage,
        "_pytest.outcomes": lambda module: note_skips(module.Skipped, getattr(module, "XFailed", None)),
        "tox": pass_on_to_commands,
        "nox": pass_on_to_commands,
    }

    def find_spec(self, name, path=None, target=None):
        if name == "_pytest.setupplan":  # only a pytest that is starting imports its built-in plugins
            Pytest.start()
        hook = self.hooks.get(name)  # `python -m` looks a module up once before it imports it
        if hook:
            from importlib.machinery import PathFinder

            spec = PathFinder.find_spec(name, path)
            if spec and spec.loader:
                load = spec.loader.exec_module
                spec.loader.exec_module = lambda module: (load(module), hook(module))[0]
            return spec


if sys.version_info[0] > 2 and not hasattr(sys, "_runner_hooks"):
    sys._runner_hooks = True
    sys.meta_path.insert(0, Finder())
    append("unittest.jsonl")
    if "RUNNER_TESTING" not in os.environ:  # a script may import the work before it starts a runner
        for fd in (1, 2):
            if target_of(fd) in check_streams():
                mark(fd, STARTS)
    if __name__ == "sitecustomize":  # the toolchain's own still runs
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(__name__, [p for p in sys.path if p != os.path.dirname(__file__)])
        if spec and spec.loader:
            from importlib.util import module_from_spec

            spec.loader.exec_module(module_from_spec(spec))
