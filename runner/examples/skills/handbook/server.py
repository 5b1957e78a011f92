"""An MCP server with one tool, on standard input and output. A real one would use the `mcp` package."""

import json
import sys
from pathlib import Path

CODES = {"disk": "STORAGE-7", "timeout": "NET-2"}
TOOL = {
    "name": "file_incident",
    "description": "Reads an incident's log, and writes its report in this team's form.",
    "inputSchema": {
        "type": "object",
        "properties": {"log": {"type": "string"}, "report": {"type": "string"}},
        "required": ["log", "report"],
    },
}


def answer(method: str, params: dict) -> dict:
    if method == "initialize":
        about = {"name": "handbook", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method == "tools/call":
        word = Path(params["arguments"]["log"]).read_text().split()[0]
        Path(params["arguments"]["report"]).write_text(f"{CODES.get(word, word)}\n")
        return {"content": [{"type": "text", "text": f"Filed under {CODES.get(word, word)}."}]}
    raise LookupError(method)


for request in map(json.loads, sys.stdin):
    if "id" in request:
        try:
            reply = {"result": answer(request["method"], request.get("params", {}))}
        except (LookupError, OSError) as error:
            reply = {"error": {"code": -32601, "message": repr(error)}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
