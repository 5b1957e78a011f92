"""Decides what to do about an imported agent that should not be root, since a machine's agent always is."""

import re

from versions.errors import InputError
from versions.importers.harbor import programs
from versions.importers.harbor.container import Container

_ABOUT_PERMISSIONS = re.compile(
    r"(?i)\b(sudo\w*|root|(un)?privilege\w*|permissions?|whoami|id -[nu]+|gete?uid"
    r"|chmod +(-R +)?(0?[0-7][0-7]0|[goa]+-\w+))\b"
)
_REASON = "its agent is another user and not root, and rights matter in it"


def make_agent_root(container: Container, texts: list[str]) -> list[str]:
    """Returns the notes on making the agent root. Raises if `texts` suggest that this changes the task.

    Where only the image knows its user, the build is made to fail instead.
    """
    if (user := _agent(container)) == "root":
        return []
    word = _ABOUT_PERMISSIONS.search("\n".join([*texts, *container.stage.scripts]))
    if word and user:
        raise InputError(f"{_REASON}: the user {user}, and “{word[0]}”")
    if word:
        check = ["/bin/sh", f"{programs.BUILD}/require-root.sh", f"{_REASON}: “{word[0]}”"]
        container.stage.steps.insert(0, check)
        return [f"it can't be frozen if its image has a USER other than root, as it speaks of “{word[0]}”"]
    are_tests_too = not container.layout.grader and _tests(container) == user
    who = "its agent and its tests are" if are_tests_too else "its agent is"
    return [f"{who} root, and not the user {user}" if user else f"{who} root, even if its image has a USER"]


def of_shared_tests(container: Container) -> str:
    """Returns who runs the tests on the agent's machine. An empty name is the image's USER.

    Tests that had the agent's user become root with it, or they could not write to what it made.
    """
    return "root" if _tests(container) == _agent(container) else _tests(container)


def _agent(container: Container) -> str:
    return container.layout.user or container.user


def _tests(container: Container) -> str:
    return container.layout.test_user or container.user
