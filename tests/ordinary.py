"""Runners that are not root, whose checkout, Python and store all lie under their own 0700 home.

What they need is bound in a mount namespace that lasts as long as each command, so the host gets no new account.
"""

import contextlib
import os
import shlex
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.driver import PROJECT, Runner

UID = 54321


@contextlib.contextmanager
def ordinary_runner(with_range):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        sources = {"checkout": PROJECT, "python": sys.base_prefix, "packages": sysconfig.get_path("purelib")}
        binds = {home / name: source for name, source in sources.items()}
        for target in binds:
            target.mkdir()
        if with_range:
            (home / "passwd").write_text(
                f"{Path('/etc/passwd').read_text()}u:x:{UID}:{UID}::{home}:/bin/sh\n"
            )
            (home / "range").write_text("u:3000000:65536\n")
            binds |= {
                "/etc/passwd": home / "passwd",
                "/etc/subuid": home / "range",
                "/etc/subgid": home / "range",
            }
        os.chown(home, UID, UID)
        env = f"HOME={home} LD_LIBRARY_PATH={home}/python/lib PYTHONHOME={home}/python"
        env += f" PYTHONPATH={home}/checkout:{home}/packages"
        steps = [f"mount --bind {shlex.quote(str(source))} {target}" for target, source in binds.items()]
        steps.append(f'exec setpriv --reuid {UID} --regid {UID} --clear-groups env {env} "$@"')
        python = [home / "python/bin/python3.12", "-m", "runner"]
        runner = Runner(home, ["unshare", "--mount", "sh", "-c", " && ".join(steps), "sh", *python])
        runner.host_flags = set()  # its tests look for them
        yield runner


@pytest.fixture
def ordinary():
    with ordinary_runner(with_range=False) as runner:
        yield runner


@pytest.fixture
def ordinary_with_range():
    """One to whom /etc/subuid and /etc/subgid give a machine's range of users."""
    with ordinary_runner(with_range=True) as runner:
        yield runner
