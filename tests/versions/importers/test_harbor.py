import json
import re
import tomllib

import pytest
import tomlkit

from episodes.build.freezing import KINDS
from tests.driver import agents, write
from versions.errors import InputError
from versions.freeze.place_reader import DEFAULT_PACKAGES
from versions.importers import harbor

DOCKERFILE, TEST, SOLVE = "environment/Dockerfile", "tests/test.sh", "solution/solve.sh"
FROM = "FROM ubuntu:24.04\nWORKDIR /app\n"
TASK = {
    "task.toml": "\ufeff[agent]\r\ntimeout_sec = 90.5\r\n[environment]\r\nmemory_mb = 512\r\n",
    "instruction.md": "Make a file named done.\n",
    DOCKERFILE: FROM,
    SOLVE: "touch done\r\n",
    TEST: "#!/bin/bash -e\r\napt-get update && apt-get install -y curl\r\n"
    "[[ -f /app/done ]]\r\necho 1 > /logs/verifier/reward.txt\r\n",
}
OLDER = {
    "task.yaml": "instruction: |-\n  Do it.\nmax_test_timeout_sec: 30\n",
    "Dockerfile": "FROM ghcr.io/laude-institute/t-bench/python-3-13:latest\n",
    "docker-compose.yaml": "services:\n  client:\n    build: {dockerfile: Dockerfile}\n"
    "    command: [sh, -c, sleep infinity]\n    environment: ['TEST_DIR=${T_BENCH_TEST_DIR}', A=b]\n",
    "run-tests.sh": "source $TEST_DIR/setup.sh\nuv run pytest $TEST_DIR/test_outputs.py\n",
    "tests/setup.sh": "uv init\nuv add pytest\n",
    "solution.sh": "touch done\n",
}


def imported(folder, files, usual=TASK, **options):
    harbor.convert(write(folder / "a source/t", usual | files), folder / "out", KINDS, **options)
    return tomllib.loads((folder / "out/tasks/t/task.toml").read_text()), folder / "out/tasks/t"


def notes(folder):
    return "\n".join(re.findall("# Imported: (.*)", (folder / "task.toml").read_text()))


def test_skills_and_a_stdio_server_are_carried_over(runner):
    settings = """[environment]
    skills_dir = "/app/skills"
    mcp_servers = [{ name = "hand.book", transport = "stdio", command = "sh", args = ["/app/serve.sh"] }]"""
    task, folder = imported(runner.folder, {"task.toml": settings})
    assert (task["skills"], task["mcp"]) == (
        "jail:/app/skills",
        {"hand-book": {"run": ["sh", "/app/serve.sh"]}},
    )
    del task["toolchain"], task["mcp"]
    (folder / "task.toml").write_text(
        tomlkit.dumps(task | {"setup": "mkdir -p skills/a; echo Made. >skills/a/SKILL.md"})
    )
    with open(runner.folder / "out/benchmark.toml", "a") as file:
        file.write(agents(a="cat $RUNNER_SKILLS_DIR/a/SKILL.md"))
    assert runner.runs("out")["a"]["answer"] == "Made.\n"


def test_a_task_validates(runner):
    task, folder = imported(runner.folder, {})
    assert task["limits"] == {"time": "90.5s", "check_time": "600s", "memory": "512MiB"}
    text = (folder / "task.toml").read_text()
    assert "Debian bookworm stands in for ubuntu:24.04" in text and "machine" not in task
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
    assert make[2:4] == ["root", "/srv/app"] and "A=b c" in make
    assert [path.name for path in (folder / "toolchain").rglob("my data/*")] == ["kept"]


@pytest.mark.parametrize(
    ("script", "left", "installed"),
    [
        (
            "uvx \\\n -w a==1 \\\n pytest@8 /tests -rA && x=1",
            '$PATH" pytest /tests -rA && x=1',
            "a==1 pytest==8",
        ),
        (
            "uv venv e\nsource e/bin/activate\nuv pip install 'a>=1'\nuv run pytest",
            "tests/bin/activate",
            "'a>=1'",
        ),
        ("pip install -q -r /tests/needs.txt 2>&1 # why", "true 2>&1 # why", "a==1 b"),
        ("if :; then sudo apt-get -y install jq; fi", "if :; then true; fi", "jq"),
        ("pip install a\ncat <<E\npip install b\nE\n", "<<E\npip install b\n", "install a"),
    ],
)
def test_installs_move_to_freeze(tmp_path, script, left, installed):
    task, folder = imported(tmp_path, {TEST: script, "tests/needs.txt": "a==1 # why\n\nb\n"})
    assert left in (folder / "hidden/test.sh").read_text()
    assert task["toolchain"]["run"][-1][-1].endswith(installed)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("A=${V:-${E}}", "1.2"),
        ("A=${NONE:-${V}}/bin", "1.2/bin"),
        ('A=${NONE:-"a b"}', "a b"),
        ("A=${E-x},${E:-x},${E+x},${E:+x},${NONE+x}", ",x,x,,"),
        ("A=${V:?needed}", "1.2"),
        (r'A="\\$V \$V \n \""', r'\1.2 $V \n "'),
        (r"A='$V'\ $", "$V $"),
        ("A a   'b'", "a   b"),
    ],
)
def test_variables_expand_as_in_docker(tmp_path, written, value):
    assert imported(tmp_path, {DOCKERFILE: f"{FROM}ARG V=1.2 E=\nENV {written}"})[0]["env"] == {"A": value}


