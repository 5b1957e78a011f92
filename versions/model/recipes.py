"""The build requests that freezing hands to `episodes.build`, as they need a network or a jail."""

from typing import Literal, NotRequired, Protocol, TypedDict

from versions.model.manifest import FrozenHarness, FrozenShelf, FrozenToolchain, Place, Registry
from versions.model.options import FrozenPackages

# The last protocol that changed what `setup` builds. It is part of a recipe's key, so raising it builds all again.
BUILD_PROTOCOL = 2


class ToolchainRecipe(TypedDict):
    debian: list[str] | None
    suite: str
    rootfs: str | None  # a path on this host
    pip: list[str]
    npm: list[str]
    run: list[list[str]]
    files_tree: str | None
    without: NotRequired[list[str]]  # packages to leave out, even if others need them
    image: NotRequired[str]  # a reference to a registry, or the absolute path of an archive on this host
    image_settings: NotRequired[str]  # the folder of the root that gets the image's USER and the like
    machine: NotRequired[bool]  # owners and modes are kept, in root layers


class ShelfRecipe(TypedDict):
    entries: dict[Registry, list[str]]  # no list is empty
    place: Place  # what they are resolved against


class LocalPackage(TypedDict):
    """A package in a folder of this host, or an archive that was built from one."""

    path: str  # as it was written
    source_tree: str
    archive: str | None  # the name of the only file in the tree, if it is one
    extras: list[str]
    tag: str | None  # the checkout's last, from which some build tools take the version


class WantedPackages(TypedDict):
    named: list[str]  # from the registry
    local: list[LocalPackage]


class PackagesRecipe(TypedDict):
    server: str | None  # the name of the MCP server that they are for, or None for a harness
    pip: WantedPackages
    npm: WantedPackages


class RepoRecipe(TypedDict):
    source: str
    commit: str
    tags: Literal[True]  # keeps the cache key apart from that of older checkouts, which had no tags


class SetupRecipe(Place):
    run: list[str]
    start_tree: str


class ConditionRecipe(Place):
    script_blob: str
    fixtures_tree: str | None
    tools_tree: str | None
    task: str
    start_tree: str


class Builds(Protocol):
    """Runs the builds. `label` names one in messages. The last three methods return a tree."""

    def harness(self, label: str, recipe: FrozenHarness, restricted: str | None) -> FrozenHarness:
        """Fetches or copies a harness. `restricted` is a task with `allow_commands`, if there is one."""

    def packages(
        self, label: str, recipe: PackagesRecipe, files: str | None
    ) -> tuple[FrozenPackages, str | None]:
        """Installs packages. Returns them, and the tree `files` as it must be to import them."""

    def toolchain(self, label: str, recipe: ToolchainRecipe) -> FrozenToolchain: ...

    def setup_on_a_machine(self, label: str, recipe: SetupRecipe) -> FrozenToolchain: ...

    def shelf(self, label: str, recipe: ShelfRecipe) -> FrozenShelf: ...

    def repo(self, label: str, recipe: RepoRecipe) -> str: ...

    def setup(self, label: str, recipe: SetupRecipe) -> str: ...

    def condition(self, label: str, recipe: ConditionRecipe) -> str: ...
