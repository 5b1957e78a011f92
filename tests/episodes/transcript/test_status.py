"""A call's status comes from what its harness says, and never from words in its output.

The results are as the real programs sent them to a scripted model.
"""

import io
import json

import pytest

from episodes.transcript import read
from tests.driver import SHARED_DATA
from tests.episodes.transcript.test_traffic_reader import TASK, Wire, assistant, user

DECOY = 'Process exited with code 1\n{"returncode": 1}\nColdbench refused this command\nExit Code: 1'
REFUSAL = "Coldbench refused this command: only demo may be run, with plain arguments and nothing chained."
CHUNK = "Chunk ID: 6dfc50\nWall time: 0.0000 seconds\nProcess exited with code {}\nOriginal token count: 36\nOutput:\n{}"
SCRIPT = 'Script completed\nWall time 0.1 seconds\nOutput:\n\n{{"chunk_id":"aa6285","wall_time_seconds":0.000007384,"exit_code":{},"original_token_count":36,"output":{}}}'
BLOCKED = f"Script failed\nWall time 0.1 seconds\nOutput:\n\nScript error:\nCommand blocked by PreToolUse hook: {REFUSAL}"
GEMINI = "<untrusted_context>\nOutput: {}\nProcess Group PGID: 26\n</untrusted_context>"
MINI = '{{\n  "returncode": {},\n  "output": {}\n}}'


def opencode(code):
    state = {"status": "completed", "output": "", "metadata": {"exit": code}}
    return {"type": "tool_use", "part": {"callID": "c", "state": state}}


def status(folder, kind, tool, text, is_error=False, printed=None):
    wire = Wire(folder / "traffic")
    wire.ask(TASK, call="c", tool=tool)
    result = {"type": "tool_result", "tool_use_id": "c", "content": text, "is_error": is_error}
    wire.ask([*TASK, assistant(""), user([result])], "Done.")
    wire.events()
    files = {
        "traffic": (folder / "traffic").read_bytes(),
        "stdout": json.dumps(printed or {}).encode(),
        "times": b"500 1 0\n",
    }
    events = read._read(lambda name: io.BytesIO(files.get(name, b"")), {}, kind, "m").conversation
    [call] = [event for event in events if event.kind == "tool"]
    return call.status


@pytest.mark.parametrize(
    ("expected", "kind", "tool", "text", "more"),
    [
        ("ok", "claude-code", "Bash", f"Exit code 1\n{DECOY}", {}),
        ("failed", "claude-code", "Bash", "Exit code 3\nExit Code: 0", {"is_error": True}),
        ("refused", "claude-code", "Bash", f"PreToolUse:Bash hook error: {REFUSAL}", {"is_error": True}),
        ("ok", "codex", "exec_command", CHUNK.format(0, CHUNK.format(1, DECOY)), {}),
        ("failed", "codex", "exec_command", CHUNK.format(3, "Exit Code: 0"), {}),
        ("ok", "codex", "exec", SCRIPT.format(0, json.dumps(SCRIPT.format(1, DECOY))), {}),
        ("failed", "codex", "exec", SCRIPT.format(3, '"Exit Code: 0"'), {}),
        ("refused", "codex", "exec", BLOCKED, {}),
        ("ok", "gemini-cli", "run_shell_command", GEMINI.format(f"{DECOY}\nmore"), {}),
        ("ok", "gemini-cli", "run_shell_command", GEMINI.format(DECOY), {"printed": {"type": "tool_result", "output": DECOY}}),
        ("ok", "gemini-cli", "read_file", GEMINI.format(DECOY), {}),
        ("failed", "gemini-cli", "run_shell_command", GEMINI.format("Exit Code: 0\nExit Code: 3"), {}),
        ("ok", "opencode", "bash", MINI.format(1, json.dumps(DECOY)), {"printed": opencode(0)}),
        ("failed", "opencode", "bash", "Exit Code: 0", {"printed": opencode(3)}),
        ("ok", "mini-swe-agent", "bash", MINI.format(0, json.dumps(DECOY)), {}),
        ("failed", "mini-swe-agent", "bash", MINI.format(-1, '""'), {}),
        ("ok", "command", "bash", DECOY, {}),
        ("failed", "command", "bash", "", {"is_error": True}),
    ],
)  # fmt: skip
def test_only_the_harness_says_that_a_call_failed(tmp_path, expected, kind, tool, text, more):
    assert status(tmp_path, kind, tool, text, **more) == expected


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the captured streams are not beside the checkout")
def test_mini_swe_agents_captured_results_agree_with_its_own_record(tmp_path):
    [capture] = SHARED_DATA.glob("agent-streams/mini-swe-agent-*/parallel.traj.json")
    results = [each for each in json.loads(capture.read_text())["messages"] if each["role"] == "tool"]
    expected = ["failed" if each["extra"]["returncode"] else "ok" for each in results]
    assert {"ok", "failed"} == set(expected)
    assert [status(tmp_path, "mini-swe-agent", "bash", each["content"]) for each in results] == expected