def test_a_flag_may_be_quoted(tmp_path):
    task, _ = imported(tmp_path, {DOCKERFILE: FROM + 'ARG U=a\nCOPY --chown="$U:b" Dockerfile .'})
    assert any("a:b" in argv for argv in task["toolchain"]["run"])


@pytest.mark.parametrize(
    ("pattern", "ignores", "copied"),
    [
        ("**/*.py", {}, "b.py"),
        ("**.py", {}, "a.py"),
        ("[^a].*", {}, "d.key"),
        ("s/**", {}, "b.py c.py e.key"),
        ("s", {".dockerignore": "**.key"}, "b.py c.py"),
        ("s", {".dockerignore": "s/[^b]*"}, "b.py"),
        ("s", {".dockerignore": "s/**\n!**/c.py"}, "c.py"),
        ("s", {".dockerignore": "**/*.py", "Dockerfile.dockerignore": "*/*.key"}, "b.py c.py"),
    ],
)
def test_wildcards_match_as_in_docker(tmp_path, pattern, ignores, copied):
    files = dict.fromkeys(["a.py", "d.key", "s/b.py", "s/e.key", "s/t/c.py"], "") | ignores
    files = {f"environment/{name}": text for name, text in files.items()}
    _, folder = imported(tmp_path, files | {DOCKERFILE: f"{FROM}COPY {pattern} ./"})
    assert sorted(path.name for path in folder.glob("toolchain/opt/*/1/**/*.*")) == copied.split()


def test_compose_interpolates(tmp_path):
    service = """services:
  main:
    build: {args: [V]}
    environment: {A: true, B: a$$b, C: "$${X}"}
    command: serve ${PORT:-80} $$HOME
"""
    files = {"environment/docker-compose.yaml": service, DOCKERFILE: FROM + "ARG V=1\nENV W=$V"}
    task, _ = imported(tmp_path, files)
    assert task["env"] == {"W": "1", "A": "true", "B": "a$b", "C": "${X}"}
    assert task["boot"].endswith(" serve 80 '$HOME'")


