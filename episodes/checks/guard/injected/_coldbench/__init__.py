"""Coldbench's hooks in every Python process of a check. They run in the task's own Python, however old."""

import os

from . import access, assertions, task_runners


def install():
    access.install()
    task_runners.install()
    if os.path.isdir(os.path.join(os.path.dirname(__file__), "records")):  # only a `tests` check has it
        from . import records

        records.install()
    assertions.install()
