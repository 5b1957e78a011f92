"""What protocol 3 adds to an episode in which every run passes, beside the last release of protocol 2."""

import subprocess
import sys

from tests.driver import PROJECT, agents, check
from tests.speed.timing import CHECK, WORK, bench, episode, medians, say, seconds

RELEASE = "e2ec338"
TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(open('f').read(), '42\\n')\n"
TASKS = {
    "a command check": ({"tasks/t/task.toml": check(CHECK, "command")}, 200),
    "hidden tests": (
        {
            "tasks/t/task.toml": check("python3 -m unittest discover -s /hidden"),
            "tasks/t/hidden/test_f.py": TEST,
        },
        60,
    ),
}


def measure(folder):
    (before := folder / "before").mkdir()
    subprocess.run(f"git archive {RELEASE} | tar -xC {before}", shell=True, check=True, cwd=PROJECT)
    subprocess.run([sys.executable, "-m", "compileall", "-qq", before])
    for number, (name, (files, count)) in enumerate(TASKS.items()):
        tasks = bench(folder / f"b{number}", agents(a=WORK), files | {"tasks/t/solution/f": "42\n"})
        commands = {
            code: episode(tasks, folder / f"{code.name}-{number}", count, 2, _runner_in(code))
            for code in (before, PROJECT)
        }
        for command in commands.values():  # so that the reference is remembered
            seconds(command)
        then, now = medians(commands).values()
        say(
            f"{count} attempts with {name}, against protocol 2",
            f"{now:.2f} s, {now / then - 1:+.0%} on {then:.2f} s",
        )


def _runner_in(code):
    return ["env", f"PYTHONPATH={code}", sys.executable, "-P", "-m", "runner"]
