"""Loads Coldbench's hooks when Python starts in a check's jail. It is also installed as usercustomize."""

import os
import sys

HOOKS = "/run/runner/hooks"


def isolate():
    """Does the rest of what `python -I` would have done, which wrapper.sh replaced so that this file is loaded."""
    os.environ.pop("PYTHONSAFEPATH", None)
    given = [os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(":")]
    sys.path[:] = [folder for folder in sys.path if folder not in given]


def run_toolchains_own():
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec(
        __name__, [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    )
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if sys.version_info[0] > 2 and "_coldbench" not in sys.modules:
    if os.environ.pop("RUNNER_ISOLATED", None):
        isolate()
    sys.path.insert(0, HOOKS)
    import _coldbench

    sys.path.remove(HOOKS)
    _coldbench.install()
    if __name__ == "sitecustomize":
        run_toolchains_own()
