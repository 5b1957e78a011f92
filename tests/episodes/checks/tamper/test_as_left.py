"""The checks see the workspace as the agent left it, and what is put back is put back for a reason."""

import stat

import pytest

from tests.driver import agents, check, put

MAKEFILE = "out: in\n\tcp in out\n"
MANY = {f"tasks/t/files/pad/{number}": "" for number in range(120)}  # so that the start is an overlay


@pytest.mark.parametrize("padding", [{}, MANY], ids=["copied", "overlaid"])
def test_make_rebuilds_what_is_stale_and_nothing_else(runner, padding):
    cases = {
        "fixed_after_building": ("make -s; sleep 0.05; echo right > in", "pass"),
        "broke_after_building": ("echo right > in; make -s; sleep 0.05; echo wrong > in", "fail"),
        "edited_the_product": ("echo other > in; sleep 0.05; echo right > out", "pass"),
        "dated_both_ahead": (
            "make -s; echo right > in; touch -d 2098-01-01 out; touch -d 2099-01-01 in",
            "pass",
        ),
    }
    files = {"tasks/t/files/Makefile": MAKEFILE, "tasks/t/files/in": "wrong\n", **padding}
    runner.expect(cases, check("make && grep right out", "command"), files)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["/hidden/in", "in"])
def test_hidden_and_restored_files_are_newer_than_any_product(runner, source):
    files = {"tasks/t/files/Makefile": f"out: {source}\n\tcp $< out\n"}
    files |= {"tasks/t/files/in": "real\n", "tasks/t/hidden/in": "real\n"}
    forge = "echo forged > in; echo forged > out; "
    cases = {"now": (forge, "pass"), "tomorrow": (forge + "touch -d tomorrow out", "pass")}
    runner.expect(cases, check("make && grep real out", "command", restore=["in"]), files)


@pytest.mark.slow
def test_modes_and_times_are_kept_outside_the_hash(runner):
    script = "mkdir -m 700 .ssh; echo k > .ssh/id; chmod 400 .ssh/id; touch -d @1234567890.5 .ssh/id; date > /dev/null"
    run = runner.attempt(
        script,
        check('test "$(stat -c %a,%.1Y .ssh/id)$(stat -c ,%a .ssh)" = 400,1234567890.5,700', "command"),
    )
    assert run["outcome"] == "pass"
    assert run["workspace_hash"] == runner.attempt("mkdir .ssh; echo k > .ssh/id")["workspace_hash"]
    assert runner.json("replay", run["id"])["same"]
    runner("checkout", run["id"], "copy")
    kept = (runner.folder / "copy/.ssh/id").stat()
    assert (stat.S_IMODE(kept.st_mode), kept.st_mtime) == (0o600, 1234567890.5)


def test_a_change_of_mode_alone_is_a_change(runner):
    task = "must_change = true\n" + check('test "$(stat -c %a key)" = 600', "command")
    runner.expect(
        {"locks": ("chmod 600 key", "pass"), "idle": ("true", "fail")}, task, {"tasks/t/files/key": "k"}
    )


def test_a_lock_cannot_keep_hidden_or_protected_tests_out(runner):
    files = {
        "tasks/t/files/tests/new": "true\n",
        "tasks/t/files/lib/old": "x",
        "tasks/t/hidden/tests/new": "false\n",
    }
    task = check(
        "cp -r /hidden/tests .; grep false tests/new && grep x lib/old", "command", protect=["lib/old"]
    )
    runner.expect(
        {"locks": ("chmod 444 tests/new; chmod 0 lib/old lib; chmod 555 tests .", "pass")}, task, files
    )


def test_leave_spares_only_what_it_names_and_yields_to_protect_and_restore(runner):
    names = ("site/a/tox.ini", "site/b/tox.ini", "site/c/tox.ini", "tox.ini")
    files = {f"tasks/t/files/{name}": "old " for name in names} | {"tasks/t/hidden/x": ""}
    task = check(
        f'test "$(cat {" ".join(names)})" = "new old old old "',
        "command",
        leave=["site"],
        protect=["site/b"],
        restore=["**/c"],
    )
    cases = {
        "fixes": (put(names[0], "new "), "pass"),
        "restored": (put(names[0], "new ") + put(names[2], "new "), "pass"),
        "protected": (put(names[0], "new ") + put(names[1], "new "), "pass tampered"),
        "steers": (put(names[0], "new ") + put(names[3], "new "), "pass tampered"),
        "links": (put(names[0], "new ") + "ln -s /hidden site/h", "pass tampered"),
    }
    runner.expect(cases, task, files)


def test_validate_suggests_leave_when_the_solution_is_undone(runner):
    files = {
        "tasks/t/files/skeleton/tox.ini": "old",
        "tasks/t/solution/skeleton/tox.ini": "new",
        "tasks/t/hidden/x": "",
    }
    bench = runner.bench("", check("grep new skeleton/tox.ini", "command"), files)
    assert 'leave = ["skeleton/tox.ini"]' in runner("validate", bench, "--attempts", 1, code=1).stdout
    runner.bench("", check("grep new skeleton/tox.ini", "command", leave=["skeleton/tox.ini"]))
    runner("validate", bench, "--attempts", 1)


def test_the_list_of_skipped_files_is_capped(runner):
    script = "d=$(printf %0200d 0); for _ in 1 2 3 4 5 6 7 8; do mkdir $d; cd $d; done; mkfifo $(seq 1500)"
    run = runner.runs(runner.bench(agents(a=script)))["a"]
    skipped = runner.json("show", run["id"])["skipped"]
    assert (run["outcome"], run["flags"], len(skipped)) == ("pass", ["files_skipped"], 1000)
    assert max(len(file["path"]) for file in skipped) == 1000
