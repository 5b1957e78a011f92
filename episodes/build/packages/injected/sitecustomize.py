"""Gives the Python of a harness or an MCP server its own packages, and keeps the task's away from it."""

import os
import site
import sys

runtime = os.path.dirname(sys.prefix)
# It runs with -E, since PYTHONPATH also names the task's packages, which may be for another Python.
of_the_task = os.environ.get("RUNNER_TASK_PYTHONPATH", "").split(":")
asked = os.environ.get("PYTHONPATH", "").split(":")
sys.path[:0] = [os.path.abspath(folder) for folder in asked if folder and folder not in of_the_task]
site.addsitedir(f"{runtime}-local/pip")
site.addsitedir(f"{runtime}/pip")
sys.executable = f"{runtime}/bin/harness-python"  # with this, a program starts more of its own Python
