"""Works out which tools, skills and MCP servers a run used, and which shell commands it ran."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from episodes.harnesses import servers, skills
from episodes.harnesses.interface import LaunchContext
from episodes.records.measures import Use
from episodes.transcript import code_mode
from episodes.transcript.events import Event
from episodes.transcript.read import Transcript
from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import string, strings_in, table
from sandbox.gateway.traffic import Traffic
from versions.model.skills import Skill

_SKILL_TOOLS = {
    "Skill": "skill",
    "skill": "name",
    "activate_skill": "name",
}  # with the argument that names one
_TELLING_LINES, _TELLING_LENGTH = 3, 16
_MAX_NAME = 200


def squashed(text: str) -> str:
    """Returns only a text's letters and digits, which survive a harness's quoting and renaming."""
    return re.sub(r"[\W_]+", "", text).lower()


def measure(setting: LaunchContext, transcript: Transcript) -> list[Use]:
    names = [server.name for server in servers.of_arm(setting)]
    given = [each.skill for each in skills.of_arm(setting)]
    tools, loaded = _tools(transcript, names), _skills(transcript, given)
    folders = {skill.folder for skill in given}
    return [
        *(Use(kind="tool", name=name, count=count, given=False) for name, count in sorted(tools.items())),
        *(
            Use(kind="skill", name=name, count=int(name in loaded), given=name in folders)
            for name in sorted(loaded | folders)
        ),
        *(Use(kind="server", name=name, count=_calls_to(name, tools), given=True) for name in sorted(names)),
    ]


def commands(transcript: Transcript) -> Iterator[str]:
    """Yields the shell commands that the model asked for, apart from those that were refused."""
    for call in _calls(transcript):
        words = table(call.arguments).get("command")
        if isinstance(words, list):
            yield shlex.join(map(str, words))
        else:
            yield from [call.command] if call.command else code_mode.commands(call)
    yield from (action.text for action in transcript.actions if action.kind == "ran")


def _calls(transcript: Transcript) -> Iterator[Event]:
    return (event for event in transcript.conversation if event.kind == "tool" and event.status != "refused")


def _calls_to(server: str, tools: Counter[str]) -> int:
    return sum(count for name, count in tools.items() if name.startswith(f"mcp__{server}__"))


def _tools(transcript: Transcript, names: Sequence[str]) -> Counter[str]:
    """Counts calls by name. A script may call a tool in a loop, which only the harness's own account shows."""
    called = (name for call in _calls(transcript) for name in (call.name, *code_mode.tools(call)))
    counts = Counter(_usual_name(name, names) for name in called)
    reported = Counter(_usual_name(each.text, names) for each in transcript.actions if each.kind == "called")
    given = tuple(f"mcp__{name}__" for name in names)
    if strange := {name for name in counts if name.startswith("mcp__") and not name.startswith(given)}:
        offered = declared(transcript.traffic)  # a call to a server that isn't there uses nothing
        counts -= Counter({name: counts[name] for name in strange if offered and name not in offered})
    return counts | reported


def _usual_name(name: str, names: Sequence[str]) -> str:
    """Returns a tool of one of these servers as mcp__SERVER__TOOL, however its harness joins the two."""
    for server in sorted(names, key=len, reverse=True):
        spelt = "[-_. ]".join(map(re.escape, re.split(r"[-_. ]", server)))
        if found := re.fullmatch(rf"(?:mcp__{spelt}__|(?!mcp__)(?:mcp_)?{spelt}(?:__|[_.]))(.+)", name):
            return f"mcp__{server}__{found[1]}"[:_MAX_NAME]
    return name[:_MAX_NAME]


def declared(traffic: Traffic | None) -> set[str]:
    """Returns the tools that any request offered the model."""
    if traffic is None:
        return set()
    passed_on = (each for each in traffic.exchanges if "keys" in each and "dialect" in each)
    return {name for each in passed_on for name in DIALECTS[each["dialect"]].tools(traffic.request(each))}


def _skills(transcript: Transcript, given: list[Skill]) -> set[str]:
    """Returns the skills that a tool loaded, or whose instructions reached the model in any other way."""
    folders = {skill.name: skill.folder for skill in given} | {skill.folder: skill.folder for skill in given}
    asked = (
        string(table(call.arguments).get(_SKILL_TOOLS[call.name])).removeprefix("/")[:_MAX_NAME]
        for call in _calls(transcript)
        if call.name in _SKILL_TOOLS and call.status == "ok"
    )
    loaded = {folders.get(name, name) for name in asked if name}
    if given and transcript.traffic:
        sent = squashed("".join(strings_in(transcript.traffic.parts)))
        loaded |= {
            name
            for name, lines in _telling_lines(given).items()
            if lines and all(line in sent for line in lines)
        }
    return loaded


def _telling_lines(given: list[Skill]) -> dict[str, list[str]]:
    """Returns the first few lines of each skill's instructions that no other skill, and no list of skills, has."""
    lines = {skill.folder: dict.fromkeys(map(squashed, re.split(r"[\n\t]", skill.body))) for skill in given}
    owners = Counter(line for own in lines.values() for line in own)
    listed = squashed("".join(skill.folder + skill.name + skill.description for skill in given))
    found = {}
    for name, own in lines.items():
        telling = [line for line in own if owners[line] == 1 and line not in listed]
        long = [line for line in telling if len(line) >= _TELLING_LENGTH]
        found[name] = (long or telling)[:_TELLING_LINES]
    return found
