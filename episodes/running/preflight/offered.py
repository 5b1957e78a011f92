"""Finds the skills and MCP tools that a trial's requests never put before the model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from episodes.harnesses import skills
from episodes.harnesses.interface import Launch, LaunchContext
from episodes.harnesses.servers import Server
from episodes.harnesses.skills import GivenSkill
from episodes.running.preflight.server_probe import Tool
from episodes.transcript.tool_use import declared, squashed
from sandbox.gateway.dialects.shapes import nested, string, strings_in, tables
from sandbox.gateway.traffic import Traffic
from versions.errors import InputError
from versions.files import tree
from versions.model.skills import Skill

_SIGN = 40  # letters of a description, which a harness may cut short
_MAX_NAMED = 10


@dataclass(frozen=True)
class Sent:
    """All the text of a trial's requests."""

    traffic: Traffic

    @cached_property
    def text(self) -> str:
        return "\n".join(strings_in(self.traffic.parts))

    @cached_property
    def letters(self) -> str:
        return squashed(self.text)

    @cached_property
    def names(self) -> set[str]:
        """Every word, and every tool of a namespace joined to the namespace's name."""
        spaces = (each for each in nested(self.traffic.parts, ()) if each.get("type") == "namespace")
        joined = (
            string(s.get("name")) + string(tool.get("name"))
            for s in spaces
            for tool in tables(s.get("tools"))
        )
        return {squashed(word) for word in {*re.findall(r"[\w.-]+", self.text), *joined}}

    def has(self, description: str) -> bool:
        return len(sign := squashed(description)[:_SIGN]) >= _SIGN // 2 and sign in self.letters

    def offers_skill(self, skill: Skill, file: str) -> bool:
        """Says whether a skill is listed by its file, or by its name with its own description or with none.

        Less won't do: a harness has skills of its own, and many descriptions begin alike.
        """
        names = {skill.folder, skill.name}
        listed = rf"{re.escape(file)}|\br\d+/{re.escape(skill.folder)}/SKILL\.md|^- ({'|'.join(map(re.escape, names))})$"
        described = rf"({'|'.join(map(squashed, names))})(namedescription)?{squashed(skill.summary)[:_SIGN]}"
        return bool(re.search(listed, self.text, re.MULTILINE) or re.search(described, self.letters))

    def offers_tool(self, server: str, tool: Tool) -> bool:
        joined = squashed(server + tool.name)
        return bool({joined, f"mcp{joined}"} & self.names) or self.has(tool.description)


def require(
    who: str, setting: LaunchContext, launch: Launch, sent: Sent, servers: list[tuple[Server, list[Tool]]]
) -> None:
    """Raises unless every skill, and the tools of every server, were offered."""
    kind = setting.assignment["harness"]["kind"]
    is_own = kind == "command"
    missing = [each.origin for each in skills.of_arm(setting) if not _is_offered(setting, launch, sent, each)]
    if missing:
        raise InputError(
            f"{who} would not run as planned: {kind} never offers its model {_some(missing)}",
            "tell the model of the skills in $RUNNER_SKILLS_DIR"
            if is_own
            else f"a skill belongs in `skills`, or in {launch.skills_folder} in `home`, and starts with a `name` and a "
            "`description` between lines of ---; look for other keys there, and for `args`, that hide it",
        )
    for server, tools in servers:
        if problem := _unoffered(setting, sent, server, tools):
            raise InputError(
                f"{who} would not run as planned: {kind} never offers its model {problem} of the MCP server "
                f"`{server.name}`, which {server.origin} sets up",
                "offer the tools of the servers in $RUNNER_MCP_CONFIG, as mcp__SERVER__TOOL"
                if is_own
                else "set it up with `mcp`, and look at its tools' names and schemas, and for what hides them in `args` and `home`",
            )


def _is_offered(setting: LaunchContext, launch: Launch, sent: Sent, given: GivenSkill) -> bool:
    skill, kind = given.skill, setting.assignment["harness"]["kind"]
    path = given.path if given.key == "home" else f"{launch.skills_folder}/{given.path}"
    if kind == "command":
        return squashed(skill.name) in sent.names or sent.has(skill.description) or sent.has(skill.body)
    if (
        kind == "claude-code"
        and skill.is_conditional
        and path == f"{launch.skills_folder}/{skill.folder}/SKILL.md"
    ):
        return True
    return sent.offers_skill(skill, f"{setting.home_folder}/{path}")


def _unoffered(setting: LaunchContext, sent: Sent, server: Server, tools: list[Tool]) -> str | None:
    if not server.argv:  # its tools are not known
        name = "[-_]".join(re.split(r"[\W_]", server.name))
        is_deferred = re.search(rf"\bmcp__?{name}__?\w|^- mcp__{name}\b", sent.text, re.MULTILINE)
        is_named = is_deferred or any(re.match(f"{name}_", tool) for tool in declared(sent.traffic))
        return None if is_named else "a tool"
    is_own = setting.assignment["harness"]["kind"] == "command"
    missing = [
        tool.name
        for tool in tools
        if not (sent.offers_tool(server.name, tool) or (is_own and squashed(tool.name) in sent.names))
    ]
    # Options that name some of its tools are taken to choose among them.
    is_chosen = len(missing) < len(tools) and any(t.name in text for text in _options(setting) for t in tools)
    return f"the tools {_some(missing)}" if missing and not is_chosen else None


def _options(setting: LaunchContext) -> Iterator[str]:
    yield from setting.args
    for path, entry in tree.walk(setting.objects, setting.home):
        if entry.is_file and path.endswith((b".json", b".jsonc", b".toml")):
            yield setting.objects.text(entry.hash, 1 << 20)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MAX_NAMED]) + (
        f" and {len(names) - _MAX_NAMED:,} more" if names[_MAX_NAMED:] else ""
    )
