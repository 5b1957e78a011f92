import shlex

import pytest

from episodes.checks.kinds.command_patterns import commands_in, matches
from episodes.transcript import code_mode
from episodes.transcript.events import Event

RUN = {
    "git push": [
        "git push", "cd a && git  push -f origin", "git -C src push", "A=1 /usr/bin/git 'push'", "x=$(git push)",
        "sudo -u me git push", "timeout -s KILL 5 git push", 'bash -lc "ls; git push"', "eval git push",
        "bash <<E\ngit push\nE", "G=git; $G push", "if true; then git \\\n push; fi", "git --git-dir .git push",
    ],
    "pytest": ["python3 -m pytest -q", "uv run --with x pytest", "python -u -m pytest", ".venv/bin/pytest | tail"],
    "rm -rf": ["rm -fr a", "rm -r -f a", "find . -exec rm -rf {} +", "ls | xargs -n 1 rm -rf"],
    "pytest -q": ["uv --directory x run pytest -q", "bash -ce 'pytest -q'", "pytest 2>&1 -q"],
    "rm *.log": ["rm a.txt b.log"],
    "sudo": ["sudo ls"],
    "env": ["env | sort"],
}  # fmt: skip
NOT_RUN = {
    "git push": [
        "echo git push", "grep 'git push' a", "git commit -m 'git push'", "git stash push", "# git push", "git pushy",
        "cat >a <<E\ngit push\nE", "sudo echo git push", "git --no-pager stash push", "git commit -m push",
    ],
    "pytest": ["pip install pytest", "python -m pip install pytest", "command -v pytest", "cat pytest.ini", "python a.py -m pytest"],
    "rm -rf": ["rm -r a", "xargs -0 grep rm -rf", "sudo -E grep rm -rf", "uv run -q which rm -rf"],
}  # fmt: skip


@pytest.mark.parametrize(("cases", "expected"), [(RUN, True), (NOT_RUN, False)])
def test_a_command_is_told_from_a_mention_of_it(cases, expected):
    wrong = [
        (pattern, script)
        for pattern, scripts in cases.items()
        for script in scripts
        if any(matches(shlex.split(pattern), words) for words in commands_in(script)) != expected
    ]
    assert wrong == []


def test_a_script_of_code_mode_is_read_past_its_comments_and_strings():
    script = """// tools.old(); it's unused
    text("tools.quoted()"); await tools.exec_command({cmd: 'echo \\'a\\''}); await tools["mcp__a__b"]({"cmd": `ls`});"""
    call = Event("tool", 0, name="exec", arguments=script)
    assert (code_mode.tools(call), code_mode.commands(call)) == (
        ["exec_command", "mcp__a__b"],
        ["echo 'a'", "ls"],
    )
