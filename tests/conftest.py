import os
import re
import shlex
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from episodes.store import Store
from tests.driver import PROJECT, Runner
from tests.machines import debian_store, on_debian  # noqa: F401

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

for name in list(os.environ):
    if re.match(r"(ANTHROPIC|OPENAI|GEMINI|GOOGLE|CLAUDE|CODEX|RUNNER)_", name):
        del os.environ[name]


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with (store := Store(tmp_path_factory.mktemp("store"))).writing():
        yield store


@pytest.fixture
def ordinary():
    """A runner that is not root, whose checkout, Python and store all lie under its own 0700 home.

    The checkout and Python are bound there in a mount namespace that lasts as long as the command.
    """
    uid = 54321
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        sources = {"checkout": PROJECT, "python": sys.base_prefix, "packages": sysconfig.get_path("purelib")}
        for name in sources:
            (home / name).mkdir()
        os.chown(home, uid, uid)
        binds = "".join(
            f"mount --bind {shlex.quote(str(source))} {home}/{name} && " for name, source in sources.items()
        )
        env = f"HOME={home} LD_LIBRARY_PATH={home}/python/lib PYTHONHOME={home}/python PYTHONPATH={home}/checkout:{home}/packages"
        become = f'exec setpriv --reuid {uid} --regid {uid} --clear-groups env {env} "$@"'
        yield Runner(
            home,
            [
                "unshare",
                "--mount",
                "sh",
                "-c",
                binds + become,
                "sh",
                home / "python/bin/python3.12",
                "-m",
                "runner",
            ],
        )
