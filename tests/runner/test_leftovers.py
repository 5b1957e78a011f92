"""What a command leaves behind when it is killed, and how much memory small inputs take."""

import resource
import subprocess
import sys

import pytest

from tests.driver import PROJECT, processes_with, wait_for, write


def test_a_killed_command_leaves_no_draft(tmp_path):
    script = (
        "import os, pathlib\nfrom versions.importers.folders import new_folder\n"
        f"with new_folder(pathlib.Path({str(tmp_path / 'site')!r})) as draft:\n"
        "    (draft / 'page').touch(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=PROJECT).returncode == -9
    wait_for(lambda: not list(tmp_path.iterdir()))


@pytest.mark.root
@pytest.mark.parametrize("signal", [2, 9])
def test_an_interrupted_debian_build_leaves_no_process_and_no_mount(runner, signal):
    bench = runner.bench('[toolchain]\ndebian = ["sl"]\n')
    with runner.start("freeze", bench) as process:
        wait_for(lambda: list(runner.store.glob("tmp/*/tmp/mmdebstrap*/etc")))
        process.send_signal(signal)
    wait_for(lambda: not processes_with("--include=sl"), seconds=5)
    with open("/proc/self/mountinfo") as mounts:
        assert "mmdebstrap" not in mounts.read()
    assert signal == 9 or not list(runner.store.glob("tmp/*/tmp"))


def test_small_inputs_take_little_memory(runner):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1_000_000 << 10,) * 2)

    task = {"instruction.md": "Do it.", "task.toml": "", "tests/test.sh": "true"}
    dockerfile = "FROM debian:12\nENV A=a\n" + "ENV A=$A$A\n" * 40
    write(runner.folder / "harbor/t", task | {"environment/Dockerfile": dockerfile})
    assert (
        "expands to over 128 KiB"
        in runner("import", "harbor", "harbor", "a", code=2, preexec_fn=limit).stderr
    )
    write(runner.folder, {"records.jsonl": '{"instance_id": "a"}\n'})
    failed = runner(
        "import", "swebench", "records.jsonl", "b", "--namespace", "x/y", code=2, preexec_fn=limit
    )
    assert "`repo` is missing" in failed.stderr
