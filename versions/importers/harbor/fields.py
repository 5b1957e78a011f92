"""Says what becomes of every field of Harbor's task.toml: it is carried over, noted, or a reason to skip."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from versions.errors import InputError
from versions.files.objects import Json

RELEASE = "0.26.0"  # of the `harbor` package, against which a test checks these tables


@dataclass(frozen=True)
class Fields:
    """The fields of one table."""

    carried: tuple[str, ...] = ()
    noted: tuple[str, ...] = ()
    refused: Mapping[str, str] = field(default_factory=dict)  # with the reason
    tables: Mapping[str, "Fields"] = field(default_factory=dict)  # or lists of tables

    @property
    def names(self) -> set[str]:
        return {*self.carried, *self.noted, *self.refused, *self.tables}


_HOSTS = {"allowed_hosts": "it needs a network, as it lists `allowed_hosts`"}
_ENVIRONMENT = Fields(
    carried=(
        *("docker_image", "os", "env", "workdir", "network_mode", "allow_internet", "skills_dir"),
        *("cpus", "memory_mb", "storage_mb", "memory", "storage"),
    ),
    noted=("build_timeout_sec", "gpu_types"),
    refused={
        "gpus": "it needs a GPU",
        "tpu": "it needs a TPU",
        **_HOSTS,
    },
    tables={
        "mcp_servers": Fields(carried=("name", "transport", "command", "args"), noted=("url", "headers")),
        "healthcheck": Fields(
            carried=("command",),
            noted=("interval_sec", "timeout_sec", "start_period_sec", "start_interval_sec", "retries"),
        ),
    },
)
TASK = Fields(
    noted=("schema_version", "version", "task", "metadata", "source", "multi_step_reward_strategy"),
    refused={"steps": "it has several steps"},
    tables={
        "environment": _ENVIRONMENT,
        "agent": Fields(carried=("timeout_sec", "user", "network_mode"), refused=_HOSTS),
        "verifier": Fields(
            carried=("timeout_sec", "user", "network_mode", "env", "environment_mode"),
            refused={
                "collect": "it runs `verifier.collect` commands between the agent and the tests",
                **_HOSTS,
            },
            tables={"environment": _ENVIRONMENT},
        ),
        "solution": Fields(carried=("env",)),
        "artifacts": Fields(carried=("source", "exclude", "service"), noted=("destination",)),
    },
)


def review(config: Json) -> list[str]:
    """Returns the notes on the fields that are not carried over. Raises if one can't be done without."""
    noted: list[str] = []
    unknown: list[str] = []
    for path, name, value, fields in _walk(config, TASK, ""):
        if name in fields.refused and value:
            raise InputError(fields.refused[name])
        if name in fields.noted:
            noted.append(path)
        elif name not in fields.names:
            unknown.append(path)
    lists = {
        "these fields are left out": noted,
        f"these are no fields of Harbor {RELEASE}, and are ignored": unknown,
    }
    return [f"{what}: {', '.join(dict.fromkeys(paths))}" for what, paths in lists.items() if paths]


def _walk(table: Json, fields: Fields, prefix: str) -> Iterator[tuple[str, str, object, Fields]]:
    for name, value in table.items():
        yield f"`{prefix}{repr(name)[1:-1][:60]}`", name, value, fields
        for inner in value if isinstance(value, list) else [value]:
            if name in fields.tables and isinstance(inner, dict):
                yield from _walk(inner, fields.tables[name], f"{prefix}{name}.")
