"""The stored options of an agent, a condition or a task, and how several combine.

An option that isn't used is absent, so it changes no hash.
"""

from typing import Any, NotRequired, TypedDict

from versions.files import tree
from versions.files.objects import Objects, canonical, digest


class FrozenPackages(TypedDict, total=False):
    """The `pip` and `npm` packages of a harness or an MCP server."""

    pip: list[str]  # what was asked for, with a local package as ./NAME
    npm: list[str]
    runtime_tree: str  # the packages from registries, and the Python or Node.js that they run on
    local_tree: str  # the local packages, apart, so that an edit leaves the large tree as it is
    packages_blob: str  # a line for each package


class FrozenServer(FrozenPackages):
    """An MCP server that speaks on its standard input and output."""

    name: str
    run: list[str]
    server_tree: NotRequired[str]  # shown at /mcp/NAME
    env_blob: NotRequired[str]  # JSON: pairs of a name and a value


class Treatment(TypedDict, total=False):
    """The options that a task can have too."""

    skills_tree: str  # a folder for each skill
    mcp: list[FrozenServer]


class Options(Treatment, total=False):
    system_prompt_blob: str  # added to the harness's own
    args: list[str]  # added to its command line
    env_blob: str  # JSON: pairs of a name and a value
    home_tree: str  # laid over its home


def options_of(owner: Treatment) -> Options:
    """Returns only the options of an agent, a condition or a task."""
    found: Any = {key: value for key, value in owner.items() if key in Options.__optional_keys__}
    options: Options = found
    return options


def options_hash(owner: Options) -> str | None:
    return digest(canonical(options)) if (options := options_of(owner)) else None


def system_prompt(objects: Objects, layers: list[Options]) -> str:
    blobs = (layer["system_prompt_blob"] for layer in layers if "system_prompt_blob" in layer)
    return "\n\n".join(objects.get(blob).decode() for blob in blobs)


def args(layers: list[Options]) -> list[str]:
    return [word for layer in layers for word in layer.get("args", ())]


def env(objects: Objects, layers: list[Options]) -> dict[str, str]:
    blobs = (layer["env_blob"] for layer in layers if "env_blob" in layer)
    return {name: value for blob in blobs for name, value in objects.get_json(blob)}


def home(objects: Objects, layers: list[Options]) -> str | None:
    laid = None
    for layer in layers:
        if top := layer.get("home_tree"):
            laid = tree.lay_over(objects, laid, top).hash if laid else top
    return laid


def skills(objects: Objects, layers: list[Options]) -> dict[bytes, tree.Entry]:
    """Returns each skill's folder by its name. A later layer's replaces an earlier one's whole."""
    trees = (layer.get("skills_tree") for layer in layers)
    return {name: entry for top in trees for name, entry in tree.read(objects, top).items()}


def servers(layers: list[Options]) -> list[FrozenServer]:
    return list({server["name"]: server for layer in layers for server in layer.get("mcp", ())}.values())
