import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.driver import agents, write


@pytest.mark.slow
def test_a_pip_layer_alone_gives_both_jails_pytest(runner):
    task = '[[checks]]\nkind = "tests"\nrun = "python3 -m pytest /hidden"'
    bench = runner.bench(
        'toolchain.pip = ["pytest==8.4.1"]\n' + agents(a="pytest --version"),
        task,
        {"tasks/t/hidden/test_a.py": "def test_a(): pass"},
    )
    run = runner.runs(bench)["a"]
    assert (run["answer"], run["outcome"], run["pinned"], len(run["fingerprint"])) == (
        "pytest 8.4.1\n",
        "pass",
        False,
        16,
    )
    assert runner.json("freeze", bench, "--refresh")["version"] == run["version"]
    assert "0.0.0" in runner.error("freeze", runner.bench('toolchain.pip = ["pytest==0.0.0"]'))


@pytest.mark.slow
def test_an_npm_layer_serves_programs_and_both_kinds_of_import(runner):
    imported = "node --input-type=module -e \"import s from 'semver'; console.log(s.major('4.5.6'))\""
    task = """[[checks]]\nrun = ["node", "-e", "require('semver')"]"""
    settings = 'toolchain.npm = ["semver@7.6.3"]\n' + agents(a=f"semver -i 1.2.3; {imported}")
    run = runner.runs(runner.bench(settings, task))["a"]
    assert (run["answer"], run["outcome"]) == ("1.2.4\n4\n", "pass")


def test_a_root_file_system_is_the_same_from_a_folder_and_a_tarball(runner):
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    root = write(runner.folder / "a root", {p[1:]: Path(p).read_bytes() for p in ("/bin/sh", *libraries)})
    for path in root.rglob("*"):
        path.chmod(0o755)
    with tarfile.open(runner.folder / "root.tar.gz", "w:gz") as archive:
        archive.add(root, ".")
    script = "echo /bin/* /usr/bin/*; echo >/bin/new || echo read-only"
    runs = [
        runner.runs(runner.bench(f'toolchain.rootfs = "../{source}"\n' + agents(a=script)))["a"]
        for source in ("a root", "root.tar.gz")
    ]
    assert {(run["version"], run["answer"], run["outcome"], run["pinned"]) for run in runs} == {
        (runs[0]["version"], "/bin/sh /usr/bin/*\nread-only\n", "pass", True)
    }

    files = {"more/root/.cache/model": "weights\n"}
    keys = 'toolchain.rootfs = "../a root"\ntoolchain.files = "more"\n'
    bench = runner.bench(keys + agents(a="read x </root/.cache/model; echo $x"), files=files)
    assert runner.runs(bench)["a"]["answer"] == "weights\n"
    builds = runner.records("build")
    os.utime(root / "bin/sh", (1, 1))
    runner("freeze", bench)
    assert runner.records("build") == builds


@pytest.mark.parametrize(
    ("members", "refusal"),
    [([("../out", None)], "out'"), ([("door", "HERE"), ("door/out", None)], "no /bin/sh")],
)
def test_an_archive_cannot_write_outside_itself(runner, members, refusal):
    """A link is followed inside the archive's own root, as in a layer of an image."""
    bench = runner.bench('toolchain.rootfs = "root.tar"')
    with tarfile.open(bench / "root.tar", "w") as archive:
        for name, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (
                (tarfile.SYMTYPE, str(runner.folder)) if target else (tarfile.REGTYPE, "")
            )
            archive.addfile(member, io.BytesIO())
    assert refusal in runner.error("freeze", bench)
    assert not (runner.folder / "out").exists()


def test_a_debian_toolchain_gives_the_same_hashes_in_another_users_store(runner, ordinary):
    toolchain = '[toolchain]\ndebian = ["jq"]\nrun = ["mkdir /made", "id -u >/made/by"]\n'
    bench = runner.bench(
        toolchain + agents(a="jq -n 6*7 >f; cat /made/by; command -v python3; touch /made/x"),
        '[[checks]]\nrun = "grep 42 f"',
    )
    here = runner.runs(bench)["a"]
    assert (here["outcome"], here["answer"], here["pinned"], here["exit_code"]) == ("pass", "0\n", True, 1)
    assert runner.json("freeze", bench)["new"] is False
    runner("bundle", "bench@1", ordinary.folder / "v.bundle")
    (ordinary.folder / "v.bundle").chmod(0o644)
    assert ordinary.json("import", "bundle", "v.bundle")["version"] == here["version"]
    there = ordinary.runs("bench@1")["a"]
    assert all(there[key] == here[key] for key in ("version", "input_hash", "workspace_hash", "outcome"))
    shutil.rmtree(runner.store)
