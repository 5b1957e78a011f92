"""Works out which tools, skills and MCP servers a run used, and which shell commands it ran."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from episodes.harnesses import servers, skills
from episodes.harnesses.interface import LaunchContext
from episodes.records.measures import Use
from episodes.transcript import code_mode
from episodes.transcript.events import MAIN, Event
from episodes.transcript.read import Transcript
from sandbox.gateway.dialects import DIALECTS
from sandbox.gateway.dialects.shapes import string, strings_in, table
from sandbox.gateway.records import Exchange
from sandbox.gateway.traffic import Traffic
from versions.model.skills import Skill

_SKILL_TOOLS = {
    "Skill": "skill",
    "skill": "name",
    "activate_skill": "name",
}  # with the argument that names one
# How the name of a server's tool begins, where that is not mcp__SERVER__.
_MCP_NAMES = {"gemini-cli": "mcp_{}_", "opencode": "{}_", "command": "(?:mcp__?)?{}(?:__|[_.])"}
_TELLING_LINES, _TELLING_LENGTH = 3, 16
_MAX_NAME = 200


def squashed(text: str) -> str:
    """Returns only a text's letters and digits, which survive a harness's quoting and renaming."""
    return re.sub(r"[\W_]+", "", text).lower()


def measure(setting: LaunchContext, transcript: Transcript) -> list[Use]:
    names = [server.name for server in servers.of_arm(setting)]
    given = [each.skill for each in skills.of_arm(setting)]
    tools = _tools(transcript, names, setting.assignment["harness"]["kind"])
    loaded = _skills(transcript, given, setting.system_prompt + setting.prompt if given else "")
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
        elif call.command:
            yield call.command
        elif not _is_reported(transcript, call):
            yield from code_mode.commands(call)
    yield from (action.text for action in transcript.actions if action.kind == "ran")


def _calls(transcript: Transcript) -> list[Event]:
    """Returns the calls that weren't refused, and whose tools the model was offered."""
    calls = [event for event in transcript.conversation if event.kind == "tool" and event.status != "refused"]
    if not (calls and transcript.traffic and (offered := declared(transcript.traffic))):
        return calls
    if any(
        call.name not in offered for call in calls
    ):  # a deferred tool is only named, in the first messages
        offered |= set(re.findall(r"[\w.-]+", _opening(transcript.traffic)))
    return [call for call in calls if call.name in offered]


def _opening(traffic: Traffic) -> str:
    first = next((each for each in traffic.exchanges if _tools_of(traffic, each)), None)
    return "\n".join(strings_in(list(traffic.history(first)))) if first else ""


def _is_reported(transcript: Transcript, call: Event) -> bool:
    """Says whether the harness tells what a call really ran and called. Codex does, except for its sub-agents."""
    return call.thread == MAIN and any(action.kind == "reports" for action in transcript.actions)


def _calls_to(server: str, tools: Counter[str]) -> int:
    return sum(count for name, count in tools.items() if name.startswith(f"mcp__{server}__"))


def _tools(transcript: Transcript, names: Sequence[str], kind: str) -> Counter[str]:
    called = [action.text for action in transcript.actions if action.kind == "called"]
    has_scripts = False
    for call in _calls(transcript):
        nested = code_mode.tools(call)
        if _is_reported(transcript, call):
            has_scripts |= call.name == code_mode.TOOL
            nested = [name for name in nested if name != code_mode.SHELL]
            called += [name for name in (call.name, *nested) if not name.startswith("mcp__")]
        else:
            called += [call.name, *nested]
    called += [code_mode.SHELL for action in transcript.actions if has_scripts and action.kind == "ran"]
    return Counter(_usual_name(name, names, kind) for name in called)


def _usual_name(name: str, names: Sequence[str], kind: str) -> str:
    """Returns a tool of one of these servers as mcp__SERVER__TOOL, however its harness joins the two."""
    for server in sorted(names, key=len, reverse=True):
        spelt = "[-_. ]".join(map(re.escape, re.split(r"[-_. ]", server)))
        if found := re.fullmatch(_MCP_NAMES.get(kind, "mcp__{}__").format(spelt) + "(.+)", name):
            return f"mcp__{server}__{found[1]}"[:_MAX_NAME]
    return name[:_MAX_NAME]


def declared(traffic: Traffic | None) -> set[str]:
    """Returns the tools that any request offered the model."""
    if traffic is None:
        return set()
    # A request declares them under `tools`, or in its history, which holds all that an earlier one's did.
    with_keys = (each for each in traffic.exchanges if "keys" in each)
    last = {
        (each["keys"].get("tools"), next(iter(each.get("history", ())), [0])[0]): each for each in with_keys
    }
    return {name for each in last.values() for name in _tools_of(traffic, each)}


def _tools_of(traffic: Traffic, exchange: Exchange) -> list[str]:
    is_passed_on = "keys" in exchange and "dialect" in exchange
    return DIALECTS[exchange["dialect"]].tools(traffic.request(exchange)) if is_passed_on else []


def _skills(transcript: Transcript, given: list[Skill], prompts: str) -> set[str]:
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
            for name, lines in _telling_lines(given, prompts).items()
            if lines and all(line in sent for line in lines)
        }
    return loaded


def _telling_lines(given: list[Skill], prompts: str) -> dict[str, list[str]]:
    """Returns the first few lines of each skill's instructions that are in no other skill, list of skills or prompt."""
    lines = {skill.folder: dict.fromkeys(map(squashed, re.split(r"[\n\t]", skill.body))) for skill in given}
    owners = Counter(line for own in lines.values() for line in own)
    listed = squashed(prompts + "".join(skill.folder + skill.name + skill.summary for skill in given))
    found = {}
    for name, own in lines.items():
        telling = [line for line in own if owners[line] == 1 and line not in listed]
        long = [line for line in telling if len(line) >= _TELLING_LENGTH]
        found[name] = (long or telling)[:_TELLING_LINES]
    return found
