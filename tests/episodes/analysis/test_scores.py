"""A reward's number is the run's score, wherever results are shown."""

import csv
import io
import json
import urllib.request

import pytest

from episodes.checks.kinds import command
from tests.driver import Runner, agents, check, put, write

WRITABLE = 'writable = ["/logs"]\n'


def rewarded(file="score", **keys):
    return check(f"cat {file} > /logs/reward", "command", reward=["/logs/reward"], **keys)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff 9.1\r\n", (9.1, {})),
        (
            '{"reward": 1, "false_certification": 0, "note": "ok", "loss": NaN}',
            (1, {"false_certification": 0}),
        ),
        ('{"a": 0.5, "b": 2}', (0.5, {"a": 0.5, "b": 2})),
        *((text, None) for text in ("", "nan", "inf", "1e400", "0,5", "{}", "[1]", '{"a": ' * 9000)),
        *(
            (f'{{"reward": {value}, "a": 1}}', None)
            for value in ("NaN", "-Infinity", '"1"', "null", "9" * 400)
        ),
        ('{"a": 1, "b": NaN}', None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_reward_is_read(text, expected):
    assert command.parse(text.encode()) == expected


def results(runner, task, **scripts):
    runs = runner.runs(runner.bench(agents(**scripts), WRITABLE + task))
    return {name: (run["outcome"], run["score"]) for name, run in runs.items()}


def test_it_passes_at_pass_at_and_is_partial_above_0(runner):
    scripts = {
        name: put("score", text)
        for name, text in zip("abcde", ("0.8", "0.79", "0", "-2", "nan"), strict=True)
    }
    assert results(runner, rewarded(pass_at=0.8), **scripts) == {
        "a": ("pass", 0.8),
        "b": ("partial", 0.79),
        "c": ("fail", 0),
        "d": ("fail", -2),
        "e": ("fail", None),
    }
    assert "only with `reward`" in runner.error(
        "freeze", runner.bench(task=check("true", "command", pass_at=2), name="c")
    )


def test_rewards_are_averaged_and_another_blocker_must_pass(runner):
    task = rewarded("x") + rewarded("y", blocker=False) + check("test -e right", "command")
    both = put("x", "3") + put("y", "0")
    found = results(runner, task, right=both + "touch right", wrong=both, half=put("x", "3") + "touch right")
    assert found == {"right": ("pass", 1.5), "wrong": ("partial", None), "half": ("pass", None)}


def test_crashing_or_hanging_never_gains(runner):
    bench = runner.bench(
        '[limits]\ntime = "1s"\n' + agents(low=put("score", "-3"), hangs="sleep 9", crashes="exit 1"),
        WRITABLE + rewarded(),
    )
    assert {name: run["score"] for name, run in runner.runs(bench).items()} == {
        "low": -3,
        "hangs": None,
        "crashes": None,
    }
    for command_line in (("report", "latest"), ("leaderboard", "bench")):
        assert [arm["mean_score"] for arm in runner.json(*command_line)["arms"]] == [-3] * 3


def test_a_benchmark_with_no_reward_scores_1_or_0_and_shows_no_score(runner):
    assert results(runner, check("test -e a", "command"), a="touch a", b="true") == {
        "a": ("pass", 1),
        "b": ("fail", 0),
    }
    assert [arm["mean_score"] for arm in runner.json("report", "latest")["arms"]] == [1, 0]
    assert "Scores" not in runner("report", "latest").stdout
    assert "mean_score" not in runner("report", "latest", "--csv").stdout
    assert "no reward" in runner.error("correct", "latest", "--score", "0.5", "--reason", "r")


def benchmark(runner, good="9.1", times=1):
    """Both agents pass half of the tasks, and one is far better on all."""
    scripts = {
        name: f"case $(cat kind) in speed) echo {speed};; *) echo {rubric};; esac > score"
        for name, speed, rubric in (
            ("weak", "1.1", "0.1"),
            ("strong", good, "0.9" if good == "9.1" else "0.2"),
        )
    }
    lines = '[[claims]]\nmetric = "score"\nof = "strong"\nover = "weak"\nat_least = 8\n'
    lines += '[[red_lines]]\nmetric = "score"\nat_least = 0.6\n'
    grade = f'awk \'{{ print "{{\\"reward\\": " $1 * {times} ", \\"<size>\\": 7}}" }}\' score > /logs/reward'
    task = check(grade, "command", reward=["/logs/reward"])
    files = {"benchmark.toml": f'name = "b"\nattempts = 1\n{WRITABLE}{task}{lines}{agents(**scripts)}'}
    for n in range(8):
        files |= {f"tasks/{n}/prompt.md": "Do it.", f"tasks/{n}/files/kind": "speed" if n % 2 else "rubric"}
    return write(runner.folder / "b", files)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("scored"))
    return runner, runner.json("episode", benchmark(runner))["episode"]


