import pytest

from tests.driver import agents


@pytest.mark.parametrize(
    ("keys", "right", "wrong"),
    [
        ('equals = "café"', r"printf ' cafe\314\201\r\n'", "echo cafés"),
        (
            'contains = ["does not exist", "parse_date"]\nignore_case = true',
            "echo 'parse_date Does Not exist.'",
            "echo fixed parse_date",
        ),
        ("matches = '^\\d+ rows$'", "echo 12 rows", "echo some rows"),
        (
            "json = { ok = true, n = [1.0] }",
            """printf 'So:\\n```json\\n{"n": [1], "ok": true}\\n```'""",
            """echo '{"n": [1], "ok": 1}'""",
        ),
        ('file = "out"\nequals = "x"', "echo x >out", "ln -s x out"),
    ],
)
def test_an_answer_is_compared(runner, keys, right, wrong):
    runs = runner.runs(runner.bench(agents(right=right, wrong=wrong), f'[[checks]]\nkind = "answer"\n{keys}'))
    assert (runs["right"]["outcome"], runs["wrong"]["outcome"]) == ("pass", "fail")


def test_an_answer_cannot_hang_its_pattern(runner):
    run = runner.attempt(
        "echo " + "a" * 60 + "!", '[[checks]]\nkind = "answer"\nmatches = "(a+)+$"', 'check_time = "200ms"'
    )
    assert run["outcome"] == "timeout"
