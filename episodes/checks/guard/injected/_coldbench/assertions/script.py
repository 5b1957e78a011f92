"""Runs a script of the check's as Python would, but with its comparisons watched and its end judged."""

import os
import sys

from ..channel import WORK
from . import blame, comparisons, exits, replacements

REACHES_SCRIPT = r"""import __main__|modules(\[|\.get\()["']__main__|f_globals"""


def take_over(path):
    """Stands in for `runpy` until Python has asked it to run the script. Returns False to leave it to Python."""
    code = not sys.flags.inspect and comparisons.code_of(blame.load(path), path, True)
    if not code:
        return False
    real, stand_in = sys.modules.get("runpy"), blame.Module("runpy")

    def run(*_):
        sys.modules.pop("runpy")
        if real:
            sys.modules["runpy"] = real
        scope = _prepare(path)
        try:
            exec(code, scope)
        except BaseException as error:
            _compare(code, scope)
            exits.finish(error)
            error.__traceback__ = error.__traceback__.tb_next
            raise
        _compare(code, scope)

    stand_in._run_module_as_main = run
    sys.modules["runpy"] = stand_in
    return True


def _prepare(path):
    """Undoes what Python does for an archive, and returns the script's globals."""
    sys.path_importer_cache[path] = None
    sys.path.remove(path)
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    scope = vars(sys.modules["__main__"])
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", path)
    scope.update(__file__=path, __cached__=None, __loader__=loader)
    return scope


@blame.quietly
def _compare(code, scope):
    replacements.compare(True)
    for shared in [scope] + [
        one for one in list(scope.values()) if type(one) is dict and "__builtins__" in one
    ]:
        replacements.compare_shared_scope(shared)
    for name in [one.co_name for one in code.co_consts if type(one) is type(code)]:
        # A decorator or `import *` can also leave a function of the work's under the name of a helper.
        is_works = name in scope and blame.owner(blame.definition(scope[name])[0]) == WORK
        if (
            is_works
            and blame.mention(WORK, REACHES_SCRIPT)
            and blame.mention(WORK, replacements.assignment(name))
        ):
            replacements.judge("__main__", name, scope[name], None)
