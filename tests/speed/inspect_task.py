"""The same work under Inspect AI, with its `local` sandbox and mock model. Takes a count and a concurrency."""

import sys
import tempfile

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

count, jobs = map(int, sys.argv[1:3])
work, check = sys.argv[3:]


@solver
def write_one_file():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", work])
        return state

    return solve


@scorer(metrics=[accuracy()])
def checked():
    async def score(state, target):
        return Score(value=int((await sandbox().exec(["sh", "-c", check])).success))

    return score


task = inspect_ai.Task(
    [Sample("Write 42 to f.") for _ in range(count)],
    solver=write_one_file(),
    scorer=checked(),
    sandbox="local",
)
with tempfile.TemporaryDirectory() as logs:
    [log] = inspect_ai.eval(task, model="mockllm/model", max_samples=jobs, log_dir=logs, display="none")
assert log.results.scores[0].metrics["accuracy"].value == 1
