"""The fixtures are the tools' real output, with this machine's paths replaced."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodes.checks.testrun import parsers, records
from tests.driver import PROJECT

FIXTURES = PROJECT / "tests/fixtures/reports"
USUAL = """pytest.txt pytest-quiet.txt pytest.xml unittest.txt unittest-quiet.txt cargo.txt cargo-quiet.txt go.txt
go-json.txt node-tap.txt node-spec.txt node.xml jest.txt jest.json vitest.txt vitest-tap.txt mocha.txt mocha.json
mocha-tap.txt tape.txt"""
COUNTS = dict.fromkeys(USUAL.split(), (2, 1, 1)) | {
    "pytest-collection.txt": (0, 1, 0),
    "pytest-collection.xml": (0, 1, 0),
    "unittest-sub.txt": (1, 1, 0),
    "unittest-import.txt": (0, 1, 0),
    "cargo-compile.txt": None,
    "go-quiet.txt": None,
    "go-compile.txt": (1, 1, 0),
    "go-compile-json.txt": (1, 1, 0),
    "node-syntax.txt": (0, 1, 0),
    "node-early.txt": (0, 0, 1),
    "node-early-spec.txt": (0, 0, 1),
    "jest-syntax.txt": (2, 2, 1),
    "vitest-syntax.txt": (2, 2, 1),
}
LINES = sorted({line for path in FIXTURES.iterdir() for line in path.read_text().splitlines()})


@pytest.mark.parametrize("name", COUNTS)
def test_real_output_is_counted(name):
    report = parsers.read((FIXTURES / name).read_bytes())
    assert (report and report[:3]) == COUNTS[name]
    if name in USUAL.split() and name != "cargo-quiet.txt":
        assert ["breaks" in test.name for test in report.tests if test.status == "failed"] == [True]


@pytest.mark.parametrize("text", ["1..3\nok 1\n", "TAP version 13\nok 1\n", "1..1\nok 1\nBail out!\n"])
def test_tap_that_stops_early_fails(text):
    assert parsers.read(text.encode()).failed == 1


def test_entities_are_refused():
    assert not parsers.read(b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite><testcase name="&b;"/></testsuite>')


@given(
    st.binary() | st.lists(st.sampled_from(LINES) | st.text()).map(lambda lines: "\n".join(lines).encode())
)
def test_parsers_take_any_input(data):
    for report in (parsers.read(data), records.parse(data.decode(errors="replace"))):
        assert report is None or min(report[:3]) >= 0


@pytest.mark.parametrize("name", ["pytest.xml", "node.xml", "jest.json", "mocha.json"])
def test_lines_beside_a_report_are_passed_over(name):
    assert parsers.read(b"warning: a < b {\n" + (FIXTURES / name).read_bytes() + b"\nerror: 1")[:3] == (
        2,
        1,
        1,
    )


def test_every_xml_document_must_be_whole():
    whole = (FIXTURES / "pytest.xml").read_bytes()
    assert parsers.read(whole + whole)[:3] == (4, 2, 2)
    assert parsers.read(whole + whole[:-30]) is None
