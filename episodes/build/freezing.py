"""Freezes a benchmark folder into a stored version, building its harnesses and toolchains as needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from episodes import harnesses
from episodes.build import options, upgrade
from episodes.build.builder import Builder
from episodes.checks import kinds
from episodes.records.kinds import Version
from episodes.store import Store, catalog
from episodes.store.catalog import Catalogued
from sandbox.gateway.dialects import APIS
from versions.config.kinds import Kinds
from versions.config.location import benchmark_toml
from versions.errors import NotFound, Problem
from versions.files.objects import canonical
from versions.freeze import benchmark_reader as reading
from versions.freeze.benchmark_reader import Frozen
from versions.model.manifest import FrozenHarness, FrozenShelf, FrozenToolchain
from versions.model.options import FrozenPackages
from versions.model.recipes import (
    ConditionRecipe,
    PackagesRecipe,
    RepoRecipe,
    SetupRecipe,
    ShelfRecipe,
    ToolchainRecipe,
)

KINDS = Kinds(
    harnesses={"command": None}
    | {kind: h.API.name if h.API else None for kind, h in harnesses.PUBLISHED.items()},
    checks={kind: module.Keys for kind, module in kinds.KINDS.items()},
    apis=APIS,
    subscriptions={
        kind: h.PACKAGE.subscription for kind, h in harnesses.PUBLISHED.items() if h.PACKAGE.subscription
    },
)


def read(builder: Builder, folder: Path) -> Frozen:
    """Freezes a benchmark folder without recording a version. Call it inside `store.writing()`."""
    frozen = reading.freeze(
        builder.store.objects, folder, _Builds(builder), KINDS, builder.say, builder.refresh
    )
    options.check(builder.store.objects, frozen, folder)
    return frozen


def freeze(
    store: Store,
    folder: Path,
    say: Callable[[str], None],
    refresh: bool = False,
    vet: Callable[[Frozen], None] = lambda _: None,
) -> Catalogued:
    """Freezes a benchmark folder and records its version, unless `vet` raises."""
    frozen = read(Builder(store, say, refresh), folder)
    vet(frozen)
    return catalog.record(store, frozen.version, frozen.manifest["name"], frozen.roster)


def resolve(
    store: Store, target: str, say: Callable[[str], None], vet: Callable[[Frozen], None] = lambda _: None
) -> Catalogued:
    """Returns the version to run for a folder or a stored version, and records it if it is new."""
    if stored := stored_version(store, target):
        return upgrade.record_current(store, stored, say)
    return freeze(store, Path(target), say, vet=vet)


def stored_version(store: Store, target: str) -> Version | None:
    """Returns the version that `target` names, or None if it names a folder."""
    if benchmark_toml(target).exists():
        return None
    try:
        return catalog.runnable(store, target)
    except NotFound:
        if Path(target).is_dir():
            return None
        raise NotFound(f"`{target}` is neither a benchmark folder nor a version", "runner versions") from None


@dataclass
class _Builds:
    """The builds that freezing can ask for. Most benchmarks need none, so each is imported on use."""

    builder: Builder
    _failed: dict[tuple[object, bytes], Problem] = field(default_factory=dict)

    def _build[R: Mapping[str, object], T](
        self, build: Callable[[Builder, str, R], T], label: str, recipe: R
    ) -> T:
        """Runs a build, unless it has failed already for another task."""
        key = (build, canonical(recipe))
        if key in self._failed:
            raise self._failed[key]
        try:
            return build(self.builder, label, recipe)
        except Problem as problem:
            self._failed[key] = problem
            raise

    def harness(self, label: str, recipe: FrozenHarness, restricted: str | None) -> FrozenHarness:
        from episodes.build import harness

        return harness.build(self.builder, label, recipe, restricted)

    def packages(
        self, label: str, recipe: PackagesRecipe, files: str | None
    ) -> tuple[FrozenPackages, str | None]:
        from episodes.build import packages

        return packages.build(self.builder, label, recipe, files)

    def toolchain(self, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
        from episodes.build import toolchain

        return self._build(toolchain.build, label, recipe)

    def shelf(self, label: str, recipe: ShelfRecipe) -> FrozenShelf:
        from episodes.build import shelf

        return self._build(shelf.build, label, recipe)

    def repo(self, label: str, recipe: RepoRecipe) -> str:
        from episodes.build import repo

        return self._build(repo.build, label, recipe)

    def setup(self, label: str, recipe: SetupRecipe) -> str:
        from episodes.build import setup

        return self._build(setup.build, label, recipe)

    def setup_on_a_machine(self, label: str, recipe: SetupRecipe) -> FrozenToolchain:
        from episodes.build import setup

        return self._build(setup.on_a_machine, label, recipe)

    def condition(self, label: str, recipe: ConditionRecipe) -> str:
        from episodes.build import condition

        return self._build(condition.build, label, recipe)
