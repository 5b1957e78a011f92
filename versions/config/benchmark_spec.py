"""Loads benchmark.toml, and defines and validates its keys as pydantic models."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from versions import units
from versions.choices import suggest
from versions.config import matrix, toml_tables
from versions.config.harness_spec import Harness, OptionKeys, TreatmentKeys
from versions.config.kinds import Kinds
from versions.config.provider_spec import ProviderKeys
from versions.config.shelf_spec import Shelf
from versions.config.toml_tables import Table
from versions.config.values import Argv, Count, Milliseconds, Name, Size, Variable
from versions.errors import InputError
from versions.files.objects import Json
from versions.model import protocol
from versions.model.roster import BUILT_IN_AGENTS

MAX_ATTEMPTS = 10_000
MAX_AGENTS = 10_000
FOLDER = r"^(/\w[\w.-]*)+$"
_MODEL = r"^[^\s-]\S*$"
Model = Annotated[str, Field(pattern=_MODEL)]
Dollars = Annotated[float, Field(ge=0, le=10**9)]


def _one_or_a_list(pattern: str, what: str) -> BeforeValidator:
    def checked(value: object) -> object:
        listed = value if isinstance(value, list) else [value]
        if not 1 <= len(listed) <= 100:
            raise ValueError("should list 1 to 100 values")
        for each in listed:
            if not (isinstance(each, str) and re.fullmatch(pattern, each)):
                raise ValueError(f"should be {what}, or a list of them, not {str(each)[:60]!r}")
            if listed.count(each) > 1:
                raise ValueError(f"lists {each!r} twice")
        return value

    return BeforeValidator(checked)


def _finding(name: str) -> str:
    if name.partition(":")[0] not in ("weak_tests", "unstated_name", "leaked_solution"):
        raise ValueError("should be weak_tests, unstated_name or leaked_solution, or the id of a finding")
    return name


def _artifact(path: str) -> str:
    names = path.split("/")
    if (
        not path
        or "\0" in path
        or ".." in names
        or len(names) > 64
        or max(len(n.encode()) for n in names) > 255
    ):
        raise ValueError(f"{path[:60]!r} should be the path of a file or folder, with no `..`")
    if "*" in path:
        raise ValueError(f"{path[:60]!r} can't be a glob; name the folder that holds the files")
    return path


class Limits(Table):
    time_ms: Milliseconds = Field(600_000, alias="time")
    check_time_ms: Milliseconds = Field(300_000, alias="check_time")
    memory_bytes: Size = Field(4 << 30, alias="memory")
    disk_bytes: Size = Field(2 << 30, alias="disk")
    processes: int = Field(512, ge=1, le=1_000_000)
    output_bytes: Size = Field(64 << 20, alias="output")
    requests: Count = 200
    tokens: Count | None = None
    cost_usd: Dollars | None = None
    cpus: int | None = Field(None, ge=1, le=4096)

    @field_validator("memory_bytes")
    @classmethod
    def _enough_memory(cls, size: int) -> int:
        if size < 8 << 20:
            raise ValueError("should be at least 8MiB")
        return size


class Toolchain(Table):
    debian: list[str] | None = None
    suite: str = "bookworm"
    rootfs: str | None = None
    image: str | None = Field(None, min_length=1)
    image_settings: str | None = Field(None, pattern=FOLDER)
    pip: list[str] = []
    npm: list[str] = []
    run: list[Argv] = []
    files: str | None = None
    without: list[str] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.debian is not None and self.rootfs:
            raise ValueError("give `debian` or `rootfs`, not both")
        if self.image and (self.debian is not None or self.rootfs):
            raise ValueError("give `image`, or `debian` or `rootfs`, not both")
        if self.image_settings and not self.image:
            raise ValueError("`image_settings` needs `image`")
        if (self.run or self.files) and self.debian is None and not (self.rootfs or self.image):
            raise ValueError(
                "`run` and `files` change a root file system, so they need `debian`, `rootfs` or `image`"
            )
        for package in [*(self.debian or []), *self.pip, *self.npm, *self.without, self.suite]:
            if not re.match(r"[A-Za-z0-9@]", package):
                raise ValueError(f"{package!r} is not the name of a package")
        return self


class Agent(OptionKeys):
    harness: str
    model: Annotated[matrix.Choices, _one_or_a_list(_MODEL, "the name of a model")] = None
    effort: Annotated[matrix.Choices, _one_or_a_list(r"\w+", "one word in quotes")] = None
    provider: str | None = None
    other_models: list[Model] = []


class Price(Table):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None


class Condition(OptionKeys):
    files: str | None = None
    tools: str | None = None
    script: str | None = None
    fixtures: str | None = None
    blind_words: list[Annotated[str, Field(min_length=1)]] = []


class Claim(Table):
    metric: Literal["tokens", "turns", "tool_calls", "time", "cost", "passes", "score"]
    of: str
    over: str
    at_most: float | None = Field(None, ge=0)
    at_least: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _one_bound(self) -> Self:
        if (self.at_most is None) == (self.at_least is None):
            raise ValueError("give either `at_most` or `at_least`")
        if self.of == self.over:
            raise ValueError("`of` and `over` should differ")
        return self


class RedLine(Table):
    metric: Literal["time", "turns", "tokens", "longest_tool_call", "fake_pass", "pass_rate", "score"]
    task: str | None = None
    at_most: int = Field(0, ge=0, le=10**15)
    at_least: float | None = Field(None, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _parse_duration(cls, data: Any) -> Any:
        if (
            not isinstance(data, dict)
            or data.get("metric") not in ("time", "longest_tool_call")
            or "at_most" not in data
        ):
            return data
        return data | {"at_most": units.milliseconds(data["at_most"])}

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.metric == "pass_rate":
            if self.at_least is None or not 0 <= self.at_least <= 1 or "at_most" in self.model_fields_set:
                raise ValueError("needs `at_least`, a share from 0 to 1, and no `at_most`")
        elif self.metric == "score":
            if self.at_least is None or "at_most" in self.model_fields_set:
                raise ValueError("needs `at_least`, and no `at_most`")
        elif self.at_least is not None:
            raise ValueError("takes `at_least` only with the metrics pass_rate and score")
        elif self.metric != "fake_pass" and "at_most" not in self.model_fields_set:
            raise ValueError("needs `at_most`")
        return self


class Grader(Table):
    artifacts: list[Annotated[str, AfterValidator(_artifact)]] = Field(max_length=1000)
    toolchain: Toolchain | None = None


class Shared(TreatmentKeys):
    """The keys of a task that benchmark.toml can give for every task."""

    checks: list[Json] = Field([], max_length=100)  # each is read by its kind
    must_change: bool = False
    repo: str | None = None
    commit: str | None = Field(None, pattern=r"^\w[^\s:]*$", max_length=300)
    keep_git: bool = False
    setup: Argv | None = None
    allow_commands: list[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]] | None = Field(None, min_length=1)
    workdir: str = Field("/workspace", pattern=FOLDER)
    hidden_at: str = Field("/hidden", pattern=r"^/\w[\w.-]*$")
    writable: list[Annotated[str, Field(pattern=FOLDER)]] = []
    env: dict[Variable, str] = {}
    machine: bool = False
    boot: Argv | None = None
    shelf: Shelf | None = None
    grader: Grader | None = None
    tags: list[Name] = Field([], max_length=100)  # no part of a version
    # Findings of `validate --deep`. It is no part of a version.
    accept: list[Annotated[str, AfterValidator(_finding)]] = []


class Benchmark(Shared):
    name: Name
    protocol: int | None = None
    attempts: int = Field(3, ge=1, le=MAX_ATTEMPTS)
    retries: int = Field(2, ge=0, le=100)
    limits: Limits | None = None
    grade_timeouts: bool = False
    toolchain: Toolchain | None = None
    harnesses: dict[Name, Harness] = {}
    agents: dict[Name, Agent] = {}
    providers: dict[Name, ProviderKeys] = {}
    prices: dict[str, Price] = {}
    conditions: dict[Name, Condition] = {}
    blind_words: list[Annotated[str, Field(min_length=1)]] = []
    claims: list[Claim] = []
    red_lines: list[RedLine] = []

    @model_validator(mode="before")
    @classmethod
    def _inline_harnesses(cls, data: Any) -> Any:
        """Moves a harness that an agent gives in place into `harnesses`, under the agent's name."""
        agents, harnesses = data.get("agents"), data.setdefault("harnesses", {})
        for name, agent in agents.items() if isinstance(agents, dict) and isinstance(harnesses, dict) else ():
            if isinstance(agent, dict) and isinstance(agent.get("harness"), dict):
                if name in harnesses:
                    raise ValueError(f"`agents.{name}.harness` would be named {name}, as another harness is")
                harnesses[name], agent["harness"] = agent["harness"], name
        return data

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name, agent in self.agents.items():
            if name in BUILT_IN_AGENTS:
                raise ValueError(f"`agents.{name}`: that name belongs to a built-in agent")
            if agent.harness not in self.harnesses:
                hint = suggest(agent.harness, self.harnesses)
                raise ValueError(f"`agents.{name}.harness`: there is no harness `{agent.harness}`; {hint}")
        agents = self._agent_names()
        sides = [*agents, *BUILT_IN_AGENTS, *self.conditions]
        sides += [f"{agent}/{condition}" for agent in agents for condition in self.conditions]
        for number, claim in enumerate(self.claims, 1):
            for side in (claim.of, claim.over):
                table = side.partition("/")[0]
                if side not in sides and table in self.agents and table not in agents:
                    made = [name for name in agents if agents[name] == table]
                    raise ValueError(
                        f"`claims[{number}]`: `{table}` is a matrix of agents; {suggest('', made)}"
                    )
                if side not in sides:
                    raise ValueError(
                        f"`claims[{number}]`: `{side}` is no condition or agent; {suggest(side, sides)}"
                    )
        return self

    def _agent_names(self) -> dict[str, str]:
        """Returns the table that each agent comes from, by the agent's name."""
        tables: dict[str, str] = {}
        for table, agent in self.agents.items():
            for name, _, _ in matrix.cells(table, agent.model, agent.effort):
                if name in tables or (name != table and name in (*self.agents, *self.conditions)):
                    raise ValueError(f"`agents.{table}` makes an agent named {name}, and that name is taken")
                tables[name] = table
            if len(tables) > MAX_AGENTS:
                raise ValueError(f"`agents` makes more than {MAX_AGENTS:,} agents")
        return tables


def load(path: Path, kinds: Kinds) -> Benchmark:
    benchmark = toml_tables.load(path, Benchmark)
    if benchmark.protocol not in (None, protocol.CURRENT):
        raise InputError(
            f"{path}: `protocol` can't be {benchmark.protocol}; this release executes only protocol {protocol.CURRENT}",
            "remove the `protocol` line; to keep earlier results comparable, run `runner regrade` on their episodes",
        )
    named = [
        (f"harnesses.{name}.kind", h.kind, list(kinds.harnesses)) for name, h in benchmark.harnesses.items()
    ]
    named += [(f"providers.{name}.api", p.api, list(kinds.apis)) for name, p in benchmark.providers.items()]
    for key, value, choices in named:
        if value not in choices:
            raise InputError(f"{path}: `{key}` can't be {value!r}; {suggest(value, choices)}")
    return benchmark
