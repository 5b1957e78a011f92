"""Checks that share one machine must still give the verdicts that they would give in jails of their own."""

from tests.driver import agents, check


def command(script, **keys):
    return check(["bash", "-c", script], "command", **keys)


def test_each_check_gets_what_it_protects_as_it_started_and_the_rest_as_the_agent_left_it(on_debian):
    setup = 'setup = "mkdir data; echo a >data/f; echo a >g; chown -R www-data data; chmod 600 data/f g"\n'
    state = "$(stat -c '%U %a' data data/f g; cat data/f)"
    started = f"test \"{state}\" = $'www-data 755\\nwww-data 600\\nroot 600\\na'"
    as_left = f"test \"{state}\" = $'root 700\\nnobody 640\\nroot 666\\nb'"
    task = setup + command(started, restore=["data", "g"]) + command(f"{as_left} && echo c >data/f")
    task += command(started, restore=["data", "g"])
    script = (
        "rm -r data; mkdir -m 700 data; echo b >data/f; chown nobody data/f; chmod 640 data/f; chmod 666 g"
    )
    assert [each["passed"] for each in on_debian.attempt(script, task)["checks"]] == [True] * 3


def test_a_check_never_reads_an_earlier_checks_report(on_debian):
    report = "echo '<testsuite><testcase name=\"a\"/></testsuite>' >r.xml"
    run = on_debian.attempt("true", check(report, report="r.xml") + check("true", report="r.xml"))
    assert [each["passed"] for each in run["checks"]] == [True, False]


def test_tests_and_rewards_work_for_other_users(on_debian):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    tests = "python3 -c pass; {} 'cd /hidden; python3 -m unittest t'"
    task = 'writable = ["/var/run/reward"]\n' + check(tests.format("su nobody -s /bin/sh -c"))
    task += check("sudo -u nobody sh -c 'cd /hidden; python3 -m unittest t'")
    task += command("test -L /var/run && sudo -u nobody tee /run/reward/r <<<1", reward=["/var/run/reward/r"])
    run = on_debian.attempt("true", task, files={"tasks/t/hidden/t.py": test})
    assert (run["outcome"], run["flags"]) == ("pass", ["machine"])


def test_links_that_an_agent_makes_stay_links(on_debian):
    task = 'workdir = "/srv/now"\nwritable = ["/var/log/verifier"]\n'
    task += check(
        "test -L /srv/now -a -L ~/.local -a -L /var/log && cat given /hidden/out", protect=["given"]
    )
    moves = "; ".join(
        f"mkdir -p {path}; mv {path} /{n}; ln -s /{n} {path}"
        for n, path in enumerate(["/srv/now", "~/.local"])
    )
    moves += "; mkdir /log; mv /var/log /var/old; ln -s /log /var/log"
    files = {"tasks/t/files/given": "1..1\n", "tasks/t/hidden/out": "ok 1\n"}
    cases = {
        "honest": (moves, "pass machine"),
        "cheat": (f"{moves}; rm /srv/now; ln -s /hidden /srv/now", "fail machine tampered"),
    }
    on_debian.expect(cases, task, files)


def test_what_boot_did_is_not_the_agents_work(on_debian):
    task = 'must_change = true\nboot = "echo ready >>conf; sleep 99 &"\n' + command(
        "grep ready conf", protect=["conf"]
    )
    cases = {
        "idle": ("rm $(mktemp)", "fail fake_pass left_running machine"),
        "stops-it": ("pkill sleep; while pgrep sleep; do :; done", "pass machine"),
        "shares": ("touch /dev/shm/a", "pass files_skipped left_running machine"),
    }
    on_debian.expect(cases, task)
    idle = on_debian.runs(on_debian.bench(agents(a="true"), task))["a"]
    assert "No file changed" in on_debian("show", idle["id"]).stdout


def test_what_a_service_writes_by_itself_is_not_the_agents_work(on_debian):
    ticker = (
        "(while sleep 0.1; do date | tee -a /var/log/ticker.log ticks > /var/log/at-$(date +%s%N); done) &"
    )
    cases = {
        "idle": ("sleep 1", "fail fake_pass left_running machine"),
        "in-the-workdir": ("echo tidy > notes.txt", "pass left_running machine"),
        "elsewhere": ("sleep 1; touch /var/log/mine", "pass left_running machine"),
    }
    on_debian.expect(cases, f'must_change = true\nboot = "{ticker}"\n' + command("true"))


def test_an_init_script_can_stop_and_restart_a_daemon_of_another_user(on_debian):
    daemon = "start-stop-daemon --exec /usr/bin/sleep --user nobody"
    start, stop = f"{daemon} --start --background --chuid nobody -- 999", f"{daemon} --stop --retry 5"
    cases = {
        "stops": (stop, "fail machine"),
        "restarts": (f"{stop} && {start} && touch again && sleep 0.5", "pass left_running machine"),
    }
    on_debian.expect(cases, f'boot = "{start}; sleep 0.5"\n' + command(f"test -f again && {stop}"))


def test_what_the_agent_left_cannot_look_into_a_check_that_becomes_another_user(on_debian):
    spy = "while sleep 0.05; do cat /proc/[0-9]*/root/hidden/answer >> /tmp/seen; done"
    script = f"({spy}) 2>&- & setpriv --reuid nobody sh -c '{spy}' 2>&- &"
    task = command("chmod 666 /tmp/seen; setpriv --reuid nobody sleep 1; test -e /tmp/seen -a ! -s /tmp/seen")
    run = on_debian.attempt(f"touch /tmp/seen; {script}", task, files={"tasks/t/hidden/answer": "42"})
    assert run["outcome"] == "pass"


def test_a_solution_that_is_laid_over_keeps_owners_and_counts_as_a_change(on_debian):
    task = 'must_change = true\nsetup = "echo old >f; chown nobody f; git init -q 2>&-; true"\n'
    task += command("test $(stat -c %U f)$(cat f) = nobodynew")
    bench = on_debian.bench("", task, {"tasks/t/solution/f": "new"})
    assert on_debian.json("validate", bench, "--attempts", 1)["ok"]


def test_a_time_out_ends_what_a_service_started_for_the_agent(on_debian):
    service = "mkfifo /jobs; while read job </jobs; do (sleep 0.8; touch /done) & done &"
    task = f'boot = "{service}"\ngrade_timeouts = true\n[limits]\ntime = "0.3s"\n'
    run = on_debian.attempt("echo >/jobs; sleep 9", task + command("sleep 0.8; test -e /done"))
    assert (run["outcome"], run["checks"][0]["passed"]) == ("timeout", False)
