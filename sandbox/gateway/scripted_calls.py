"""Spells a scripted step as the tool call that a harness expects, going by the tools that it offers."""

import re
import shlex
from typing import Any

import orjson

type Spelt = tuple[str, Any]  # a tool's name and its arguments


def shell(tools: list[str], command: str) -> Spelt:
    if "exec" in tools:  # Codex's code mode
        return "exec", f"text(await tools.exec_command({orjson.dumps({'cmd': command}).decode()}));"
    if "exec_command" in tools:
        return "exec_command", {"cmd": command}
    name = next((name for name in ("Bash", "run_shell_command", "shell_command") if name in tools), "bash")
    return name, {"command": command} | (
        {"description": "A scripted command"} if "todowrite" in tools else {}
    )


def delegate(tools: list[str], prompt: str) -> Spelt:
    # This sub-agent runs in the background, so a later step must call collaboration.wait_agent.
    if "spawn_agent" in tools:
        return "collaboration.spawn_agent", {"task_name": f"task_{len(prompt)}", "message": prompt}
    if "invoke_agent" in tools:
        return "invoke_agent", {"agent_name": "generalist", "prompt": prompt}
    task = {"description": "A scripted sub-agent", "prompt": prompt}
    if "task" in tools:
        return "task", task | {"subagent_type": "general"}
    return "Agent", task | {"subagent_type": "general-purpose", "run_in_background": False}


def skill(tools: list[str], name: str) -> Spelt:
    for tool, key in (("Skill", "skill"), ("activate_skill", "name"), ("skill", "name")):
        if tool in tools:
            return tool, {key: name}
    return shell(tools, f"cat ~/.agents/skills/{shlex.quote(name)}/SKILL.md")


def named(tools: list[str], name: str, arguments: Any) -> Spelt:
    """Returns a call as it was written, unless it is to mcp__SERVER__TOOL and this harness spells that otherwise."""
    if name in tools or not (found := re.fullmatch(r"mcp__(.+?)__(.+)", name)):
        return name, arguments
    server, tool = (re.sub(r"\W", "_", part) for part in found.groups())
    if "exec" in tools:
        return "exec", f"text(await tools.mcp__{server}__{tool}({orjson.dumps(arguments).decode()}));"
    if "exec_command" in tools:
        return f"mcp__{server}.{tool}", arguments
    spellings = (f"{server}_{tool}", f"mcp_{server}_{tool}", f"mcp__{server}__{tool}")
    return next((each for each in tools if re.sub(r"\W", "_", each) in spellings), name), arguments


def find_tools(tools: list[str], query: str) -> list[Spelt]:
    """Returns the call, if one is needed, that makes a harness name the MCP tools that it holds back."""
    if "exec" in tools:
        lines = "ALL_TOOLS.filter(t => t.name.startsWith('mcp_')).map(t => `${t.name} ${t.description.slice(0, 100)}`)"
        return [("exec", f'// @exec: {{"max_output_tokens": 100000}}\ntext({lines}.join("\\n"));')]
    return [("tool_search", {"query": query, "limit": 1000})] if "tool_search" in tools else []
