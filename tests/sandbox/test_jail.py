import socket
from pathlib import Path

import pytest

from sandbox import cgroups, remedies
from tests.driver import PASSES, agents, write

with_cgroups = pytest.mark.skipif(
    "memory" not in cgroups.parents().folders, reason="no memory cgroup is delegated"
)
HOG = "head -c 300M /dev/zero | tail -c 300M >/dev/null"


def test_doctor_finds_every_promise_kept(runner):
    report = runner.json("doctor")
    assert report["ok"] and len(report["checks"]) >= 13


def test_the_agents_own_exit_code_is_never_mistaken_for_a_limit(runner):
    scripts = {f"c{code}": f"exit {code}" for code in (109, 127, 137, 255)}
    runs = runner.runs(runner.bench(agents(**scripts, killed="kill -9 $$"), '[[checks]]\nrun = "false"'))
    assert {(run["ended"], run["outcome"], run["scored"]) for run in runs.values()} == {
        ("exited", "error", True)
    }
    assert sorted(run["exit_code"] for run in runs.values()) == [109, 127, 137, 137, 255]


def test_the_jail_shows_nothing_of_the_host(runner):
    runner.env["SECRET"] = "s3cret"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = f"""
            env; cat; cat /hidden/key /solution/key; ls '{runner.store}' '{runner.folder}' {Path.home()}
            bash -c 'echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}' && echo connected
            ls -A /workspace /tmp ~ /dev/shm | grep left; touch left /tmp/left ~/left /dev/shm/left
            echo fds $(ls /proc/self/fd); echo map $(cat /proc/self/uid_map) >/dev/stdout
        """
        bench = runner.bench(
            agents(a=script), files={"tasks/t/hidden/key": "s3cret", "tasks/t/solution/key": "s3cret"}
        )
        runs = runner.json("episode", bench, "--jobs", 1)["runs"]
        listener.setblocking(False)
        pytest.raises(BlockingIOError, listener.accept)
    assert len(runs) == 3
    for run in runs:
        assert not any(word in run["answer"] for word in ("s3cret", "connected", "left", "ledger", "bench"))
        assert "fds 0 1 2 3\n" in run["answer"]
        assert run["answer"].split()[-2] != "0"


def test_memory_is_limited_for_the_whole_tree(runner):
    runs = runner.runs(
        runner.bench('[limits]\nmemory = "64MiB"\n' + agents(dies=HOG, survives=f"{HOG}; exit 0"))
    )
    assert (runs["dies"]["ended"], runs["dies"]["outcome"], runs["dies"]["scored"]) == (
        "memory_limit",
        "error",
        True,
    )
    assert (runs["survives"]["outcome"], runs["survives"]["flags"]) == ("pass", ["out_of_memory"])


@with_cgroups
def test_orphans_are_measured_and_reaped(runner):
    burn = "import time\nx = b'1' * (80 << 20)\nwhile time.process_time() < 0.4: pass"
    run = runner.attempt(f'(python3 -c "{burn}" &) | cat; sleep 0.1; grep -l "^State:.Z" /proc/*/status')
    assert run["cpu_ms"] >= 380 and run["peak_memory_bytes"] > 80 << 20 and run["answer"] == ""


def test_output_is_kept_up_to_its_limit(runner):
    run = runner.attempt("yes", limits='output = "1000B"')
    assert (run["ended"], run["outcome"], run["answer"]) == ("output_limit", "error", "y\n" * 500)


def test_a_check_that_hangs_is_a_timeout(runner):
    run = runner.attempt("true", '[[checks]]\nrun = "sleep 60"', 'check_time = "200ms"')
    assert (run["ended"], run["outcome"]) == ("exited", "timeout")


