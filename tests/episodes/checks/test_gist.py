import pytest

from episodes.checks import gist, reports
from tests.driver import PROJECT


@pytest.mark.parametrize(
    "name",
    ["pytest.xml", "unittest.txt", "node-tap.txt", "node-spec.txt", "node.xml", "jest.txt", "mocha.txt"],
)
def test_the_gist_of_a_real_failure_has_both_values_and_no_stack(name):
    report = reports.read((PROJECT / "tests/fixtures/reports" / name).read_bytes())
    [brief] = [gist.of(test.message) for test in report.tests if test.status == "failed"]
    opening = "\n".join(brief.splitlines()[:4])
    assert "1" in opening and "2" in opening
    assert not any(noise in brief for noise in ("node:internal", "Traceback", "duration_ms", "def test"))


def test_a_long_message_is_cut_and_says_so():
    assert gist.of("line\n" * 100) == "\n".join(["line"] * gist.MAX_LINES) + " …"
