"""A small harness that takes skills and MCP servers: a loop over Chat Completions."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import mcp_client

SHELL = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
servers = mcp_client.start_all()


def prompt() -> str:
    parts = [Path(os.environ["RUNNER_PROMPT_FILE"]).read_text()]
    if skills := os.environ.get("RUNNER_SKILLS_DIR"):
        files = sorted(Path(skills).glob("*/SKILL.md"))
        parts += [
            f"A skill to read if it applies: {file}{file.read_text().split('---')[1]}" for file in files
        ]
    return "\n".join([*parts, f"MCP servers: {', '.join(servers)}"] if servers else parts)


def tools() -> list[dict]:
    functions = [{"name": "bash", "description": "Runs a command.", "parameters": SHELL}]
    for name, server in servers.items():
        functions += [
            {
                "name": f"mcp__{name}__{t['name']}",
                "description": t.get("description", ""),
                "parameters": t["inputSchema"],
            }
            for t in server.tools
        ]
    return [{"type": "function", "function": function} for function in functions]


def call(name: str, arguments: dict) -> tuple[str, bool]:
    """Returns a call's result, and whether it failed."""
    if name == "bash":
        ran = subprocess.run(
            arguments["command"], shell=True, capture_output=True, text=True, errors="replace"
        )
        return ran.stdout + ran.stderr, ran.returncode != 0
    server, _, tool = name.removeprefix("mcp__").partition("__")
    if server not in servers:
        return f"There is no tool {name}.", True
    result = servers[server].ask("tools/call", {"name": tool, "arguments": arguments})
    return json.dumps(result["content"]), result.get("isError", False)


messages = [{"role": "user", "content": prompt()}]
while True:
    body = json.dumps({"model": os.environ["RUNNER_MODEL"], "messages": messages, "tools": tools()}).encode()
    request = urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, HEADERS)
    with urllib.request.urlopen(request) as reply:
        messages.append(message := json.load(reply)["choices"][0]["message"])
    if not message.get("tool_calls"):
        print(message["content"])
        break
    for each in message["tool_calls"]:
        text, failed = call(each["function"]["name"], json.loads(each["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": each["id"], "content": text})
        if failed:
            print(json.dumps({"tool_call_failed": each["id"]}), file=sys.stderr)
