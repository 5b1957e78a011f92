import json
import tomllib

import pytest

from episodes.build.freezing import KINDS
from tests.driver import agents, write
from versions.errors import InputError
from versions.importers import harbor

DOCKERFILE, TEST, SOLVE = "environment/Dockerfile", "tests/test.sh", "solution/solve.sh"
FROM = "FROM ubuntu:24.04\nWORKDIR /app\n"
TASK = {
    "task.toml": "\ufeff[agent]\r\ntimeout_sec = 90.5\r\n[environment]\r\nmemory_mb = 512\r\n",
    "instruction.md": "Make a file named done.\n",
    DOCKERFILE: FROM,
    SOLVE: "touch done\r\n",
    TEST: "#!/bin/bash\r\napt-get update && apt-get install -y curl\r\n"
    "if [[ -f /app/done ]]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\r\n",
}


def imported(folder, files, usual=TASK):
    harbor.convert(write(folder / "a source/t", usual | files), folder / "out", KINDS)
    return tomllib.loads((folder / "out/tasks/t/task.toml").read_text()), folder / "out/tasks/t"


def test_a_task_validates(runner):
    task, folder = imported(runner.folder, {})
    assert task["limits"] == {"time": "90.5s", "check_time": "600s", "memory": "512MiB"}
    text = (folder / "task.toml").read_text()
    assert "Debian trixie stands in for ubuntu:24.04" in text
    (folder / "task.toml").write_text(text[: text.index("[toolchain]")] + text[text.index("[[checks]]") :])
    runner("validate", "out", "--attempts", 1)


def test_dockerfile(tmp_path):
    dockerfile = (
        'ARG V=3.11\nFROM python:${V}-slim\nENV A="b c" \\\n# note\n  PATH=/x:$PATH\nENV OLD $A d\n'
        'WORKDIR /srv\nworkdir app\nCOPY ["my data", "data/"]\nRUN make\nCMD ["bash"]'
    )
    files = {
        "my data/kept": "",
        "my data/left.log": "",
        ".dockerignore": "**/*.log",
        "Dockerfile": dockerfile,
    }
    task, folder = imported(tmp_path, {f"environment/{name}": text for name, text in files.items()})
    assert (task["workdir"], task["toolchain"]["suite"]) == ("/srv/app", "bookworm")
    assert task["env"]["OLD"] == "b c d" and task["env"]["PATH"].startswith("/x:/usr/")
    make = next(argv for argv in task["toolchain"]["run"] if argv[-1] == "make")
    assert make[:3] == ["env", "-C", "/srv/app"] and "A=b c" in make
    assert [path.name for path in (folder / "toolchain").rglob("*") if path.is_file()] == ["kept"]


@pytest.mark.parametrize(
    ("script", "left", "installed"),
    [
        (
            "uvx \\\n -w a==1 \\\n pytest@8 /tests -rA && x=1",
            '$PATH" pytest /tests -rA && x=1',
            "a==1 pytest==8",
        ),
        ("uv venv e\nsource e/bin/activate\nuv pip install 'a>=1'\nuv run a", "tests/bin/activate", "'a>=1'"),
        ("pip install -q -r /tests/needs.txt 2>&1 # why", "true 2>&1 # why", "a==1 b"),
        ("if x; then sudo apt-get -y install jq; fi", "if x; then true; fi", "jq"),
        ("pip install a\ncat <<E\npip install b\nE\n", "<<E\npip install b\n", "install a"),
    ],
)
def test_installs_move_to_freeze(tmp_path, script, left, installed):
    task, folder = imported(tmp_path, {TEST: script, "tests/needs.txt": "a==1 # why\n\nb\n"})
    assert left in (folder / "hidden/test.sh").read_text()
    assert task["toolchain"]["run"][-1][-1].endswith(installed)