def test_the_older_layout(tmp_path):
    task, folder = imported(tmp_path, {}, OLDER)
    assert (task["workdir"], task["env"]) == ("/app", {"TEST_DIR": "/tests", "A": "b"})
    assert task["checks"][0]["kind"] == "tests" and task["limits"] == {"time": "360s", "check_time": "30s"}
    assert (folder / "prompt.md").read_text() == "Do it." and (folder / SOLVE).exists()


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("task.toml", "[environment]\ngpus = 1", "GPU"),
        ("task.toml", "[[environment.mcp_servers]]\nname = 'a'", "MCP"),
        ("task.toml", "[verifier.env]\nKEY = '${KEY}'", "service does: KEY"),
        ("task.toml", "[agent]\ntimeout_sec = 'x'", "timeout_sec"),
        ("task.toml", "agent = 1", "`agent` should be a table"),
        ("task.toml", "[", "not valid TOML"),
        ("environment/docker-compose.yaml", "services: {main: {}, db: {}}", "several containers"),
        ("environment/docker-compose.yaml", "{", "not valid YAML"),
        (DOCKERFILE, FROM + "COPY ../solution .", "leads out"),
        (DOCKERFILE, FROM + "COPY gone .", "missing"),
        (DOCKERFILE, FROM + "ENV A='b", "can't be read"),
        (DOCKERFILE, "FROM ../../mine.tar", "no image's name"),
        (DOCKERFILE, FROM + "RUN <<END\ntrue\n", "has no end"),
        (DOCKERFILE, FROM + "RUN --mount=type=secret,id=a true", "RUN --mount"),
        (DOCKERFILE, FROM + "ADD https://example.invalid/a .", "ADD fetches"),
        (DOCKERFILE, FROM + "COPY --from=nginx /a .", "no earlier stage"),
        (DOCKERFILE, "FROM golang AS a\n" + FROM + "COPY --from=a /a .", "a task has one image"),
        (DOCKERFILE, FROM + "RUN useradd a && chmod 600 /etc/key\nUSER a", "rights matter in it: the user a"),
        ("environment/docker-compose.yaml", "services: {main: {privileged: true}}", "sets `privileged`"),
        (DOCKERFILE, FROM + "ENV A=${V%.*}", "`${V%.*}` can't be expanded"),
        (DOCKERFILE, FROM + "ENV A=${V:?}", "needs a value for V"),
        (DOCKERFILE, FROM + "ENV A=" + "${A:-" * 60, "can't be expanded"),
        ("environment/.dockerignore", "[z-a]", "the pattern '[z-a]'"),
        ("environment/docker-compose.yaml", "services: {main: {environment: [KEY]}}", "service does: KEY"),
        ("environment/docker-compose.yaml", "services: {main: {environment: [A=$KEY]}}", "service does: KEY"),
        ("environment/docker-compose.yaml", "a: !!bool b", "not valid YAML"),
        (TEST, "cargo install x", "tests need a network"),
        (SOLVE, "U=https://example.invalid\nwget $U/a", "solution needs a network"),
        (SOLVE, "pip install a --index-url https://example.invalid", "fetches from example.invalid"),
    ],
)
def test_what_does_not_carry_over_is_skipped(tmp_path, name, text, reason):
    write(tmp_path / "in/good", TASK)
    write(tmp_path / "in/odd", TASK | {name: text})
    result = harbor.convert(tmp_path / "in", tmp_path / "out", KINDS)
    assert [(s["task"], reason in s["reason"]) for s in result["skipped"]] == [("odd", True)], result
    assert [path.name for path in (tmp_path / "out/tasks").iterdir()] == ["good"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (DOCKERFILE, "FROM ubuntu", "it has no WORKDIR"),
        (DOCKERFILE, FROM + "WORKDIR /etc", "it has no WORKDIR of its own"),
        (DOCKERFILE, FROM + "ENTRYPOINT serve", "it starts a program"),
        (DOCKERFILE, FROM + "RUN useradd a", "makes users"),
        (DOCKERFILE, "FROM alpine\nWORKDIR /app", "a real image"),
        ("instruction.md", "Start a server.", "speak of “server”"),
        (SOLVE, "pip install x", "its solution installs"),
        (SOLVE, "echo 1 > /etc/x", "its solution names /etc/x"),
        (SOLVE, "echo 1 > /logs/artifacts/x", "its solution names /logs/artifacts/x"),
        (SOLVE, "serve &", "more than write files"),
        (TEST, "pip install -e .", "can't be moved"),
        (TEST, "./built", "its tests use `built`"),
        ("tests/test_it.py", "import subprocess", "its tests use `subprocess`"),
    ],
)
def test_a_task_that_may_need_more_than_its_workdir_gets_a_machine(tmp_path, name, text, reason):
    task, folder = imported(tmp_path, {name: text})
    assert task["machine"] and reason in notes(folder)


@pytest.mark.parametrize(
    ("script", "shelf"),
    [
        ('P="jq bc=1.0"\nsudo apt-get install -y $P ./a.deb', {"debian": ["bc", "jq"]}),
        ("apt install mysql-server", {"debian": ["default-mysql-server"]}),
        ("python3 -m pip install -t x 'a>=1' # pip install b", {"pip": ["a>=1"]}),
        ("cat > r.txt <<E\na==1 # why\nE\npip install -r r.txt", {"pip": ["a==1"]}),
        ("su a -c 'uvx --with a b@2 --with c'", {"pip": ["a", "b==2"]}),
        ("npm i -g a@1\necho 'npm i b'", {"npm": ["a@1"]}),
        ('cat > package.json <<E\n{"dependencies": {"a": "^1"}}\nE\nnpm install', {"npm": ["a@^1"]}),
        ("pip install a -i http://localhost:8080", None),
    ],
)
def test_the_shelf_holds_what_the_solution_installs(tmp_path, script, shelf):
    assert imported(tmp_path, {SOLVE: script, TEST: "true"})[0].get("shelf") == shelf


def test_the_shelf_holds_what_the_tests_install_and_uv_comes_from_its_wheel(tmp_path):
    files = {
        "run-tests.sh": "curl -LsSf https://astral.sh/uv/0.7.13/install.sh | sh\nuv pip install pytest\n",
        "tests/test_it.py": "import subprocess\nsubprocess.run(['pip', 'install', 'a==1'])\nrun('bash b.sh')",
        "tests/b.sh": "apt-get install -y expect",
        "tests/unused.sh": "apt-get install -y jq",
    }
    task, folder = imported(tmp_path, files, OLDER)
    assert task["shelf"] == {"debian": ["expect"], "pip": ["a==1", "pytest"]}
    assert (folder / "hidden/run-tests.sh").read_text().startswith("sh /opt/imported/uv.sh install 0.7.13\n")


