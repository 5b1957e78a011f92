from tests.driver import PASSES, check, commit


def test_shared_keys_give_the_hash_of_the_same_keys_written_out(runner):
    first, second = (commit(runner.folder / "repo", message, {"a": "1"}) for message in ("one", "two"))
    lint, named = check("true", "command"), {"name": "tests", "restore": ["tests"]}
    common = 'setup = "touch built"\n'
    written_out = f'repo = "../../../repo"\ncommit = "{first}"\n{common}env = {{ A = "1", B = "3" }}\n'
    written_out += lint + check("pytest", **named, fail_to_pass=["a"]) + PASSES
    version = runner.json("freeze", runner.bench("", written_out))["version"]

    shared = f'repo = "../repo"\n{common}env = {{ A = "1", B = "2" }}\n' + lint + check("pytest", **named)
    own = f'commit = "{second[:8]}^"\nenv = {{ B = "3" }}\n[[checks]]\nname = "tests"\nfail_to_pass = ["a"]\n{PASSES}'
    assert runner.json("freeze", runner.bench(shared, own))["version"] == version


def test_a_task_needs_no_settings_of_its_own_and_can_still_learn(runner):
    tap = "echo 1..1; test -f done || printf 'not '; echo ok 1 - new"
    bench = runner.bench(check(tap), files={"tasks/t/solution/done": ""})
    (bench / "tasks/t/task.toml").unlink()
    runner("validate", bench, "--learn", "--attempts", 1)
    assert (
        bench / "tasks/t/task.toml"
    ).read_text() == '[[checks]]\nname = "check 1"\nfail_to_pass = [\n    "new",\n]\n'


def test_a_mistake_is_reported_in_the_file_that_has_it(runner):
    assert "benchmark.toml: unknown key `checks[1].rnu`" in runner.error(
        "freeze", runner.bench('[[checks]]\nrnu = "x"')
    )
    assert "task.toml: the key `checks` is required" in runner.error("freeze", runner.bench("", ""))
