"""The stored types of the gateway's records: an `Exchange` for each model request, and a run's `Usage`."""

from typing import Any, Literal, NotRequired, TypedDict


class TokenCounts(TypedDict):
    input: int  # cached ones included
    cached: int
    cache_write: int
    output: int  # reasoning included
    reasoning: int
    cache_write_1h: int


class RecordedCall(TypedDict):
    id: str
    name: str
    arguments: Any


class RecordedReply(TypedDict):
    text: str
    reasoning: str
    calls: list[RecordedCall]
    commentary: NotRequired[str]  # said on the way, and no part of the answer


type ProbeKind = Literal["minimal", "without_effort", "answered_before", "repeat"]


class Probe(TypedDict):
    """A request that the gateway sent by itself, to find out whose fault an error was."""

    kind: ProbeKind
    status: int  # 0 if there was no response, or an empty one
    error: str | None  # the provider's words; None if the model answered
    may_pass: bool  # the error is of a kind that clients retry
    tokens: TokenCounts | None
    cost_usd: float | None


class Finding(TypedDict):
    """The result of testing an error. It follows its exchanges in the traffic, and is merged into them when read."""

    settles: list[int]  # their numbers
    fault: str
    probes: list[Probe]


class Exchange(TypedDict, total=False):
    """One request and what became of it. Times count from the start of the attempt."""

    number: int  # in the order of `start_ms`
    start_ms: int  # when the whole request had come, so that the agent's upload is not the provider's time
    first_byte_ms: int
    end_ms: int
    fault: str | None  # see `meter`
    reason: str  # why it was refused, or what the provider did, as in "answered 529: Overloaded"
    status: int | None

    # Of a request that the gateway refused.
    refusal: str  # see `request.Refusal`
    refused_body: str  # its beginning

    # Of a request that was passed on.
    dialect: str
    target: str  # the path and query
    free: bool  # it only counts tokens
    thread: str  # the sub-agent that its headers name
    compacting: bool  # its headers say that it asks for a summary of the context
    model: str  # that it asked for
    served_model: str  # that the provider says answered
    content_ms: int  # when the first content arrived; absent if none did
    hung_up_ms: int  # when the agent closed the connection, if that was before the end
    content_type: str
    retry_headers: dict[str, str]  # those of the response that tell a client whether and when to retry
    broken: bool  # the connection to the provider failed; absent from the records of protocols 1 and 2
    probes: list[Probe]  # that tested its error
    body: str  # of the response
    reply: RecordedReply
    tokens: TokenCounts | None
    cost_usd: float | None
    replayed_usd: float  # only if a fork served it from its parent's recording: what it cost the parent

    # The request itself, as `traffic` packs it.
    keys: dict[str, int]
    history: list[list[int]]
    parts: list[Any]


class Usage(TypedDict):
    """A run's totals. An imported run lacks the optional keys."""

    requests: int | None  # that got a reply
    input_tokens: int | None  # cached ones included
    cached_tokens: int | None
    output_tokens: int | None  # reasoning included
    cost_usd: float | None
    cache_write_tokens: NotRequired[int | None]
    reasoning_tokens: NotRequired[int | None]
    unknown_requests: NotRequired[int]  # replies with no usage, which make the totals a lower bound
    failed_requests: NotRequired[int]
    refused_requests: NotRequired[int]
    replayed_requests: NotRequired[int]  # that a fork took from its parent; no other total includes them
    probes: NotRequired[int]  # the gateway's own requests, if it sent any
    probe_cost_usd: NotRequired[float | None]  # their part of `cost_usd`; no other total includes them
