"""Follows pytest: what its tests compare, which plugins the work registers, and how its session ends."""

import _ast
import sys

from ..channel import CHECK, WORK, report
from . import blame, checkpoints, comparisons, exits, must_fail, replacements

# The modules that a test's result goes through.
MACHINERY = (
    "_pytest.main _pytest.nodes _pytest.python _pytest.reports _pytest.runner _pytest.skipping _pytest.unittest "
    "pluggy._callers pluggy._hooks pluggy._manager pluggy._result"
)
ASSERTIONS = "_pytest.outcomes _pytest.python_api _pytest.raises _pytest.approx"
DECIDING_HOOKS = (
    "pytest_collection_modifyitems pytest_pycollect_makeitem pytest_pyfunc_call pytest_runtest_call "
    "pytest_runtest_logreport pytest_runtest_makereport pytest_runtest_protocol pytest_runtest_setup "
    "pytest_runtestloop pytest_sessionfinish"
)


def watch_rewriting(rewrite):
    """Adds to pytest's own rewriting, and leaves the explanation of a failure as it is."""
    if blame.owner(rewrite.__file__):  # pytest is the work
        return
    rewriter = rewrite.AssertionRewriter
    run, visit, write = rewriter.run, rewriter.visit_Compare, rewrite._write_pyc

    def is_check(self):
        return blame.owner(str(self.module_path or "")) == CHECK

    def run_on_module(self, module):
        if is_check(self):
            blame.quietly(blame.load)(str(self.module_path), getattr(self, "source", None))
            comparisons.rewrite(module, skips_asserts=True)
        return run(self, module)

    def visit_compare(self, node):
        result = visit(self, node)
        last = self.statements[-1]
        if type(getattr(last, "value", None)) is _ast.Compare and is_check(self):
            last.value = comparisons.watched(comparisons.at(node, last.value))
        return result

    def write_pyc(state, code, *args):
        # A pytest without these hooks couldn't run that code.
        return blame.owner(code.co_filename) != CHECK and write(state, code, *args)

    rewriter.run, rewriter.visit_Compare, rewrite._write_pyc = run_on_module, visit_compare, write_pyc


class Plugin:
    def __init__(self):
        self.session = None
        self.machinery = []
        self.is_work_a_plugin = False

    def take_snapshots(self):
        for name in MACHINERY.split():
            replacements.watch(self.machinery, sys.modules.get(name))
        replacements.seldom.extend(self.machinery)
        for name in ASSERTIONS.split():
            replacements.watch(replacements.seldom, sys.modules.get(name), must_fail.pytest_passes)
        if "pytest" in sys.modules:
            names = ["raises", "approx", "fail"]
            snapshot = replacements.Snapshot("pytest", sys.modules["pytest"], must_fail.pytest_passes, names)
            replacements.often.append(snapshot)

    def meet(self, plugin, manager):
        """Reports a plugin that the work registers by itself. One that the check loads may change pytest."""
        hooks = [
            (caller.name, blame.definition(one.function))
            for caller in manager.get_hookcallers(plugin) or ()
            for one in caller.get_hookimpls()
            if one.plugin is plugin
        ]
        files = [file for _, (file, _) in hooks] + [getattr(plugin, "__dict__", {}).get("__file__")]
        if self.is_work_a_plugin or not any(blame.owner(file) == WORK for file in files):
            return
        calls = blame.stack(sys._getframe())
        if self.session and calls and blame.owner(calls[0][0]) == WORK:
            for name, place in hooks:
                if name in DECIDING_HOOKS.split() and blame.has_check():
                    report("replaced_assertion", name, *place)
        else:
            self.is_work_a_plugin = True
            replacements.seldom[:] = [one for one in replacements.seldom if one not in self.machinery]

    def pytest_plugin_registered(self, plugin, manager):
        blame.quietly(self.meet)(plugin, manager)

    def pytest_sessionstart(self, session):
        self.session = session

    def pytest_collection_finish(self, session):
        for parent in {id(item.parent): item.parent for item in session.items}.values():
            _meet(parent)
        replacements.compare(True)

    def pytest_runtest_makereport(self, item, call):
        if call.when == "teardown":
            checkpoints.passed_by(_file_of(item))
        elif call.excinfo is not None:
            _note(call.excinfo.value)
        elif call.when == "call":
            exits.Run.has_passed_a_test = True
            if getattr(item, "_testcase", None) and blame.owner(_file_of(item)) == CHECK:
                blame.quietly(replacements.compare_case)(item._testcase)

    def pytest_collectreport(self, report):
        """A module that is skipped as it loads leaves only the place of the skip."""
        if report.skipped and type(report.longrepr) is tuple and not exits.IS_TESTS_CHECK:
            file, line = report.longrepr[:2]
            if blame.owner(str(file)) == WORK:
                exits.Run.skip = [(blame.absolute(str(file)), line)]

    def pytest_keyboard_interrupt(self, excinfo):
        if getattr(excinfo.value, "returncode", None) == 0:
            exits.leave(blame.traceback(excinfo.value))

    def pytest_sessionfinish(self, session):
        replacements.compare(True)
        for item in () if self.is_work_a_plugin else getattr(session, "items", ()):
            _compare_item(item)
        exits.end_tests()
        exits.Run.is_in_runner, exits.Run.has_failed = False, bool(session.testsfailed)


def _file_of(node):
    return str(getattr(node, "path", None) or node.fspath)


@blame.quietly
def _meet(parent):
    checkpoints.meet(_file_of(parent), parent.module, parent.cls)


@blame.quietly
def _compare_item(item):
    """Judges a function of the work's that stands in for the check's own on a collected test."""
    for name in ("_obj", "runtest"):
        function = vars(item).get(name)
        if type(function) is blame.Function and blame.owner(function.__code__.co_filename) == WORK:
            own = getattr(item.cls or item.module, item.originalname or item.name)
            if blame.owner(blame.definition(own)[0]) == CHECK:
                replacements.judge("Function", name, function, None)


def _note(error):
    if type(error).__name__ in ("Skipped", "XFailed", "SkipTest"):
        exits.note_skip(error)


def watch_sessions(config):
    """Adds the plugin to the first configuration. Any later one is a test's."""
    if blame.owner(config.__file__):
        return
    get_config, prepare = config.get_config, config._prepareconfig

    def get_first_config(*args, **more):
        config.get_config = get_config
        made = get_config(*args, **more)
        _start(made)
        return made

    def prepare_first_config(*args, **more):
        config._prepareconfig = prepare
        try:
            return prepare(*args, **more)
        except SystemExit as error:  # while a conftest.py imports the work
            if not error.code:
                exits.leave(blame.traceback(error))
            raise

    config.get_config, config._prepareconfig = get_first_config, prepare_first_config


@blame.quietly
def _start(config):
    if not exits.Run.is_in_runner:
        plugin = Plugin()
        plugin.take_snapshots()
        config.pluginmanager.register(plugin, "coldbench-assertions")
        exits.Run.is_in_runner = True
