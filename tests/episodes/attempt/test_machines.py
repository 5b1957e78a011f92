"""Attempts on machines, through the real jail. They share one Debian root: see `tests.machines`."""

import json
import os
import signal
import socket
import subprocess
import urllib.request

import pytest

from tests.driver import agents, check, processes_with, wait_for
from tests.machines import lend_the_root
from tests.ordinary import UID

SERVER = (
    "python3 -m http.server 8123 --bind 127.0.0.1 & until (: </dev/tcp/127.0.0.1/8123); do sleep 0.02; done"
)
FETCH = "python3 -c \"import urllib.request as u; [u.urlopen('http://127.0.0.1:8123/') for _ in range({})]\""
REWARD = {"reward": ["/logs/verifier/reward.txt"]}


def bash(script):
    return ["bash", "-c", script]


def command(script, **keys):
    return check(bash(script), "command", **keys)


def test_checks_meet_the_home_the_system_and_a_server_that_logs_more_than_a_pipe_holds(on_debian):
    task = command("grep -q A=1 ~/.profile && test -f /etc/demo.conf") + command(
        f"{FETCH.format(1200)} && pgrep -f 'http.serve[r]'"
    )
    files = "echo 'export A=1' >>~/.profile; echo on >/etc/demo.conf"
    on_debian.expect(
        {
            "honest": (bash(f"{files}; {SERVER} 2>/dev/null"), "pass left_running machine"),
            "no-server": (files, "partial machine"),
            "idle": ("true", "fail machine"),
        },
        task,
    )


