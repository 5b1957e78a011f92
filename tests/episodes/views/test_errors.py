import pytest

from episodes.views.failures import errors, wording
from tests.driver import PROJECT

QUOTED = """\
E       AssertionError:   File "/workspace/m.py", line 1
E             def f(:
E                   ^
E         SyntaxError: invalid syntax
E       assert 1 == 0
"""
CHAINED = """\
Traceback (most recent call last):
  File "m.py", line 3, in <module>
KeyError: 'a'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "m.py", line 5, in <module>
shop.OutOfStock: none left
"""


@pytest.mark.parametrize(
    ("report", "kind", "file"),
    [
        ("pytest.txt", "AssertionError", "test_a.py"),
        ("pytest-collection.txt", "ModuleNotFoundError", "test_bad.py"),
        ("unittest-import.txt", "ModuleNotFoundError", "/workspace/test_bad.py"),
        ("node-syntax.txt", "SyntaxError", "/workspace/bad.js"),
        ("mocha.txt", "Error", "m.js"),
        ("cargo.txt", "AssertionError", "src/lib.rs"),
        ("cargo-compile.txt", "error", "src/lib.rs"),
        ("go-compile.txt", "error", "c/c_test.go"),
    ],
)
def test_the_error_and_its_file_are_found_in_real_output(report, kind, file):
    [found] = errors.find((PROJECT / "tests/fixtures/reports" / report).read_text())
    assert (found.kind, found.frames[0].file) == (kind, file)


def test_an_error_that_was_handled_or_that_quotes_another_is_passed_over():
    assert [error.kind for error in errors.find(CHAINED)] == ["OutOfStock"]
    assert [error.kind for error in errors.find(QUOTED)] == ["SyntaxError"]


def test_messages_that_differ_only_in_names_and_numbers_become_one():
    said = [
        "row 3 of a/b.csv should be apple",
        "row 14 of c.csv should be pear",
        "can't open 'x' for reading",
    ]
    assert set(wording.templates(map(wording.masked, said)).values()) == {
        "row … of … should be …",
        "can't open … for reading",
    }