def test_a_machine_has_room_for_torch(tmp_path):
    limits = imported(tmp_path, {SOLVE: "pip install torch==2.7.0"})[0]["limits"]
    assert (limits["disk"], limits["memory"]) == ("10240MiB", "10752MiB")


def test_real_images(runner):
    write(runner.folder / "in/usual", OLDER)
    write(runner.folder / "in/prebuilt", TASK | {"task.toml": "[environment]\ndocker_image = 'ubuntu:24.04'"})
    write(runner.folder / "in/other", TASK | {DOCKERFILE: "FROM golang:1.24"})

    def images(out, *flags):
        runner("import", "harbor", "in", out, *flags)
        paths = sorted(runner.folder.glob(f"{out}/tasks/*/task.toml"))
        return [tomllib.loads(path.read_text())["toolchain"].get("image") for path in paths]

    assert images("a") == ["golang:1.24", "ubuntu:24.04", None]
    assert images("b", "--images")[2] == "ghcr.io/laude-institute/t-bench/python-3-13:latest"


def test_a_build_that_fetches_from_elsewhere_has_a_note(tmp_path):
    dockerfile = FROM + "RUN git clone https://example.invalid/a && curl localhost"
    assert "freezing it fetches from example.invalid\n" in notes(
        imported(tmp_path, {DOCKERFILE: dockerfile})[1]
    )


@pytest.mark.parametrize(("least", "fetches"), [("3.11", False), ("3.13", True)])
def test_a_build_that_needs_a_newer_python_has_a_note(tmp_path, least, fetches):
    files = {
        DOCKERFILE: FROM + "COPY a.py .\nRUN uv run a.py",
        "environment/a.py": f'# /// script\n# requires-python = ">={least}"\n# ///\n',
    }
    assert ("fetches from github.com" in notes(imported(tmp_path, files)[1])) == fetches


def test_an_agent_that_may_need_a_network_has_a_note(tmp_path):
    files = {
        "instruction.md": "Count the words of https://example.invalid/a.",
        SOLVE: "python3 -c 'from datasets import *; load_dataset(\"a\")'",
    }
    said = notes(imported(tmp_path, files)[1])
    assert "for a model hub" in said and "name example.invalid, which the agent can't reach" in said


def validate_on_the_shared_root(runner, files, usual):
    """Swaps the stand-in for the Debian root that is built already."""
    task, folder = imported(runner.folder, files, usual, machines=True)
    del task["toolchain"]["suite"]
    task["toolchain"]["debian"] = DEFAULT_PACKAGES
    (folder / "task.toml").write_text(tomlkit.dumps(task))
    (runner.folder / "out/benchmark.toml").write_text(f'name = "{runner.folder.name}"\n')
    runner("validate", "out", "--attempts", 1)


def test_stages_here_documents_owners_and_a_service_work_on_a_machine(on_debian):
    dockerfile = """FROM debian AS first
RUN <<END
echo built > /made
echo left > /etc/debian_version
END
FROM debian
RUN useradd -m a
COPY --from=first --chown=a --chmod=600 /made /srv/
COPY <<'END' /start
echo "$PWD" > /run/started; exec "$@"
END
WORKDIR /app
USER a
RUN id -un > ~/who
USER root
ENTRYPOINT ["sh", "/start"]
"""
    test = """set -e
test "$(stat -c '%U %a' /srv/made) $(cat /srv/made /home/a/who /run/started | xargs)" = 'a 600 built a /app'
test ! -e /made -a ! -e /opt/imported-build -a "$(cat /etc/debian_version)" != left
kill -0 "$(cat /etc/pid)"
echo 1 > /logs/verifier/reward.txt
"""
    files = {DOCKERFILE: dockerfile, TEST: test, SOLVE: "sleep 60 & echo $! > /etc/pid"}
    validate_on_the_shared_root(on_debian, files, TASK)


def test_terminal_benchs_tests_start_in_a_login_shell(on_debian):
    report = "echo '=== short test summary info ==='; echo PASSED a.py::a; echo '=== 1 passed in 0.1s ==='"
    files = {
        "Dockerfile": "FROM debian\nWORKDIR /app",
        "solution.sh": "echo 'export B=c' >> ~/.bashrc",
        "run-tests.sh": f'test "$A $B" = "b c" && touch $TEST_DIR/a && {{ {report}; }}',
    }
    validate_on_the_shared_root(on_debian, files, OLDER)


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
