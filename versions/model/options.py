"""The stored options of an agent or a condition (system prompt, args, env, home), and how several combine.

An option that isn't used is absent, so it changes no hash.
"""

from typing import Any, TypedDict

from versions.files import tree
from versions.files.objects import Objects, canonical, digest


class Options(TypedDict, total=False):
    system_prompt_blob: str  # added to the harness's own
    args: list[str]  # added to its command line
    env_blob: str  # JSON: pairs of a name and a value
    home_tree: str  # laid over its home


def options_of(owner: Options) -> Options:
    """Returns only the options of an agent or a condition."""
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
