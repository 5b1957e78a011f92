"""A fake model for tests and rehearsals, which replies from a TOML script in any of the four APIs."""

import asyncio
import re
import tomllib
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from sandbox.gateway import dialects, probes, scripted_calls
from sandbox.gateway.dialects.shapes import Call, HistoryItem, Json, Reply, Tokens
from sandbox.gateway.request import Request
from sandbox.gateway.secrecy import Secrets
from sandbox.gateway.upstream import ConnectionLost, Response, one_chunk

_Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_MINI_FINISH = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"  # mini-swe-agent stops only on this command
_SUMMARY = re.compile(r"Scripted summary \d+: conversation (\d+) has had (\d+) replies\.")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ToolCall(_Table):
    name: str
    arguments: dict[str, Any] | str = {}


class Turn(_Table):
    say: str = Field(default="Working.", min_length=1)
    think: str = ""
    commentary: str = ""  # said before `say`, in an API that marks it apart
    run: _Texts = []  # shell commands, called in parallel
    delegate: _Texts = []  # prompts for sub-agents
    skill: _Texts = []  # skills to load
    find_tools: _Texts = []  # queries for deferred MCP tools
    calls: list[ToolCall] = []
    fail: list[Annotated[int, Field(ge=400, le=599)]] = []  # statuses to answer with first
    error: str = "a scripted failure"  # the message that comes with them
    cut: int = 0  # streams to break off first
    delay_ms: int = Field(default=0, ge=0, le=10**8)
    input_tokens: int | None = Field(default=None, ge=1, le=10**8)  # to report; enough make a harness compact


class Conversation(_Table):
    when: str = ""
    steps: list[Turn] = []


class Script(_Table):
    """The last of `conversations` whose `when` a user message contains is followed, or else `steps`."""

    steps: list[Turn] = []
    conversations: list[Conversation] = []


def parse(text: str) -> Script:
    """Raises ValueError."""
    return Script.model_validate(tomllib.loads(text))


class Scripted:
    is_live = True

    def __init__(self, script: Script) -> None:
        self.secrets = Secrets()
        self._conversations = [Conversation(steps=script.steps), *script.conversations]
        self._asked: Counter[tuple[int, int]] = Counter()
        # After a step with `input_tokens`, a summary names that step, and the script goes on from there.
        self._filled: list[tuple[int, int]] = []  # the positions of such steps served so far
        self._summaries = 0
        self._kept: dict[str, int] = {}  # for each summary, the replies that the harness kept beside it
        self.served: list[Tokens] = []

    async def close(self) -> None:
        pass

    @asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Response]:
        dialect, as_json = dialects.DIALECTS[request.dialect], {"content-type": "application/json"}
        if request.free:
            yield Response(200, as_json, one_chunk(b'{"input_tokens": 100, "totalTokens": 100}'))
            return
        is_probe = probes.is_minimal(request)  # which is no part of the script
        position, step = ((-1, 0), Turn(say="OK")) if is_probe else self._step(request)
        asked = self._asked[position] % (len(step.fail) + step.cut + 1)
        self._asked[position] += 1
        await asyncio.sleep(step.delay_ms / 1000)
        if asked < len(step.fail):
            failure = dialects.error(dialect.API, step.fail[asked], step.error)
            yield Response(step.fail[asked], as_json | {"retry-after": "1"}, one_chunk(failure))
            return
        reply = _reply(step, request, f"call_{position[0]}_{position[1]}_{len(self.served)}")
        cut = asked < len(step.fail) + step.cut
        if not cut and not is_probe and reply.tokens:
            self.served.append(reply.tokens)
        events = dialect.write(reply, request.model, request.streamed)
        sse = request.streamed and (request.body.get("stream") is True or "alt=sse" in request.target)
        yield Response(
            200,
            {"content-type": "text/event-stream"} if sse else as_json,
            _encoded(events, request, sse, cut),
        )

    def _step(self, request: Request) -> tuple[tuple[int, int], Turn]:
        """Returns the position in the script, and the step, that answers a request."""
        has_tools = bool(dialects.DIALECTS[request.dialect].tools(request.body))
        if (request.compacting or not has_tools) and (filled := self._to_summarise(request)):
            self._summaries += 1
            text = f"Scripted summary {self._summaries}: conversation {filled[0]} has had {filled[1] + 1} replies."
            return (filled[0], -1), Turn(say=f"<summary>\n{text}\n</summary>")
        position = self._position(request)
        steps = self._conversations[position[0]].steps
        step = steps[position[1]] if position[1] < len(steps) else Turn(say="Done.")
        if step.input_tokens and has_tools:
            self._filled.append(position)
        return position, step

    def _position(self, request: Request) -> tuple[int, int]:
        """Returns which conversation this is, and how many replies it has had."""
        conversation = replies = 0
        summary, after_commentary = None, False
        for entry in request.history:
            for said in dialects.DIALECTS[request.dialect].said(entry):
                replies += said.role == "assistant" and not after_commentary  # the two are one reply
                after_commentary = entry.get("phase") == "commentary"
                summary = _SUMMARY.search(said.text) or summary
                for number, candidate in enumerate(self._conversations):
                    if (
                        said.role == "user"
                        and number > conversation
                        and candidate.when in _searched(entry, said)
                    ):
                        conversation, replies = number, 0
        if summary and conversation in (0, int(summary[1])) and int(summary[1]) < len(self._conversations):
            # Some harnesses keep their last replies too. The first request after a summary shows how many.
            kept = self._kept.setdefault(summary[0], replies)
            return int(summary[1]), int(summary[2]) + max(replies - kept, 0)
        return conversation, replies

    def _to_summarise(self, request: Request) -> tuple[int, int] | None:
        """Returns the position of the step that filled the context being summarised, if there is one.

        Counting replies won't do: a harness may leave out the last, or send its whole history as one text.
        """
        if not self._filled:
            return None
        text = "\n".join(
            _searched(entry, said)
            for entry in request.history
            for said in dialects.DIALECTS[request.dialect].said(entry)
            if said.role == "user"
        )
        done = {int(conversation): int(replies) for conversation, replies in _SUMMARY.findall(text)}
        due = [
            (conversation, step)
            for conversation, step in self._filled
            if step >= done.get(conversation, 0)
            and (conversation in done or self._conversations[conversation].when in text)
        ]
        return min((position for position in due if position[0] == due[-1][0]), default=None)


