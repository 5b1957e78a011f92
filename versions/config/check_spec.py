"""Defines the keys that all checks share in task.toml, and parses a `[[checks]]` table by its `kind`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from versions.choices import suggest
from versions.config import toml_tables
from versions.config.values import RelativePath
from versions.errors import InputError
from versions.files.objects import Json
from versions.model.manifest import FrozenCheck

DEFAULT_KIND = "command"
_OMITTED_IF_UNUSED = ("leave", "restore", "fail_to_pass", "pass_to_pass", "serve", "port", "serve_time", "pass_at")  # fmt: skip


class CheckKeys(toml_tables.Table):
    """Each kind of check adds its own keys in a subclass."""

    NEEDS_ONE_OF: ClassVar[tuple[str, ...]]

    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    kind: str = DEFAULT_KIND
    blocker: bool = True

    def hidden_files(self) -> dict[str, str]:
        """Returns the paths in hidden/ that this check needs, by the key that names each."""
        return {}

    def frozen(self, number: int) -> FrozenCheck:
        """Returns the check for a manifest. List any new key in `_OMITTED_IF_UNUSED`, or hashes change."""
        keys = self.model_dump(by_alias=True)
        own_keys: Any = {key: value for key, value in keys.items() if value or key not in _OMITTED_IF_UNUSED}
        check: FrozenCheck = own_keys
        check["name"] = self.name or f"check {number}"
        return check


class JailedKeys(CheckKeys):
    """The keys of every check that gets a copy of the workspace in a jail."""

    protect: list[RelativePath] = []
    restore: list[RelativePath] = []
    leave: list[RelativePath] = []


def read(table: Json, path: Path, index: int, kinds: Mapping[str, type[CheckKeys]]) -> CheckKeys:
    """Reads the check at `index` of the task.toml at `path`."""
    where, kind = f"checks[{index + 1}]", table.get("kind", DEFAULT_KIND)
    if not isinstance(kind, str) or kind not in kinds:
        raise InputError(f"{path}: `{where}.kind` can't be {kind!r}; {suggest(str(kind), kinds)}")
    keys = {name: toml_tables.keys_of(model) for name, model in kinds.items()}
    for key in (key for key in table if key not in keys[kind]):
        if other := next((name for name in kinds if key in keys[name]), None):
            raise InputError(
                f'{path}: `{where}`: a `{kind}` check has no `{key}`; that goes with kind = "{other}"'
            )
        every_key = {key for names in keys.values() for key in names}
        raise InputError(f"{path}: unknown key `{where}.{key}`; {suggest(key, every_key)}")
    check = toml_tables.parse(table, kinds[kind], path, at=("checks", index))
    if all(table.get(key) in (None, []) for key in check.NEEDS_ONE_OF):
        needed = " or ".join(f"`{key}`" for key in check.NEEDS_ONE_OF)
        raise InputError(f"{path}: `{where}`: a `{kind}` check needs {needed}")
    return check
