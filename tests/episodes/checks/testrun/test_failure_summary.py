import pytest

from episodes.checks.testrun import failure_summary, parsers
from tests.driver import PROJECT


@pytest.mark.parametrize(
    "name",
    ["pytest.xml", "unittest.txt", "node-tap.txt", "node-spec.txt", "node.xml", "jest.txt", "mocha.txt"],
)
def test_the_gist_of_a_real_failure_has_both_values_and_no_stack(name):
    report = parsers.read((PROJECT / "tests/fixtures/reports" / name).read_bytes())
    [brief] = [failure_summary.summarize(test.message) for test in report.tests if test.status == "failed"]
    opening = "\n".join(brief.splitlines()[:4])
    assert "1" in opening and "2" in opening
    assert not any(noise in brief for noise in ("node:internal", "Traceback", "duration_ms", "def test"))


def test_a_long_message_is_cut_and_says_so():
    assert failure_summary.summarize("line\n" * 100) == "\n".join(["line"] * failure_summary.MAX_LINES) + " …"
