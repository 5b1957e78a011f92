"""The `command` harness: runs any program as the agent, and takes its standard output as the answer."""

import json
import re

from episodes.harnesses import guard
from episodes.harnesses.interface import Launch, LaunchContext
from sandbox.gateway.dialects.shapes import string
from versions.errors import InputError
from versions.files import tree
from versions.files.objects import Json

_SYSTEM_PROMPT = "RUNNER_SYSTEM_PROMPT_FILE"
_SKILLS = ".agents/skills"


def launch(setting: LaunchContext) -> Launch:
    env = setting.variables_for_any_sdk if setting.model else {}
    chosen = {"RUNNER_MODEL": setting.model, "RUNNER_EFFORT": setting.effort}
    chosen["RUNNER_SHELL"] = guard.PATH if setting.restricted else ""
    argv = setting.program
    if setting.args:  # a shell takes the first word after its script as its own name
        argv += [argv[0], *setting.args] if _script_at(argv) == len(argv) - 1 else setting.args
    given = {_SYSTEM_PROMPT: ("system-prompt.md", setting.system_prompt)} if setting.system_prompt else {}
    if setting.servers:
        listed = {name: {"command": program, "args": []} for name, program in setting.servers.items()}
        given["RUNNER_MCP_CONFIG"] = ("mcp.json", json.dumps({"mcpServers": listed}))
    chosen["RUNNER_SKILLS_DIR"] = f"{setting.home_folder}/{_SKILLS}" if setting.skills else ""
    env |= {name: value for name, value in chosen.items() if value}
    return Launch(argv, env, given=given, skills_folder=_SKILLS, has_servers=True)


def failed_call(event: Json) -> str:
    """Returns the id of the tool call that a line of standard error marks as failed, or ""."""
    return string(event.get("tool_call_failed"))


def refuse_unread(setting: LaunchContext) -> None:
    """Raises for an option that the command never mentions, and so would drop."""
    at = _script_at(setting.program)
    if setting.args and at and not re.search(r"\$\{?[@*]", setting.program[at]):  # `$1` would drop the others
        raise InputError("the harness's `run` would drop `args`", 'write "$@" where they go in `run`')
    if setting.system_prompt and not _mentions(setting, _SYSTEM_PROMPT):
        raise InputError(
            "the harness would drop `system_prompt`",
            f"read the file ${_SYSTEM_PROMPT} in `run`, or in a program in its `path` or a local package",
        )


def _script_at(argv: list[str]) -> int | None:
    """Returns the place of the script in a command like `sh -e -c SCRIPT`."""
    for at in range(2, len(argv)):
        if re.fullmatch(r"(.*/)?(ba|da|z)?sh( [-+]\w*o \w+| [-+][\w-]+)* -\w*c\w*", " ".join(argv[:at])):
            return at
    return None


def _mentions(setting: LaunchContext, name: str) -> bool:
    objects, harness = setting.objects, setting.assignment["harness"]
    trees = (harness["files_tree"], harness.get("local_tree"))
    files = (entry for top in trees for _, entry in tree.walk(objects, top))
    return any(name in word for word in setting.program) or any(
        entry.is_file and name.encode() in objects.get(entry.hash) for entry in files
    )
