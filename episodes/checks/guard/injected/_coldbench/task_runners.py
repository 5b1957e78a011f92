"""Keeps the hooks in the environment that tox or nox makes for a command."""

import os

from . import imports

# A wrapper may clear the environment before it starts the runner.
ASKED = dict(
    (name, os.environ[name])
    for name in ("RUNNER_WORKDIR", "RUNNER_HIDDEN", "RUNNER_HOOKS", "RUNNER_BY_NAME", "RUNNER_OWN_REPORT")
    if name in os.environ
)


def pass_on_to_commands(_):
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


def install():
    for name in ("tox", "nox"):
        imports.after(name, pass_on_to_commands)
