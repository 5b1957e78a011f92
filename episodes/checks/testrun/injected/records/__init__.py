"""Records the results of pytest and unittest. In the jail, this is a part of the package `_coldbench`."""

from .. import imports
from . import files, processes


def on_pytest_start():
    from .of_pytest import Pytest

    Pytest.start()


def on_pytest_main(main):
    from .of_pytest import Pytest

    Pytest.watch(main)


def on_pytest_exceptions(exceptions):
    from .of_pytest import Pytest

    Pytest.watch_usage(exceptions)


def on_outcomes(module):
    from .skips import note_skips

    note_skips(*(getattr(module, name, None) for name in ("SkipTest", "Skipped", "XFailed")))


def on_unittest(unittest):
    from .of_unittest import watch_unittest

    watch_unittest(unittest)


def install():
    """Most processes run no tests, so each runner's part is imported only with that runner."""
    imports.before("_pytest.setupplan", on_pytest_start)  # only a pytest that is starting imports its plugins
    imports.after("_pytest.main", on_pytest_main)
    imports.after("_pytest.config.exceptions", on_pytest_exceptions)
    imports.after("_pytest.outcomes", on_outcomes)
    imports.after("unittest.case", on_outcomes)
    imports.after("unittest", on_unittest)
    files.append("unittest.hooked")
    processes.mark_start()
