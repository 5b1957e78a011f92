"""The build cache: records each result under its recipe's hash, so a recipe gives the same version again."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from episodes.records.kinds import BuildRecord
from episodes.store import Store, catalog
from versions.files.objects import canonical, digest


@dataclass
class Builder:
    store: Store
    say: Callable[[str], None]
    refresh: bool = False
    # Cloned repositories by address. They last as long as the builder.
    clones: dict[str, tempfile.TemporaryDirectory[str]] = field(default_factory=dict)
    _built: set[str] = field(default_factory=set)

    def once[T](self, recipe: Mapping[str, object], make: Callable[[], T]) -> T:
        """Returns what the store has for this recipe, or else makes it and records it."""
        key = digest(canonical(recipe))
        self.store.index.sync()
        earlier = result = catalog.build_of(self.store, key)
        if result is None or (self.refresh and key not in self._built):
            result = self.store.objects.put_json(make())
            self._built.add(key)
            if result != earlier:
                self.store.append(("build", BuildRecord(recipe=key, result_doc=result)))
        made: T = self.store.objects.get_json(result)
        return made

    def start_once(self, recipe: Mapping[str, object], make: Callable[[], str]) -> str:
        """Like `once`, for work whose result is a task's starting tree."""
        return self.once(recipe, lambda: {"start_tree": make()})["start_tree"]

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yields an empty folder on the store's disk, gone afterwards whatever happens."""
        with tempfile.TemporaryDirectory(dir=self.store.root / "tmp") as folder:
            yield Path(folder)