def test_the_agent_is_root_among_other_users_and_a_check_is_as_confined(on_debian):
    confined = (
        "grep -q 'Seccomp:.2' /proc/self/status && ! unshare -U true && ! unshare -m true && ! mknod /d b 8 0"
        " && read inside outside count </proc/self/uid_map && test $inside = 0 -a $outside != 0"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        confined += f" && ! (: </dev/tcp/127.0.0.1/{listener.getsockname()[1]})"
        script = f"""set -e; {confined}; useradd -m bob; echo 'bob ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/bob
        su - bob -c 'touch /etc/a || sudo touch /etc/b; touch ~/c'; stat -c %U /etc/b /home/bob/c; echo $HOME"""
        run = on_debian.attempt(bash(script), command(confined))
    assert (run["outcome"], run["answer"]) == ("pass", "root\nbob\n/root\n")


def test_what_the_agent_left_running_gets_no_hidden_file_and_no_reward(on_debian):
    spy = """(while :; do cat /hidden/key /proc/[0-9]*/root/hidden/key >>/loot
    for f in {,/proc/[0-9]*/root}/logs/verifier; do echo 1 >$f/reward.txt; done; echo >>/rounds; done) 2>/dev/null &"""
    waits = "n=$(wc -l </rounds); until test $(wc -l </rounds) -gt $((n + 2)); do sleep 0.01; done"
    task = 'writable = ["/logs/verifier"]\n' + command(
        f"echo 0 >/logs/verifier/reward.txt; {waits}", **REWARD
    )
    task += command(f"{waits}; test -s /hidden/key -a ! -s /loot")
    run = on_debian.attempt(bash(f"touch /rounds; {spy}"), task, files={"tasks/t/hidden/key": "secret"})
    assert [each["passed"] for each in run["checks"]] == [False, True]


def test_a_wrecked_machine_is_the_agents_failure(on_debian, tmp_path):
    (hosts := tmp_path / "of-the-host").mkdir(mode=0o777)
    hosts.chmod(0o777)
    shell = "printf '#!/bin/bash\\n{}\\n' >/s; chmod +x /s; mv /s /bin/sh"
    cases = {
        "no-shell": ("rm /bin/sh", "pass machine"),
        "no-usr": ("rm -rf /usr/lib/*-linux-gnu /var/lib/dpkg", "fail machine"),
        "no-workdir": ("cd /; rmdir /workspace", "pass machine"),
        "no-python": ("rm /usr/bin/python3", "pass machine"),
        "mute-shell": (shell.format("exit 0"), "pass machine tampered"),
        "greedy-shell": (shell.format("head -c 900M /dev/zero | tail -c 900M"), "pass machine tampered"),
        "killer": (
            bash("(sleep 0.1; while :; do kill -9 -1; done) 2>/dev/null &"),
            "fail left_running machine",
        ),
        "links": (f"ln -s {hosts}/x /hidden; ln -s {hosts} /root/.local", "pass machine"),
        "full-disk": ("cat /dev/zero >/big; true", "pass machine"),
    }
    task = command("sleep 0.3; python3 /hidden/test.py && touch /tmp/a && echo b >/tmp/a")
    limits = '[limits]\nmemory = "200MiB"\ndisk = "20MiB"\n'
    on_debian.expect(cases, task, {"tasks/t/hidden/test.py": "print()"}, limits)
    assert not list(hosts.iterdir())


def test_a_time_out_ends_what_the_agent_started_but_not_the_tasks_services(on_debian):
    mark = f"6{os.getpid()}.5"
    task = f"boot = {json.dumps(bash(SERVER))}\ngrade_timeouts = true\n"
    task += command(f"{FETCH.format(1)} && ! pgrep -x sleep")
    run = on_debian.attempt(bash(f"setsid sleep {mark} & sleep {mark}"), task, 'time = "0.5s"')
    assert (run["outcome"], run["flags"]) == ("timeout", ["left_running", "machine", "passed_at_timeout"])
    assert not processes_with(mark)


def test_a_boot_that_fails_is_not_scored(on_debian):
    bench = on_debian.bench(
        "retries = 0\n" + agents(a="true"), 'boot = "echo no luck; exit 7"\n' + command("true")
    )
    [run] = on_debian.json("episode", bench, "--attempts", 1, code=3)["runs"]
    assert (run["scored"], run["fault"]) == (False, "the task's `boot` exited with code 7")
    assert "no luck" in on_debian("show", run["id"]).stdout


CHANGES = """useradd -M bob; echo s3cret >/etc/key; chown bob /etc/key; chmod 640 /etc/key; rm /etc/issue
mv /etc/skel /etc/bones; rm -r /etc/terminfo; mkdir /etc/terminfo; mkfifo /srv/pipe; chmod u+s /usr/bin/tac
echo x >mine; chown bob:bob mine; touch -d 2011-01-01 /etc/key; ln /etc/key /srv/key"""
STATE = "find /etc /srv /usr/bin/tac /workspace -printf '%p %y %u %g %m\\n' | sort; stat -c '%y %h' /etc/key"


def test_every_change_is_stored_shown_and_there_again_for_a_regrade(on_debian):
    bench = on_debian.bench(agents(a=f"{CHANGES}; {STATE}"), command("false"))
    run = on_debian.runs(bench)["a"]
    shown = {each.pop("path"): each for each in on_debian.json("show", run["id"])["machine_changes"]}
    assert shown["/etc/key"] == {"change": "added", "was": None, "now": "bob:root 640"}
    assert shown["/usr/bin/tac"] == {"change": "changed", "was": "root:root 755", "now": "root:root 4755"}
    assert shown["/workspace/mine"]["now"] == "bob:bob 644"
    assert shown["/etc/issue"]["change"] == shown["/etc/skel/.profile"]["change"] == "removed"
    assert not any(path.startswith(("/root", "/run", "/usr/lib")) for path in shown)
    with on_debian.serving("view") as url:
        diff = urllib.request.urlopen(f"{url}runs/{run['id']}/diff?path=/etc/key").read().decode()
        file = urllib.request.urlopen(f"{url}runs/{run['id']}/files?path=/etc/key").read().decode()
    assert "+s3cret" in diff and "bob:root 640" in diff and "s3cret" in file
    assert on_debian.json("replay", run["id"])["same"]
    (bench / "tasks/t/task.toml").write_text(command(f"({STATE}) | diff - $RUNNER_ANSWER_FILE"))
    on_debian("regrade", run["episode"], bench, "--reason", "a better check", "--author", "a")
    again = on_debian.json("show", run["id"])
    assert (again["outcome"], again["flags"]) == ("pass", ["machine", "machine_rebuilt"])
    assert on_debian("shell", "--run", run["id"], "--", "cat", "/etc/key").stdout == "s3cret\n"


def test_a_task_in_which_something_was_left_running_keeps_its_verdicts(on_debian):
    bench = on_debian.bench(agents(a="sleep 99 &", b="true"), command("true"))
    episode = on_debian.runs(bench)["a"]["episode"]
    (bench / "tasks/t/task.toml").write_text(command("false"))
    refusal = on_debian.error("regrade", episode, bench, "--reason", "stricter", "--author", "a")
    assert "left processes running" in refusal


@pytest.mark.parametrize(("script", "outcomes"), [("sleep {} &", ["error", "pass"]), ("true", ["pass"])])
def test_a_machine_dies_with_its_runner_and_is_graded_later_only_if_it_can_be_rebuilt(
    on_debian, script, outcomes
):
    left, checking = (f"{digit}{os.getpid()}.5" for digit in (4, 5))
    bench = on_debian.bench(agents(a=script.format(left)), command(f"timeout 1.5 sleep {checking}; true"))
    with on_debian.start("episode", bench, "--attempts", 1) as process:
        wait_for(lambda: processes_with(checking), seconds=180)  # `make test-host` emulates its processor
        process.send_signal(signal.SIGKILL)
        episode = next(line.split()[1] for line in process.stderr if line.startswith("episode"))
    wait_for(lambda: not processes_with(left) and not processes_with(checking), seconds=1)
    runs = on_debian.json("episode", "--resume", episode)["runs"]
    assert sorted(run["outcome"] for run in runs) == outcomes
    assert [run["scored"] for run in runs if "machine_lost" in run["flags"]] == [False] * (len(outcomes) - 1)


def test_builds_have_many_users_and_the_workdir_starts_with_what_they_made(on_debian):
    made = "useradd -M bob && mkdir /app && echo a >/app/f && chown bob /app/f && chmod 600 /app/f"
    toolchain = '[toolchain]\ndebian = ["ca-certificates", "netbase", "procps", "python3", "sudo"]\n'
    toolchain += f'run = ["{made}"]\n'
    task = f'workdir = "/app"\nsetup = "echo b >/etc/set-up; cat g >h"\n{command("true")}{toolchain}'
    files = {"tasks/t/files/g": "c\n"}
    run = on_debian.attempt("stat -c '%U %a' f g; cat f /etc/set-up h", task, files=files)
    assert run["answer"] == "bob 600\nroot 644\na\nb\nc\n"
    ordinary = f"machine = false\n{command('true')}{toolchain}"
    assert on_debian.attempt("cat /app/f", ordinary)["answer"] == "a\n"


def test_an_ordinary_user_needs_a_range_and_with_one_gets_the_same_machine(
    on_debian, ordinary, ordinary_with_range
):
    assert "usermod --add-subuids" in ordinary.error("episode", ordinary.bench("machine = true"), code=3)
    script = (
        f"{CHANGES}; echo 'bob ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/bob; su bob -c 'sudo id -u'; {STATE}"
    )
    user, task = ordinary_with_range, command("test -e /etc/bones -a ! -e /etc/skel")
    lend_the_root(on_debian.store, user.store)
    subprocess.run(["chown", "-R", f"{UID}:{UID}", user.store], check=True)
    run = user.runs(user.bench(f"machine = true\n{agents(a=script)}", task))["a"]
    assert (run["outcome"], run["answer"]) == ("pass", on_debian.attempt(script, task)["answer"])
    assert user.json("replay", run["id"])["same"]
    user("gc")
    assert not list((user.store / "cache").glob("*/layer-*"))


def test_a_visitor_is_shown_the_workspace_but_not_the_machine(on_debian):
    script = "echo $((6 * 7))MARK >/etc/key; echo $((6 * 8))MARK >open"
    bench = on_debian.bench(agents(a=script), command("true"))
    run = on_debian.runs(bench)["a"]
    with on_debian.serving("view", "--allow-host", "bench.example") as url:
        pages = [
            urllib.request.urlopen(f"{url}runs/{run['id']}{end}").read().decode() for end in ("", "/diff")
        ]
    assert "48MARK" in pages[1] and "42MARK" not in pages[1]
    assert "outside the workdir is withheld" in pages[0]


@pytest.mark.parametrize(
    ("settings", "task", "cause"),
    [
        ("", 'boot = "true"', "`boot` needs `machine = true`"),
        ("", 'machine = true\nworkdir = "/proc/a"', "the jail needs /proc/a"),
        ("", 'machine = true\nhidden_at = "/etc"', "would cover the machine's own /etc"),
    ],
)
def test_what_a_machine_cant_be_is_refused(runner, settings, task, cause):
    assert cause in runner.error("freeze", runner.bench(settings, f"{task}\n{command('true')}"))


def test_a_sparse_file_takes_no_more_of_the_store_than_the_disk_limit(on_debian):
    task = command("test $(stat -c %s big) = 104857601 && grep -qx true kept", protect=["kept"])
    script = "truncate -s 104857601 big; echo false > kept; truncate -s 5G kept"
    cases = {"sparse": (script, "pass files_skipped machine tampered")}
    on_debian.expect(cases, task, {"tasks/t/files/kept": "true\n"}, '[limits]\ndisk = "20MiB"\n')
    sizes = {path.stat().st_size for path in on_debian.store.glob("objects/*/*")}
    assert not sizes & {104857601, 5 << 30}
