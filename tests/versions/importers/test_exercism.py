import json
import tomllib

import pytest

from episodes.build.freezing import KINDS
from tests.driver import write
from versions.errors import InputError
from versions.importers import exercism

TESTS = """\
import unittest
from two import two


class Two(unittest.TestCase):
    def test_value(self):
        self.assertEqual(two(), 2)

    @unittest.skip("later")
    def test_type(self):
        self.assertIsInstance(two(), int)
"""


def config(solution="two.py", test="two_test.py", example=".meta/example.py"):
    return json.dumps({"files": {"solution": [solution], "test": [test], "example": [example]}})


def exercise(folder, name="two", track="python", files=None):
    usual = {
        ".meta/config.json": config(),
        ".meta/example.py": "def two():\n    return 2\n",
        ".approaches/best/snippet.txt": "return 2",
        ".articles/speed/content.md": "return 2",
        ".docs/instructions.md": "\ufeffReturn two.\r\n",
        ".docs/instructions.append.md": "As an int.",
        ".docs/hints.md": "return 2",
        "two.py": "def two():\n    pass\n",
        "two_test.py": TESTS.replace("\n", "\r\n"),
    }
    return write(folder / "a source" / track / "exercises/practice" / name, usual | (files or {}))


def test_answers_stay_out_and_tests_are_switched_on(tmp_path):
    assert exercism.convert(exercise(tmp_path), tmp_path / "out", KINDS) == {
        "imported": 1,
        "skipped": [],
        "notes": [],
    }
    task = tmp_path / "out/tasks/two"
    assert sorted(path.name for path in (task / "files").iterdir()) == ["two.py", "two_test.py"]
    assert (task / "prompt.md").read_text().startswith("Return two.\n\nAs an int.\n\n# Your task")
    assert "skip" not in (task / "hidden/two_test.py").read_text()
    assert tomllib.loads((task / "task.toml").read_text())["checks"][0]["min_tests"] == 2


def test_a_stub_and_a_refactoring_validate(runner):
    exercise(runner.folder)
    exercise(runner.folder, "tidy", files={"two.py": "def two():\n    return 1 + 1\n"})
    runner("import", "exercism", "a source", "out")
    for path in runner.folder.glob("out/tasks/*/task.toml"):  # so that this test needs no registry
        text = path.read_text().replace("-m pytest", "-m unittest")
        path.write_text(text[: text.index("[toolchain]")] + text[text.index("[[checks]]") :])
    runner("validate", "out", "--attempts", 1)


def test_javascript_and_other_tracks(tmp_path):
    files = {
        ".meta/config.json": config("two.js", "two.spec.js"),
        "two.js": "",
        "two.spec.js": "xdescribe('a', () => {\n  xtest('b', f);\n  xit('c', exit(1));\n  test.skip('d', f);\n});",
        "package.json": '{"devDependencies": {"jest": "^29", "eslint": "^8"}}',
    }
    exercise(tmp_path, track="javascript", files=files)
    exercise(tmp_path, track="go", files={".meta/config.json": config("two.go")})
    result = exercism.convert(tmp_path / "a source", tmp_path / "out", KINDS)
    assert [(s["task"], "two.go" in s["reason"]) for s in result["skipped"]] == [("go-two", True)]
    assert ".skip" in result["notes"][0]["note"]
    task = tmp_path / "out/tasks/javascript-two"
    assert (
        (task / "hidden/two.spec.js")
        .read_text()
        .startswith("describe('a', () => {\n  test('b', f);\n  it('c', exit")
    )
    assert tomllib.loads((task / "task.toml").read_text())["toolchain"] == {"npm": ["jest@^29"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "should hold an object"),
        ('{"files": {"solution": 1}}', "list of paths"),
        (config(example="../two.py"), "leads out"),
        (config(test="gone.py"), "gone.py"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        exercism.convert(exercise(tmp_path, files={".meta/config.json": text}), tmp_path / "out", KINDS)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("target", ["../../../../../private", ".meta/example.py"])
def test_links_bring_in_nothing(tmp_path, target):
    write(tmp_path, {"private": "mine"})
    (exercise(tmp_path) / "link").symlink_to(target)
    with pytest.raises(InputError, match="link is a link"):
        exercism.convert(tmp_path / "a source", tmp_path / "out", KINDS)


def test_a_source_without_exercises(runner):
    assert "holds no exercise" in runner.error("import", "exercism", ".", "out")
    assert "there is no" in runner.error("import", "exercism", "gone", "out")