def test_a_shell_string_is_expanded_once_and_a_list_never(runner):
    settings = agents(a="printf %s '$HOME \"\\' \"$(echo 'é')\"")
    settings += '[harnesses.b]\nkind = "command"\nrun = ["echo", "$HOME;", "\\r"]\n[agents.b]\nharness = "b"'
    runs = runner.runs(runner.bench(settings))
    assert (runs["a"]["answer"], runs["b"]["answer"]) == ('$HOME "\\é', "$HOME; \r\n")


def test_remedies_name_the_cause(tmp_path):
    write(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "1\n"})
    assert remedies.user_namespaces_remedy(tmp_path) == "runner doctor --fix"
    error = remedies.explain(
        "nsjail: error while loading shared libraries: libnl-route-3.so.200: cannot open"
    )
    assert "libnl-route-3-200" in error.message and error.fix == "runner doctor --fix"


def test_without_user_namespaces_nothing_runs(ordinary):
    runner = ordinary
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'  # holds only inside this new namespace
    runner.program[-3:-3] = ["unshare", "--user", "--map-root-user", "sh", "-c", forbid, "sh"]
    assert "user.max_user_namespaces" in runner("doctor", code=3).stdout
    assert "fix: " in runner.error("episode", runner.bench(agents(a="true")), code=3)
    assert runner.records("started") == []


def test_an_ordinary_user_under_a_private_home(ordinary):
    assert ordinary.json("doctor")["ok"]
    forks = "sh -c 'for i in $(seq 99); do sleep 9 & done; echo unlimited'"
    script = (
        f"mkdir d; echo secret >d/f; chmod 0 d/f d; mv big moved; cat /proc/self/uid_map; {forks} 2>/dev/null"
    )
    files = {f"tasks/t/files/big/{n}": "x" for n in range(200)}
    bench = ordinary.bench(
        "[limits]\nprocesses = 20\n" + agents(a=script),
        '[[checks]]\nrun = "chmod 700 d d/f && grep secret d/f && ls moved/7"',
        files,
    )
    ordinary("episode", bench, "--attempts", 1)
    [run] = ordinary.json("runs")
    assert (run["outcome"], run["flags"], run["peak_memory_bytes"]) == ("pass", [], None)
    assert "unlimited" not in run["answer"]
    ordinary("verify")


def test_with_no_cgroup_memory_is_held_by_watching_the_tree(ordinary):
    take = "python3 -c \"import os, time; x = b'1' * ({} << 20); {}; time.sleep(.3)\""
    cases = {
        "one": (take.format(400, "pass"), "error out_of_memory"),
        "several": (
            f"set -e; {take.format(80, 'pass')} & {take.format(80, 'pass')}; wait $!",
            "error out_of_memory",
        ),
        "files": (f"head -c 90M /dev/zero > /tmp/a; {take.format(70, 'pass')}", "error out_of_memory"),
        "shares": (take.format(70, "os.fork(); os.fork()"), "pass"),
        "recovers": (f"{take.format(400, 'pass')}; true", "pass out_of_memory"),
    }
    ordinary.expect(cases, PASSES, settings='[limits]\nmemory = "128MiB"\n')


def test_an_ordinary_user_shares_installed_packages_and_leaves_the_same_work_as_root(runner, ordinary):
    script = """python3 -c 'import os; os.rename("src/a", "src/b")'; cd node_modules; stat -fc %T .
    rm -r p0 p1; mkdir p1; echo new >p1/new; mv p2 moved; echo more >>p3/0; rm p4/0; chmod 600 p5/0"""
    files = {f"tasks/t/files/node_modules/p{n // 20}/{n % 20}": "x" for n in range(120)}
    files["tasks/t/files/src/a/f"] = "y"
    task = '[[checks]]\nrun = "test -f src/b/f -a ! -e node_modules/p1/0 && stat -c %a node_modules/p5/0 | grep 600"'
    ours, theirs = (each.attempt(script, task, files=files) for each in (runner, ordinary))
    assert (theirs["outcome"], theirs["answer"]) == ("pass", "overlayfs\n")
    assert theirs["workspace_hash"] == ours["workspace_hash"]
