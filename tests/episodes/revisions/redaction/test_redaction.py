import pytest

from sandbox.gateway import traffic
from tests.models import client_bench, scripted_server

SECRET = "hunter2-hunter2"
WHO = ("--author", "tester", "--reason", "because")


@pytest.mark.slow
def test_a_redacted_secret_is_nowhere_and_the_store_verifies(runner):
    code = """
text = ask(HELLO | {"stream": True})[1]
secret = "".join(json.loads(line[5:]).get("delta", {}).get("text", "") for line in text.splitlines() if line.startswith("data:"))
ask(HELLO | {"system": secret})
print("x" * (2**20 - 5) + secret, time.time())
open(secret + ".txt", "w").write(secret)
"""
    with scripted_server(f'[[steps]]\nsay = "{SECRET}"') as (url, _):
        runner(
            "episode", client_bench(runner, url, code, task='[[checks]]\nrun = "cat *.txt"'), "--attempts", 2
        )
    assert "holds the secret" in runner.error("correct", "latest", "--reason", SECRET, "--redact", SECRET)
    assert "does not hold" in runner.error("correct", "latest", *WHO, "--redact", "never said")
    runner("correct", "latest", *WHO, "--redact", SECRET)
    runner("export", "site", "--include", "traffic")
    for folder in (runner.store, runner.folder / "site"):
        stored = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
        assert not any(
            "hunter2" in text
            for data in stored
            for text in (data.decode("latin-1"), str(traffic.lines(data)))
        )
        assert runner.json("verify", "--store", folder)["redacted"] >= 4
    assert [run["revision"] for run in runner.json("runs")] == [1, 1]
    runner("checkout", "latest", "out")
    assert (runner.folder / "out" / f"{'*' * 15}.txt").read_text() == "*" * 15
    assert "redacted" in runner.error("replay", "latest")
    next(runner.store.glob("objects/*/*.redacted")).write_text("0" * 64)
    assert "tombstone" in runner("verify", code=1).stdout


def test_a_version_that_lost_bytes_to_a_redaction_no_longer_runs(runner):
    runner.attempt(f"echo {SECRET}")
    runner("correct", "latest", *WHO, "--redact", SECRET)
    assert not any(SECRET.encode() in path.read_bytes() for path in runner.store.rglob("*") if path.is_file())
    runner("verify")
    assert "redacted" in runner.error("episode", "bench@1")
