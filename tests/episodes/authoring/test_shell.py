"""`runner shell`, through pipes and on a terminal."""

import contextlib
import fcntl
import os
import select
import signal
import termios

import pytest

from tests.driver import PASSES, agents, processes_with, wait_for, write

TASK = '[[checks]]\nrun = "sh /hidden/check.sh"\n[[checks]]\nname = "strict"\nrun = "true"\nprotect = ["given"]\n'
FILES = {
    "tasks/t/files/given": "as given\n",
    "tasks/t/hidden/check.sh": "test -f made\n",
    "tasks/t/solution/made": "",
}
WORK = "echo changed > given; echo hi > made; chmod 640 made; touch -d @1500000000 made; echo my answer"


@pytest.fixture
def bench(runner):
    return runner.bench(f'[limits]\ntime = "1s"\noutput = "1KiB"\n{agents(a=WORK)}', TASK, FILES)


def test_a_command_gets_input_and_gives_output_and_its_code_with_no_limit_and_no_record(runner, bench):
    data, script = os.urandom(3 << 20), 'cat /dev/stdin; sleep 1.1; echo "$@" >&2; ls /hidden 2>&-; exit 7'
    with runner.start(
        "shell", bench, "--task", "t", "--", "sh", "-c", script, "--", "--json", text=False
    ) as shell:
        assert (*shell.communicate(data), shell.returncode) == (data, b"--json\n", 7)
    assert runner.records() == []


def test_without_a_command_or_a_terminal_the_input_is_a_script(runner, bench):
    with runner.start("shell", bench) as shell:
        assert shell.communicate("cat given $RUNNER_PROMPT_FILE")[0] == "as given\nDo it.\n"
    assert runner("shell", bench, "--", "cat", preexec_fn=lambda: os.close(0)).stdout == ""
    assert "not found" in runner("shell", bench, "--", "no-such-program", code=127).stderr


def test_the_checks_jail_has_hidden_files_and_can_start_from_the_solution(runner, bench):
    runner("shell", bench, "--checks", "--", "sh", "/hidden/check.sh", code=1)
    runner("shell", bench, "--checks", "--agent", "reference", "--", "sh", "/hidden/check.sh")


def test_it_starts_from_what_a_run_left(runner, bench):
    run = runner.runs(bench)["a"]["id"]
    before = runner.records()

    def printed(*args):
        look = "stat -c '%a %Y' made; cat given $RUNNER_ANSWER_FILE"
        return runner("shell", *args, "--run", run, "--", "sh", "-c", look).stdout.splitlines()

    assert printed() == printed(bench, "--task", "t") == ["640 1500000000", "changed"]
    assert printed("--checks") == ["640 1500000000", "changed", "my answer"]
    assert printed("--check", "strict") == ["640 1500000000", "as given", "my answer"]
    assert runner.records() == before


@pytest.mark.slow
def test_wrong_calls_say_what_is_wrong(runner, bench):
    write(bench, {"tasks/u/prompt.md": "Hello", "tasks/u/task.toml": PASSES})
    for args, message in [
        ([], "name a benchmark"),
        ([bench], "add --task t"),
        ([bench, "ls"], "a command goes after `--`"),
        ([bench, "--task", "v"], "task"),
        ([bench, "--task", "t", "--check", "strikt"], "strict"),
        ([bench, "--task", "t", "--checks", "--agent", "noop"], "has no agent"),
        (["--run", "latest"], "no run matches"),
    ]:
        assert message in runner.error("shell", *args)


class Terminal:
    """A user at a terminal of their own."""

    def __init__(self):
        self.outer, self.inner = os.openpty()
        termios.tcsetwinsize(self.outer, (30, 100))
        self.unread = b""

    @contextlib.contextmanager
    def running(self, runner, *args):
        own = dict.fromkeys(("stdin", "stdout", "stderr"), self.inner)
        control = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        before = termios.tcgetattr(self.inner)
        with runner.start("shell", *args, **own, **control) as process:
            try:
                yield process
                process.wait(30)
            finally:
                process.kill()
        assert termios.tcgetattr(self.inner) == before
        os.close(self.outer)
        os.close(self.inner)

    def says(self, keys, expected):
        os.write(self.outer, keys.encode())
        while expected.encode() not in self.unread:
            assert select.select([self.outer], [], [], 20)[0], self.unread
            self.unread += os.read(self.outer, 1 << 16)
        self.unread = self.unread.partition(expected.encode())[2]


@pytest.mark.parametrize(
    "user",
    [
        "runner",
        pytest.param("ordinary", marks=pytest.mark.root),
        pytest.param("on_debian", marks=pytest.mark.slow),
    ],
)
def test_a_shell_has_a_terminal_of_its_own_with_job_control(request, user):
    runner, terminal = request.getfixturevalue(user), Terminal()
    prompt = "# " if user == "on_debian" else "$ "
    with terminal.running(runner, runner.bench()) as shell:
        terminal.says("", f":/workspace{prompt}")
        terminal.says("tty; stty size\n", "/dev/pts/0\r\n30 100")
        theirs = os.fstat(terminal.inner).st_dev
        terminal.says(f"echo held:$(stat -Lc %d /proc/[0-9]*/fd/* 2>&- | grep -cx {theirs})\n", "held:0")
        termios.tcsetwinsize(terminal.outer, (40, 120))
        terminal.says('until [ "$(stty size)" = "40 120" ]; do sleep .02; done; echo $((6*7))x\n', "42x")
        terminal.says("sh -c 'echo $((7*7))x; exec tr a-z A-Z'\n", "49x")
        terminal.says("\x1a", "Stopped")
        terminal.says("fg\n", "A-Z'\r\n")
        terminal.says("back\n", "BACK")
        terminal.says("\x03", prompt)
        terminal.says("echo code $?; exit 5\n", "code 130")
    assert shell.returncode == 5


def test_ctrl_c_is_the_commands_to_handle(runner, bench):
    terminal = Terminal()
    script = "trap 'echo caught; exit 9' INT; echo waiting; while :; do sleep .05; done"
    with terminal.running(runner, bench, "--", "sh", "-c", script) as shell:
        terminal.says("", "waiting")
        terminal.says("\x03", "caught")
    assert shell.returncode == 9


def test_ending_the_runner_ends_the_jail_and_restores_the_terminal(runner, bench):
    terminal, mark = Terminal(), f"1000.{os.getpid()}"
    with terminal.running(runner, bench, "--checks") as shell:
        terminal.says("", "The check runs: sh /hidden/check.sh")
        terminal.says(f"sleep {mark}\n", "checks:/workspace$ ")
        wait_for(lambda: processes_with(mark))
        shell.send_signal(signal.SIGTERM)
    assert shell.returncode == 130 and not processes_with(mark)