def test_the_older_layout(tmp_path):
    files = {
        "task.yaml": "instruction: |-\n  Do it.\nmax_test_timeout_sec: 30\n",
        "Dockerfile": "FROM ghcr.io/laude-institute/t-bench/python-3-13:latest\n",
        "docker-compose.yaml": "services:\n  client:\n    build: {dockerfile: Dockerfile}\n"
        "    command: [sh, -c, sleep infinity]\n    environment: ['TEST_DIR=${T_BENCH_TEST_DIR}', A=b]\n",
        "run-tests.sh": "source $TEST_DIR/setup.sh\nuv run pytest $TEST_DIR/test_outputs.py\n",
        "tests/setup.sh": "uv init\nuv add pytest\n",
        "solution.sh": "touch done\n",
    }
    task, folder = imported(tmp_path, files, {})
    assert (task["workdir"], task["env"]) == ("/app", {"TEST_DIR": "/tests", "A": "b"})
    assert task["checks"][0]["kind"] == "tests" and task["limits"] == {"time": "360s", "check_time": "30s"}
    assert (folder / "prompt.md").read_text() == "Do it." and (folder / SOLVE).exists()


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("task.toml", "[environment]\ngpus = 1", "GPU"),
        ("task.toml", "[[environment.mcp_servers]]\nname = 'a'", "MCP"),
        ("task.toml", "[verifier.env]\nKEY = '${KEY}'", "takes KEY from the host"),
        ("task.toml", "[agent]\ntimeout_sec = 'x'", "timeout_sec"),
        ("task.toml", "agent = 1", "`agent` should be a table"),
        ("task.toml", "[", "not valid TOML"),
        ("environment/docker-compose.yaml", "services: {main: {}, db: {}}", "several containers"),
        ("environment/docker-compose.yaml", "{", "not valid YAML"),
        (DOCKERFILE, "FROM alpine\nWORKDIR /app", "the image alpine"),
        (DOCKERFILE, "FROM ubuntu", "no WORKDIR"),
        (DOCKERFILE, FROM + "WORKDIR /etc", "needs /etc"),
        (DOCKERFILE, FROM + FROM, "several stages"),
        (DOCKERFILE, FROM + "COPY ../solution .", "leads out"),
        (DOCKERFILE, FROM + "COPY gone .", "missing"),
        (DOCKERFILE, FROM + "ENV A='b", "can't be read"),
        (DOCKERFILE, FROM + "ENTRYPOINT serve", "ENTRYPOINT"),
        (TEST, "npm install x", "tests need a network"),
        (TEST, "pip install -e .", "can't be moved"),
        (SOLVE, "pip install x", "solution needs a network"),
        (SOLVE, "echo 1 > /etc/x", "changes /etc/x"),
    ],
)
def test_what_does_not_carry_over_is_skipped(tmp_path, name, text, reason):
    write(tmp_path / "in/good", TASK)
    write(tmp_path / "in/odd", TASK | {name: text})
    result = harbor.convert(tmp_path / "in", tmp_path / "out", KINDS)
    assert [(s["task"], reason in s["reason"]) for s in result["skipped"]] == [("odd", True)], result
    assert [path.name for path in (tmp_path / "out/tasks").iterdir()] == ["good"]


def test_a_link_is_not_followed_out(tmp_path):
    write(tmp_path, {"private": "mine"})
    (write(tmp_path / "t", TASK) / "tests/data").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="tests/data is a link"):
        harbor.convert(tmp_path / "t", tmp_path / "out", KINDS)


def test_rewards(runner):
    passing = {
        "one": "echo 1.0 > b",
        "named": """echo '{"x": 1, "y": 2}' > a""",
        "code": "echo 1 > b; exit 3",
    }
    failing = {
        "missing": "true",
        "half": "echo 0.5 > b",
        "first": """echo '{"secret": 0, "y": 1}' > a; echo 1 > b""",
        "empty": "echo {} > a",
        "words": "echo secret > b",
        "infinite": "echo inf > b",
        "link": "echo 1 > c; ln -s c a; echo 1 > b",
        "pipe": "mkfifo a",
        "late": "echo 1 > b; sleep 60",
    }
    checks = "".join(
        f'[[checks]]\nname = "{name}"\nrun = {json.dumps(f"cd /logs; {run}")}\nreward = ["/logs/a", "/logs/b"]\n'
        for name, run in (passing | failing).items()
    )
    bench = runner.bench(
        f'[limits]\ncheck_time = "2s"\n{agents(a="true")}', f'writable = ["/logs"]\n{checks}'
    )
    results = runner.runs(bench)["a"]["checks"]
    assert [check["name"] for check in results if check["passed"]] == list(passing)
    assert "secret" not in json.dumps(results)
