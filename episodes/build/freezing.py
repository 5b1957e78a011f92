"""Freezes a folder into a store, with this release's harnesses, checks and APIs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from episodes import harnesses
from episodes.build import options
from episodes.build.builder import Builder
from episodes.checks import kinds
from episodes.store import Store, catalog, find
from episodes.store.catalog import Catalogued
from sandbox.gateway.dialects import APIS
from versions.config.kinds import Kinds
from versions.errors import NotFound
from versions.freeze import benchmark_reader as reading
from versions.freeze.benchmark_reader import Frozen
from versions.model.manifest import FrozenHarness, FrozenShelf, FrozenToolchain, read_manifest
from versions.model.protocol import NEWEST
from versions.model.recipes import ConditionRecipe, RepoRecipe, SetupRecipe, ShelfRecipe, ToolchainRecipe
from versions.model.roster import read_roster

KINDS = Kinds(
    harnesses={"command": None}
    | {kind: h.API.name if h.API else None for kind, h in harnesses.PUBLISHED.items()},
    checks={kind: module.Keys for kind, module in kinds.KINDS.items()},
    apis=APIS,
    subscriptions={
        kind: h.PACKAGE.subscription for kind, h in harnesses.PUBLISHED.items() if h.PACKAGE.subscription
    },
)


def read(builder: Builder, folder: Path, protocol: int = NEWEST) -> Frozen:
    """Freezes a benchmark folder without recording a version. Call it inside `store.writing()`."""
    frozen = reading.freeze(builder.store.objects, folder, _Builds(builder), KINDS, protocol)
    options.check(builder.store.objects, frozen, folder)
    return frozen


def freeze(
    store: Store,
    folder: Path,
    say: Callable[[str], None],
    refresh: bool = False,
    protocol: int = NEWEST,
    vet: Callable[[Frozen], None] = lambda _: None,
) -> Catalogued:
    """Freezes a benchmark folder and records its version. `protocol` is for a folder that names none.

    `vet` may raise, and then no version is recorded.
    """
    frozen = read(Builder(store, say, refresh), folder, protocol)
    vet(frozen)
    earlier = catalog.versions_of(store, frozen.manifest["name"])[:1]
    recorded = catalog.record(store, frozen.version, frozen.manifest["name"], frozen.roster)
    if earlier and not frozen.names_protocol:
        before = read_manifest(store.objects, earlier[0]["version"])["protocol"]
        if before and before < protocol:
            say(
                f"note: {find.label(earlier[0])} followed protocol {before}. A folder that names no protocol now follows"
                f" protocol {protocol}, whose rules differ, so its hash has moved."
                f" To stay, write `protocol = {before}` at the top of benchmark.toml."
            )
    return recorded


def resolve(
    store: Store,
    target: str,
    say: Callable[[str], None],
    protocol: int = NEWEST,
    vet: Callable[[Frozen], None] = lambda _: None,
) -> Catalogued:
    """Freezes `target` if it is a folder. Otherwise finds that version, and the roster last frozen with it."""
    path = Path(target)
    is_benchmark = path.name == "benchmark.toml" or (path / "benchmark.toml").exists()
    if not is_benchmark:
        try:
            version = catalog.runnable(store, target)
            return Catalogued(
                version, read_roster(store.objects, catalog.roster_of(store, version["version"]) or "")
            )
        except NotFound:
            if not path.is_dir():
                raise NotFound(
                    f"`{target}` is neither a benchmark folder nor a version", "runner versions"
                ) from None
    return freeze(store, path, say, protocol=protocol, vet=vet)


@dataclass
class _Builds:
    """Most benchmarks need none of this work, so each module is imported when it is needed."""

    builder: Builder

    def harness(self, label: str, recipe: FrozenHarness, restricted: str | None) -> FrozenHarness:
        from episodes.build import harness

        return harness.build(self.builder, label, recipe, restricted)

    def toolchain(self, label: str, recipe: ToolchainRecipe) -> FrozenToolchain:
        from episodes.build import toolchain

        return toolchain.build(self.builder, label, recipe)

    def shelf(self, label: str, recipe: ShelfRecipe) -> FrozenShelf:
        from episodes.build import shelf

        return shelf.build(self.builder, label, recipe)

    def repo(self, label: str, recipe: RepoRecipe) -> str:
        from episodes.build import repo

        return repo.build(self.builder, label, recipe)

    def setup(self, label: str, recipe: SetupRecipe) -> str:
        from episodes.build import setup

        return setup.build(self.builder, label, recipe)

    def setup_on_a_machine(self, label: str, recipe: SetupRecipe) -> FrozenToolchain:
        from episodes.build import setup

        return setup.on_a_machine(self.builder, label, recipe)

    def condition(self, label: str, recipe: ConditionRecipe) -> str:
        from episodes.build import condition

        return condition.build(self.builder, label, recipe)
