"""Harbor's tasks on real images, which are made of this host's own programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from episodes.build.freezing import KINDS
from tests.driver import Runner, agents, write
from tests.images import Blobs, member, tar
from versions.importers import harbor

pytestmark = pytest.mark.slow

PROGRAMS = "sh bash env cat cp rm mkdir chmod chown chroot dirname awk id find mktemp setsid sleep tr true"
PASSWD = b"root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\njudge:x:7:7::/:/bin/sh\n"
ENTRYPOINT = ["sh", "-c", 'echo "$(id -un) $PWD" > /tmp/started; exec "$@"', "entrypoint"]
REWARD = "echo 1 > /logs/verifier/reward.txt\n"


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """The folder of each image, by its name."""
    programs = {
        f"bin/{name}": shutil.which(name, path=f"{os.defpath}:/usr/sbin") for name in PROGRAMS.split()
    }
    needed = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs.values()], text=True))
    files = programs | {path[1:]: path for path in needed}
    layer = tar(
        *(member(name, content=Path(path).read_bytes(), mode=0o755) for name, path in files.items()),
        member("etc/passwd", content=PASSWD),
        member("srv", "folder", uid=1234),
    )
    settings = {
        "served": {"User": "app", "WorkingDir": "/srv", "Entrypoint": ENTRYPOINT, "Cmd": ["false"]},
        "plain": {"WorkingDir": "/srv", "Env": ["A=of the image"]},
    }
    found = {}
    for name, config in settings.items():
        blobs = Blobs()
        found[name] = write(tmp_path_factory.mktemp(name), blobs.layout(blobs.image([layer], config=config)))
    return found


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("runner"))


def imported(folder, images, tasks, settings=""):
    for name, files in tasks.items():
        write(folder / "in" / name, {"task.toml": "", "instruction.md": "Do it."} | files)
    assert harbor.convert(folder / "in", folder / "out", KINDS)["skipped"] == []
    for path in folder.glob("out/tasks/*/task.toml"):
        path.write_text(
            re.sub(r'(?m)^image = "(\w+)"', lambda m: f'image = "{images[m[1]]}"', path.read_text())
        )
    return write(folder / "out", {"benchmark.toml": f'name = "{folder.name}"\n{settings}'})


def test_the_images_user_builds_and_starts_its_entrypoint_and_tests(runner, images, tmp_path):
    task = {
        "task.toml": "[agent]\nuser = 'root'",
        "environment/Dockerfile": "FROM served\nRUN id -un > built",
        "tests/test.sh": f'[[ "$(cat built) $(cat /tmp/started) $(id -un)" = "app app /srv app" ]] && {REWARD}',
    }
    assert runner.runs(imported(tmp_path, images, {"t": task}, agents(a="true")))["a"]["outcome"] == "pass"


def test_a_separate_verifier_has_its_own_image_user_and_variables(runner, images, tmp_path):
    task = {
        "task.toml": "artifacts = [{ source = '/srv/out', exclude = ['*.log'] }]\n"
        "[environment]\ndocker_image = 'plain'\nenv = { A = 'the agent', B = 'b', PATH = '/srv/out:/bin' }\n"
        "[verifier]\nuser = 'judge'\n[verifier.environment]",
        "environment/uploaded": "given",
        "tests/Dockerfile": "FROM plain\nENV C=c\nCOPY . /tests/\nRUN echo built > /tests/made\nWORKDIR /tests",
        "tests/test.sh": '#!/bin/bash -e\ntest "$(id -un),$A,${B-none},$C,$(cat made)" = "judge,of the image,none,c,built"\n'
        "test ! -e /srv/other -a ! -e /srv/out/d/a.log\n: > /srv/out/scratch\n"
        f'test "$(cat /srv/out/a /logs/artifacts/b)" = givengiven\n{REWARD}',
    }
    work = "mkdir -p out/d; cp uploaded out/a; cp uploaded /logs/artifacts/b; : > other; : > out/d/a.log"
    forger = f"mkdir out; printf '#!/bin/sh\\n{REWARD}' > out/sh; chmod +x out/sh; cp out/sh out/bash"
    runs = runner.runs(imported(tmp_path, images, {"t": task}, agents(works=work, forges=forger)))
    assert {name: run["outcome"] for name, run in runs.items()} == {"works": "pass", "forges": "fail"}


def test_a_freeze_names_every_task_that_cannot_be_built(runner, images, tmp_path):
    broken = {"environment/Dockerfile": "FROM plain\nRUN exit 3", "tests/test.sh": REWARD}
    about_rights = {"instruction.md": "Do it without sudo.", "tests/test.sh": REWARD}
    tasks = {
        "a": broken,
        "b": about_rights | {"environment/Dockerfile": "FROM plain"},
        "c": about_rights | {"environment/Dockerfile": "FROM served"},
        "d": broken,
    }
    said = runner("freeze", imported(tmp_path, images, tasks), code=2).stderr
    assert "3 of 4 tasks can't be frozen" in said and said.endswith("these tasks: a c d\n")
    assert said.count("exited with code 3") == 1 and "its image has USER app" in said
