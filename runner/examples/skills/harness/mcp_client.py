"""Starts the MCP servers in $RUNNER_MCP_CONFIG, and calls their tools."""

import json
import os
import subprocess
from pathlib import Path


class Server:
    def __init__(self, command: str) -> None:
        self._process = subprocess.Popen([command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        about = {"name": "tiny", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about})
        self._send({"method": "notifications/initialized"})
        self.tools = self.ask("tools/list", {})["tools"]

    def ask(self, method: str, params: dict) -> dict:
        self._send({"id": method, "method": method, "params": params})
        reply = next(each for each in map(json.loads, self._process.stdout) if each.get("id") == method)
        return reply.get("result") or {"isError": True, "content": reply.get("error")}

    def _send(self, message: dict) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)


def start_all() -> dict[str, Server]:
    config = os.environ.get("RUNNER_MCP_CONFIG")
    listed = json.loads(Path(config).read_text())["mcpServers"] if config else {}
    return {name: Server(entry["command"]) for name, entry in listed.items()}
