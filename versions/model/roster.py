"""The types of the roster: a benchmark's agents, providers, claims, red lines and tags.

It is stored apart from the version, so adding a model doesn't make a new version.
"""

from typing import NotRequired, TypedDict

from versions.files.objects import Objects
from versions.model.options import Options

BUILT_IN_AGENTS = ("reference", "noop")


class Provider(TypedDict):
    """A model endpoint. An optional key that benchmark.toml doesn't set is absent, so it changes no hash."""

    name: str
    api: str
    url: str | None  # None for a scripted model
    key_env: str | None  # the variable that holds the key
    script_blob: str | None  # the script of a scripted model
    auth: NotRequired[str]  # `bearer`, or the header that carries the key
    headers: NotRequired[list[list[str]]]  # pairs of a name and a value
    headers_env: NotRequired[list[list[str]]]  # pairs of a name and the variable that holds its value
    query: NotRequired[list[list[str]]]
    subscription: NotRequired[bool]  # the key is the token of a subscription to the harness's vendor


class Price(TypedDict):
    """US dollars for a million tokens. A missing price of a cache is that of `input`."""

    input: float
    output: float
    cached: float | None
    cache_write: float | None
    cache_write_1h: NotRequired[float]  # for a cache that is kept for an hour; `cache_write` by default


class OtherModel(TypedDict):
    model: str
    price: Price | None


class Checkout(TypedDict):
    """The git checkout that a harness was frozen from."""

    commit: str
    dirty: bool  # its files differed from that commit


class Agent(Options):
    name: str
    harness: str | None  # a name in the manifest; None for a built-in agent
    model: str | None
    effort: str | None
    provider: Provider | None
    price: Price | None  # replaces the installed table's
    other_models: NotRequired[list[OtherModel]]  # what the gateway also lets through
    matrix: NotRequired[str]  # the table whose lists made it
    checkout: NotRequired[Checkout]  # only a label: the version has the files themselves
    redacted: NotRequired[str]  # see `versions.model.redaction_marks`


class Claim(TypedDict):
    """A bound on the ratio of one side's total to another's. A side is an agent, a condition or an arm."""

    metric: str
    of: str
    over: str
    at_most: float | None
    at_least: float | None


class RedLine(TypedDict):
    """A bound on every scored run, or a floor under every arm's pass rate or mean score."""

    metric: str
    task: str | None  # None for all tasks
    at_most: int | None  # None for a floor
    at_least: NotRequired[float]  # only for a floor


class Tag(TypedDict):
    name: str
    tasks: list[str]


class Roster(TypedDict):
    attempts: int  # for each task and arm
    retries: int  # new attempts after a fault of the host or provider
    conditions: list[str]  # the first is the baseline
    agents: list[Agent]
    claims: list[Claim]
    red_lines: list[RedLine]
    tags: NotRequired[list[Tag]]


def read_roster(objects: Objects, name: str) -> Roster:
    roster: Roster = objects.get_json(name)
    return roster


def built_in(name: str) -> Agent:
    return {"name": name, "harness": None, "model": None, "effort": None, "provider": None, "price": None}


def without_harnesses(agents: list[str], conditions: list[str], attempts: int) -> Roster:
    """Returns a roster for work that Coldbench did not run, whose agents are only names."""
    return {
        "agents": [built_in(name) for name in agents],
        "attempts": attempts,
        "conditions": conditions,
        "retries": 0,
        "claims": [],
        "red_lines": [],
    }
