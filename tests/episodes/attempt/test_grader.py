"""With `[grader]`, the checks run on a fresh system that has only the agent's artifacts."""

import json

import pytest

from tests.driver import PASSES, agents, check, processes_with, write
from versions.freeze.place_reader import DEFAULT_PACKAGES


def grader(*artifacts, more=""):
    return f"[grader]\nartifacts = {json.dumps(artifacts)}\n{more}\n"


def test_only_the_artifacts_of_a_workspace_are_carried_over(runner):
    same = 'cmp out/sum /hidden/sum && test "$(cat given)" = 1 -a ! -e extra -a ! -e out/old'
    stamped = "test ! -e out/key || test \"$(stat -c '%a %Y' out/key)\" = '600 1000000000'"
    right = "rm -r out; mkdir out; echo 3 > out/sum; "
    cases = {
        "right": (
            right + "echo 2 > given; touch extra; touch -d @1000000000 out/key; chmod 600 out/key",
            "pass",
        ),
        "keeps_old": ("echo 3 > out/sum", "fail"),
        "removes": ("rm -r out", "fail artifact_missing"),
        "builds_elsewhere": (right + "mv out build; ln -s build out", "pass"),
        "links_inside": (right + "mv out/sum out/a; ln -s a out/sum; ln -s ../given /bin/sh out", "pass"),
        "links_to_hidden": ("rm out/old; ln -s /hidden/sum out/sum", "fail link_dropped"),
        "links_by_proc": ("rm out/old; ln -s /proc/self/root/hidden/sum out/sum", "fail link_dropped"),
        "is_hidden": ("rm -r out; ln -s /hidden out", "fail artifact_missing"),
        "loops": ("rm -r out; ln -s out out", "fail artifact_missing"),
    }
    files = {"tasks/t/files/given": "1\n", "tasks/t/files/out/old": "", "tasks/t/hidden/sum": "3\n"}
    runner.expect(cases, check(f"{same} && ({stamped})", "command"), files, grader("out"))


@pytest.mark.slow
def test_the_solution_is_carried_over_too_and_a_regrade_can_change_the_artifacts(runner):
    task = "must_change = true\n" + check("test -e a -a -e b", "command")
    bench = runner.bench(
        agents(x="touch a b"), task + grader("a", "b"), {"tasks/t/solution/solve.sh": "touch a b c"}
    )
    run = runner.runs(bench)["x"]
    assert run["outcome"] == "pass"
    assert runner("shell", bench, "--checks", "--agent", "reference", "--", "ls").stdout == "a\nb\n"
    write(bench, {"tasks/t/task.toml": task + grader("a")})
    runner("validate", bench, "--attempts", 1, code=1)
    (bench / "tasks/t/solution/solve.sh").unlink()
    (bench / "tasks/t/solution").rmdir()
    runner("regrade", run["episode"], bench, "--reason", "fewer artifacts")
    assert runner.json("show", run["id"])["outcome"] == "fail"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (grader("/etc/x"), "outside the workdir"),
        (grader("../x"), "no `..`"),
        (grader("*.csv"), "can't be a glob"),
        ("[grader]\n", "artifacts"),
        ('writable = ["/workspace/logs"]\n' + grader("logs/a"), "each jail gets anew"),
    ],
    ids=range(5),
)
def test_an_artifact_that_cannot_be_carried_is_an_error(runner, keys, said):
    assert said in runner.error("freeze", runner.bench(task=keys + PASSES))


def test_nothing_else_of_a_machine_reaches_the_grader_so_it_can_be_regraded(on_debian):
    state = "$(stat -c '%U %a %h' /srv/out /srv/out/sum; stat -c %Y /srv/out/sum; cat /srv/out/sum /booted)"
    script = f'test "$(echo {state})" = "nobody 750 2 nobody 755 2 1000000000 3 once"'
    script += " && test ! -e /srv/out/old && ! pgrep -f 'sleep 98[7]' && python3 -c 'open(\"/etc/passwd\")'"
    task = 'boot = "echo once >> /booted; mkdir -p /srv/out; touch /srv/out/old"\n'
    right = (
        "cd /srv/out; mv old sum; echo 3 > sum; ln sum too; chown -R nobody .; chmod 750 .; chmod 4755 sum; "
    )
    right += "touch -d @1000000000 sum; "
    cases = {
        "right": (right + "rm /usr/bin/python3; setsid sleep 987 >/dev/null 2>&1 &", "pass left_running"),
        "moves": (right + "cd /; mv /srv /opt/srv; ln -s /opt/srv /srv", "pass"),
        "forges": ("cp /bin/true /bin/bash", "fail"),
        "is_root": ("rm -r /srv/out; ln -s / /srv/out", "fail artifact_missing"),
    }
    task += check(["bash", "-c", script], "command")
    bench = on_debian.expect(cases, task + grader("/srv/out"))
    assert not processes_with("sleep\x00987")
    on_debian("regrade", "latest", bench, "--reason", "again")
    regrade = on_debian.records("regrade")[-1]
    assert sorted(each["changes"]["outcome"] for each in regrade["revisions"]) == [
        "fail",
        "fail",
        "pass",
        "pass",
    ]
    for path, said in {"/usr/local": "own tools", "/hidden/a": "hidden files"}.items():
        assert said in on_debian.error("freeze", write(bench, {"tasks/t/task.toml": task + grader(path)}))


def test_a_grader_with_its_own_toolchain_keeps_its_files_from_the_agent(on_debian):
    task = 'boot = "touch /booted"\n' + check("cmp out/sum want && test -e given -a ! -e /booted", "command")
    task += grader("out", more=f'toolchain = {{ debian = {DEFAULT_PACKAGES}, files = "grading" }}')
    cases = {
        "right": ("test ! -e want && mkdir out && echo 3 > out/sum && ln -s /bin/sh out", "pass"),
        "links": ("mkdir out; echo 0 > want; ln -s ../want out/sum", "fail link_dropped"),
    }
    on_debian.expect(cases, task, {"tasks/t/grading/workspace/want": "3\n", "tasks/t/files/given": ""})
