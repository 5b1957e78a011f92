"""Keeps the work from rigging a check inside the check's own process.

Every Python process loads this file as it starts, so the rest is imported only once a check's code turns up.
Until something looks wrong, only built-in modules are imported: the work may have a module of any other name.
"""

import os
import sys

from .. import imports
from ..channel import CHECK, owner

PID = os.getpid()
ENVIRONMENT = dict(os.environ)
_external = sys.modules["_frozen_importlib_external"]


def part(name):
    """Returns a module of this package. `exits` comes first, to be in place before the work is imported."""
    __import__(__name__ + ".exits")
    return __import__(__name__ + "." + name, fromlist=["_"])


def is_check(path):
    return owner(os.path.abspath(path)) == CHECK


def watch_imports():
    loader = _external.SourceFileLoader
    real = loader.get_code

    def get_code(self, fullname):
        if type(self) is loader and isinstance(self.path, str) and is_check(self.path):
            return part("comparisons").code_of_module(self.path) or real(self, fullname)
        return real(self, fullname)

    loader.get_code = get_code


def watch_script():
    """Python asks the path hooks whether its script is an archive, and if it is, leaves it to `runpy`."""

    def path_hook(path):
        if sys._getframe().f_back is None:  # it is the last hook, so Python has no other left to ask
            sys.path_hooks.remove(path_hook)
            if os.path.isfile(path) and is_check(path) and part("script").take_over(path):
                return path_hook
        raise ImportError

    sys.path_hooks.append(path_hook)


def watch_module():
    import runpy

    real = runpy._run_code

    def run(*args, **more):
        runpy._run_code = real
        try:
            return real(*args, **more)
        except BaseException as error:
            if __name__ + ".exits" in sys.modules:
                part("exits").finish(error)
            raise

    runpy._run_code = run


def install():
    watch_imports()
    first = getattr(sys, "argv", ["script"])[0]  # not yet set before Python 3.8
    if first == "-m":
        watch_module()
    elif first not in ("", "-", "-c"):
        watch_script()
    imports.after("unittest", lambda module: part("unittest_hooks").watch(module))
    imports.after("_pytest.assertion.rewrite", lambda module: part("pytest_hooks").watch_rewriting(module))
    imports.after("_pytest.config", lambda module: part("pytest_hooks").watch_sessions(module))
