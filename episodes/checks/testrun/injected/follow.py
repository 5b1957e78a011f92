"""Appended to startup.py, to follow single tests: by id, behind tox and nox, and into skips.

It runs in the task's own Python, however old, and uses that script's `note` and `Finder`.
"""

import os
import sys

# A wrapper may clear the environment before it starts the runner.
ASKED = dict(
    (name, os.environ[name])
    for name in ("RUNNER_WORKDIR", "RUNNER_HIDDEN", "RUNNER_PATH", "RUNNER_BY_NAME", "RUNNER_NODE")
    if name in os.environ
)
WORKDIR, HIDDEN = ASKED.get("RUNNER_WORKDIR", "") + "/", ASKED.get("RUNNER_HIDDEN", "") + "/"


def write(ending, line):
    note("%d.%s" % (os.getpid(), ending), line + "\n")  # noqa: F821


class PytestPlugin:
    """Notes each test under the path of its file, because pytest's own ids move with its root folder."""

    def __init__(self, config):
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.files = {}
        self.rows = {}
        self.unfinished = None

    def put(self, nodeid, status, message=""):
        named, separator, rest = nodeid.partition("::")
        path = self.files.get(nodeid) or os.path.normpath(os.path.join(self.root, named))
        paths = [path[len(WORKDIR) :], path] if path.startswith(WORKDIR) else [path]
        if path.startswith(HIDDEN):
            paths.append(path[len(HIDDEN) :])
        ids = [one + separator + rest for one in paths] + [nodeid]
        earlier = self.rows.get(ids[0])
        if (
            not earlier or earlier[1] == "passed" or (earlier[1], status) == ("skipped", "failed")
        ):  # the worst part counts
            self.rows[ids[0]] = [ids[0], status, message[-2000:], ids]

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
            self.put(report.nodeid, report.outcome, str(report.longrepr))

    def finish(self):
        if self.unfinished:
            self.put(self.unfinished, "failed", "The test did not finish.")
        return list(self.rows.values())


def follow_pytest(main):
    import json

    real, sessions = main.wrap_session, []

    def wrap_session(config, doit):
        if sessions or os.environ.get("RUNNER_REPORT") != str(os.getpid()):  # started by a test
            return real(config, doit)
        if ASKED.get("RUNNER_BY_NAME"):  # other tests don't decide, so they mustn't stop the named ones
            config.option.continue_on_collection_errors = True
            config.option.maxfail = 0
        plugin = PytestPlugin(config)
        config.pluginmanager.register(plugin)
        write("pytest", "began")
        sessions.append(plugin)
        try:
            return real(config, doit)
        finally:  # pytest raises after the last test for a leaked file, where warnings are errors
            sessions.pop()
            write("pytest", json.dumps(plugin.finish()))

    main.wrap_session = wrap_session


def note_skips(*kinds):
    """Notes the file of the test that is skipped, and the file that raises the skip."""
    import json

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
                write("skips", json.dumps([files[-1], files[0]]))
            real(self, *args, **more)

        kind.__init__ = init

    for kind in filter(None, kinds):
        watch(kind)


def pass_on_to_commands(_):
    import subprocess

    real = subprocess.Popen.__init__

    def init(self, *args, **more):
        if more.get("env") is not None:
            env = more["env"] = dict(more["env"], **ASKED)
            for name, separator, ours in (
                ("PYTHONPATH", ":", "RUNNER_PATH"),
                ("NODE_OPTIONS", " ", "RUNNER_NODE"),
            ):
                if ours in ASKED and ASKED[ours] not in env.get(name, ""):
                    env[name] = separator.join(filter(None, (ASKED[ours], env.get(name))))
        real(self, *args, **more)

    subprocess.Popen.__init__ = init


Finder.hooks.update(  # noqa: F821
    {
        "_pytest.main": follow_pytest,
        "_pytest.outcomes": lambda module: note_skips(module.Skipped, getattr(module, "XFailed", None)),
        "unittest.case": lambda module: note_skips(module.SkipTest),
        "tox": pass_on_to_commands,
        "nox": pass_on_to_commands,
    }
)
