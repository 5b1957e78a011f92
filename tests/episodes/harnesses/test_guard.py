from tests.driver import PASSES, agents

ONLY_DEMO = 'allow_commands = ["demo"]\n'


def test_the_guard_lets_through_one_program_and_nothing_chained(runner):
    allowed = ["demo", "demo a 'b; c' \"d | e\" 2>&1", "demo 'x\\\"'"]
    refused = [
        "cat x",
        "demo; cat x",
        "demo $(cat x)",
        'demo "`cat x`"',
        "demo >x",
        "demox",
        "./demo",
        "demo # '\ncat x '",
        "X=1 demo",
        "demo \\'; cat x; \\'",
    ]
    script = f"import os, subprocess\nprint([subprocess.run([os.environ['RUNNER_SHELL'], '-c', c]).returncode for c in {allowed + refused}])"
    settings = 'conditions.c.tools = "tools"\nagents.a.harness = { kind = "command", path = "h", run = "python3 /harness/a.py", guarded = true }'
    files = {"tools/demo": "#!/bin/sh\n", "h/a.py": script}
    assert (
        runner.runs(runner.bench(settings, ONLY_DEMO + PASSES, files))["a"]["answer"]
        == f"{[0] * len(allowed) + [2] * len(refused)}\n"
    )
    for unable in (agents(a="true"), 'harnesses.h = { kind = "mini-swe-agent", release = "2.4.6" }'):
        assert "can't enforce" in runner.error("freeze", runner.bench(unable, ONLY_DEMO + PASSES))
