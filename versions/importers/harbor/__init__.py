"""Imports Harbor and Terminal-Bench tasks: a Dockerfile becomes a toolchain, and a test script a check."""

from pathlib import Path

from versions.config.kinds import Kinds
from versions.importers import source as sources
from versions.importers.harbor.conversion import Conversion
from versions.importers.imported import Imported


def convert(
    source: Path, target: Path, kinds: Kinds, images: bool = False, machines: bool = False
) -> Imported:
    """Imports the tasks. `images` uses real images, not stand-ins; `machines` makes each a machine."""
    found = sources.find(
        source,
        lambda path: (path / "task.toml").exists() or (path / "task.yaml").exists(),
        "task.toml or task.yaml",
    )

    def converted(path: Path, made: Path) -> list[str]:
        return Conversion(path, made, images).write(machines)

    return sources.convert_all([(path.name, path) for path in found], target, "harbor", converted, kinds)
