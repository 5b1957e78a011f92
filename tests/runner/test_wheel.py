import os
import subprocess
import sys
import sysconfig
import tomllib
import urllib.request

import pytest
from uv import find_uv_bin

from episodes.attempt import host
from tests.driver import PROJECT


@pytest.mark.slow
def test_the_wheel_holds_all_that_the_demo_needs(runner):
    def uv(*args):
        subprocess.run([find_uv_bin(), "--quiet", *map(str, args)], check=True, cwd=runner.folder)

    uv("build", "--wheel", "--python", sys.executable, "--out-dir", "dist", PROJECT)
    uv(
        "pip",
        "install",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        "site",
        *runner.folder.glob("dist/*.whl"),
    )
    # -S leaves out the editable install, so nothing can come from the checkout.
    runner.program = [sys.executable, "-S", "-m", "runner"]
    runner.env["PYTHONPATH"] = os.pathsep.join([str(runner.folder / "site"), sysconfig.get_path("purelib")])
    assert "pass" in {run["outcome"] for run in runner.json("demo")["runs"]}
    with runner.serving("view") as url:
        for name in ("htmx.js", "htmx.LICENSE.txt", "idiomorph.js", "idiomorph.LICENSE.txt"):
            assert urllib.request.urlopen(f"{url}static/{name}").read()


def test_runs_record_the_release_that_is_published():
    assert tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"] == host.RELEASE
