"""Measures how many of Terminal-Bench's tasks import and validate: `python -m tests.terminal_bench CHECKOUT WORK`.

It builds no task that pulls an image, or that fetches from elsewhere than Debian, PyPI and npm.
"""

import argparse
import json
import random
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from episodes.analysis.stats.rates import wilson
from tests.driver import Runner

WORKS = "works"
SKIPS = {
    "solution needs a network": "its solution fetches from another host",
    "tests need a network": "its tests fetch from another host",
    "several containers": "several containers",
    "which is missing": "a file is missing from the checkout",
    "no earlier stage": "it needs a public image",
    "and not root": "its agent must not be root",
    "own shell": "its tests run in the agent's shell",
    "docker-compose": "a setting of Compose",
}
NOTES = {
    "freezing it pulls": "it needs a public image",
    "freezing it fetches": "its build fetches from another host",
    "its solution is likely": "its solution fetches from another host",
}


def causes_in_text(imported):
    """Returns why a task can't work here, for each task of which the import tells."""
    causes = {}
    for start, cause in reversed(NOTES.items()):
        causes |= {note["task"]: cause for note in imported["notes"] if note["note"].startswith(start)}
    for skipped in imported["skipped"]:
        known = (cause for words, cause in SKIPS.items() if words in skipped["reason"])
        causes[skipped["task"]] = next(known, skipped["reason"])
    return causes


def validated(runner, task, cap):
    """Validates the task in a benchmark of its own, so that a failed build costs only itself."""
    bench, began = runner.folder / "each" / task, time.monotonic()
    shutil.rmtree(bench, ignore_errors=True)
    shutil.copytree(runner.folder / "imported/tasks" / task, bench / "tasks" / task, symlinks=True)
    (bench / "benchmark.toml").write_text(f'name = "{task}"\n')
    with runner.start("validate", bench, "--attempts", 1, "--jobs", 1, "--json") as process:
        try:
            stdout, stderr = process.communicate(timeout=cap)
            cause = cause_of(process.returncode, stdout)
        except subprocess.TimeoutExpired:
            process.terminate()
            (stdout, stderr), cause = process.communicate(), "over the cap"
    (bench / "validate.log").write_text(stderr + stdout)
    print(f"{task}: {cause}, {time.monotonic() - began:.0f} s", flush=True)
    return cause


def cause_of(code, stdout):
    if code == 0:
        return WORKS
    problems = json.loads(stdout or "{}").get("problems")
    if not problems:
        return "it can't be frozen or run"
    return {"cannot_fail": "`noop` passes"}.get(problems[0]["problem"], "`reference` fails")


def counts(title, causes):
    print(f"\n{title}")
    for cause, count in Counter(causes).most_common():
        print(f"{count:5}  {cause}")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("work", type=Path, help="a folder for the store, the tasks and their logs")
    parser.add_argument("--sample", type=int, default=40, help="0 builds nothing")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", metavar="TASK", help="take these, and draw none")
    parser.add_argument("--cap", type=float, default=360, help="seconds for a task")
    parser.add_argument("--jobs", type=int, default=2)
    return parser.parse_args()


def main():
    asked = arguments()
    asked.work.mkdir(parents=True, exist_ok=True)
    runner = Runner(asked.work.resolve())
    shutil.rmtree(runner.folder / "imported", ignore_errors=True)
    imported = runner.json("import", "harbor", asked.checkout.resolve() / "tasks", "imported")
    causes = causes_in_text(imported)
    tasks = sorted({*causes, *(path.name for path in runner.folder.glob("imported/tasks/*"))})
    counts(f"By the text of all {len(tasks)} tasks", [causes.get(task, "can be tried") for task in tasks])
    sample = asked.only or random.Random(asked.seed).sample(tasks, min(asked.sample, len(tasks)))
    if not sample:
        return
    print(f"\nThe sample: {' '.join(sample)}\n", flush=True)
    with ThreadPoolExecutor(asked.jobs) as threads:
        found = list(threads.map(lambda task: causes.get(task) or validated(runner, task, asked.cap), sample))
    counts(f"Of the {len(sample)} in the sample", found)
    low, high = wilson(found.count(WORKS), len(found))
    print(f"\n{found.count(WORKS) / len(found):.1%} work; the 95% interval is {low:.0%} to {high:.0%}")


if __name__ == "__main__":
    main()