def test_the_report_the_gate_the_leaderboard_and_the_csv_go_by_scores(scored):
    runner, episode = scored
    report, board = runner.json("report", episode), runner.json("leaderboard", "b")
    assert [(arm["rate"], arm["mean_score"]) for arm in report["arms"]] == [
        (0.5, pytest.approx(0.6)),
        (0.5, 5),
    ]
    overall = report["comparisons"][-1]
    assert (overall["conclusion"], overall["differs"], overall["paired_p"]) == (
        "scores_more",
        ["score"],
        2 / 256,
    )
    assert 0 < overall["score_difference_ci"][0] < overall["score_difference"] == pytest.approx(4.4)
    assert [verdict["verdict"] for verdict in runner.json("gate", episode)["verdicts"]] == ["held", "held"]
    assert [(arm["arm"], arm["rank"]) for arm in board["arms"]] == [("strong", 1), ("weak", 2)]
    assert board["arms"][0]["score_interval"] == report["arms"][1]["score_interval"]
    rows = list(csv.DictReader(io.StringIO(runner("runs", "--csv").stdout)))
    assert {(row["score"], row["scores"]) for row in rows} == {
        (s, '{"<size>":7.0}') for s in ("0.1", "0.9", "1.1", "9.1")
    }


def test_the_pages_lead_with_scores(scored):
    runner, episode = scored
    run = next(run for run in runner.json("runs") if run["score"] == 9.1)
    with runner.serving("view") as url:

        def get(path):
            return urllib.request.urlopen(url + path).read().decode()

        for path in (f"episodes/{episode}", f"compare?a={episode}:weak&b={episode}:strong"):
            page = get(path)
            assert page.index('id="scores"') < page.index("Each run’s score") < page.index("Pass rates")
            assert page.count("<b>9.1</b>") == 4
        assert "Mean score" in get("benchmarks/b")
        assert "Score 9.1." in (page := get(f"runs/{run['id']}")) and "&lt;size&gt;" in page
        assert json.loads(get("runs.json?sort=-score"))["runs"][0]["score"] == 9.1


@pytest.mark.slow
def test_scores_follow_corrections_and_regrades_into_an_export_that_is_audited(runner):
    first = runner.json("episode", benchmark(runner))
    best = next(run["id"] for run in first["runs"] if run["score"] == 9.1)

    def correct(*args):
        run = runner.json("correct", best, *args, "--reason", "r")
        return run["outcome"], run["score"], run["original_score"]

    assert correct("--outcome", "fail") == ("fail", None, 9.1)
    assert correct("--outcome", "pass") == ("pass", 1, 9.1)
    assert correct("--score", "0.3") == ("partial", 0.3, 9.1)
    assert "between" in runner.error("correct", best, "--score", "nan", "--reason", "r")
    strong = runner.json("report", "latest")["arms"][1]
    assert (strong["mean_score"], strong["original_mean_score"]) == (pytest.approx(3.9), 5)

    assert runner.json("regrade", "latest", benchmark(runner, times=2), "--reason", "r")["changed"] == 16
    assert runner.json("report", "latest")["arms"][1]["mean_score"] == 10
    runner("episode", benchmark(runner, good="2", times=2))
    verdicts = runner.json("gate", "latest", "--against", first["episode"], code=1)["verdicts"]
    assert [(each["metric"], each["verdict"], len(each["runs"])) for each in verdicts[:2]] == [
        ("score", "held", 0),
        ("score", "missed", 8),
    ]

    runner("export", "site")
    assert runner.json("audit", "site")["scores"][0]["arms"][0]["mean_score"] == 10
    assert "mean score" in runner("audit", "site").stdout
    runner("verify")


def test_below_0_neither_a_crash_nor_a_correction_passes_a_gate(runner):
    def episode(script):
        line = '[[red_lines]]\nmetric = "score"\nat_least = -2\n'
        return runner.runs(runner.bench(line + agents(a=script), WRITABLE + rewarded(pass_at=-6)))["a"]

    first, _ = episode(put("score", "-5")), episode("true")
    verdicts = runner.json("gate", "latest", "--against", first["episode"], code=1)["verdicts"]
    assert [verdict["verdict"] for verdict in verdicts] == ["unjudged"] * 2
    assert runner.json("correct", first["id"], "--outcome", "fail", "--reason", "r")["score"] == -5


def test_with_few_tasks_a_gate_fails_on_one_that_is_shown_to_be_worse(runner):
    for score in ("9.1", "1.1"):
        runner("episode", runner.bench(agents(a=put("score", score)), WRITABLE + rewarded()), "--attempts", 5)
    earlier = runner.json("episodes")[0]["episode"]
    [verdict] = runner.json("gate", "latest", "--against", earlier, code=1)["verdicts"]
    assert verdict["detail"].startswith("scores lower on t") and len(verdict["runs"]) == 5