def _searched(entry: Json, said: HistoryItem) -> str:
    """Returns the text in which `when` is looked for. Codex sends a sub-agent's prompt in a part of its own kind."""
    return said.text + str(entry.get("content"))


async def _encoded(events: list[Json], request: Request, sse: bool, cut: bool) -> AsyncIterator[bytes]:
    if sse:
        chunks = [b"event: %s\n" % e["type"].encode() if "type" in e else b"" for e in events]
        chunks = [
            name + b"data: %s\n\n" % orjson.dumps(event) for name, event in zip(chunks, events, strict=True)
        ]
        if request.dialect == "chat":
            chunks.append(b"data: [DONE]\n\n")
    else:
        body = orjson.dumps(events if request.streamed else events[0])
        chunks = [body[:10], body[10:]]
    for chunk in chunks[:1] if cut else chunks:
        yield chunk
    if cut:
        raise ConnectionLost("a scripted cut")


def _reply(step: Turn, request: Request, prefix: str) -> Reply:
    tools, history = dialects.DIALECTS[request.dialect].tools(request.body), orjson.dumps(request.history)
    wanted = [scripted_calls.shell(tools, command) for command in step.run]
    wanted += [scripted_calls.delegate(tools, prompt) for prompt in step.delegate]
    wanted += [scripted_calls.skill(tools, name) for name in step.skill]
    wanted += [call for query in step.find_tools for call in scripted_calls.find_tools(tools, query)]
    wanted += [scripted_calls.named(tools, call.name, call.arguments) for call in step.calls]
    if not wanted and _MINI_FINISH.encode() in history:
        wanted = [scripted_calls.shell(tools, _MINI_FINISH)]
    if not wanted and "complete_task" in tools:  # and Gemini's sub-agents only on this call
        wanted = [("complete_task", {"result": {"response": step.say}})]
    calls = [Call(f"{prefix}_{n}", name, given) for n, (name, given) in enumerate(wanted)]
    prompt, thought = len(orjson.dumps(request.body)) // 4, len(step.think) // 4  # about four bytes a token
    prompt = step.input_tokens or prompt
    output = thought + 1 + (len(step.say) + len(repr(wanted))) // 4
    return Reply(
        step.say,
        step.think,
        calls,
        Tokens(prompt, prompt // 2 if len(request.history) > 2 else 0, 0, output, thought),
        True,
        step.commentary,
    )
