import pytest

from episodes.build.freezing import KINDS
from versions.config import benchmark_spec
from versions.errors import InputError

MATRIX = """
harnesses.h = { kind = "command", run = 'echo "$RUNNER_MODEL $RUNNER_EFFORT $A"' }
providers.p = { api = "openai", script = "model.toml" }
agents.luna = { harness = "h", provider = "p", model = ["gpt-5.5", "org/m:8b"], effort = ["low", "high"], env.A = "a" }
agents.sol = { harness = "h", provider = "p", model = "m", effort = ["low"] }
"""
CLAIM = '[[claims]]\nmetric = "passes"\nof = "{}"\nover = "sol-low"\nat_least = 1\n'


def test_lists_make_agents_that_can_be_chosen_claimed_on_and_compared_with(runner):
    bench = runner.bench(MATRIX + CLAIM.format("luna-gpt-5.5-high"), files={"model.toml": ""})
    assert {name: run["answer"] for name, run in runner.runs(bench).items()} == {
        "luna-gpt-5.5-low": "gpt-5.5 low a\n",
        "luna-gpt-5.5-high": "gpt-5.5 high a\n",
        "luna-org-m-8b-low": "org/m:8b low a\n",
        "luna-org-m-8b-high": "org/m:8b high a\n",
        "sol-low": "m low \n",
    }
    report = runner.json("report", "latest", "--baseline", "luna-org-m-8b-low")
    assert report["arms"][0]["arm"] == "luna-org-m-8b-low"
    assert [verdict["verdict"] for verdict in report["verdicts"]] == ["held"]
    chosen = runner.runs(bench, "--agent", "sol", "--agent", "sol-low", "--agent", "luna-gpt-5.5-low")
    assert set(chosen) == {"sol-low", "luna-gpt-5.5-low"}
    assert len(runner.runs(bench, "--agent", "luna")) == 4


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ('agents.b = { harness = "h", model = [] }', "`agents.b.model`: should list 1 to 100"),
        ('agents.b = { harness = "h", model = ["m", "m"] }', "lists 'm' twice"),
        ('agents.b = { harness = "h", effort = ["low", 4096] }', "`agents.b.effort`: should be one word"),
        ('agents.b = { harness = "h", model = ["a/b", "a:b"] }', "b-a-b, and that name is taken"),
        (f'agents.b = {{ harness = "h", model = ["{"m" * 100}"] }}', "1 to 100 printable characters"),
        ('agents.sol-low = { harness = "h" }', "sol-low, and that name is taken"),
        (CLAIM.format("luna"), "`luna` is a matrix of agents; choose from luna-gpt-5.5-high"),
    ],
)
def test_a_matrix_that_is_wrong_is_refused(runner, more, said):
    with pytest.raises(InputError, match=said):
        benchmark_spec.load(runner.bench(MATRIX + more) / "benchmark.toml", KINDS)
