"""Finds a benchmark's settings file, as commands take either that file or its folder."""

from pathlib import Path


def benchmark_toml(target: str | Path) -> Path:
    """Returns the path of the settings file, which need not exist. Its parent is the benchmark's folder."""
    path = Path(target)
    return path if path.name == "benchmark.toml" else path / "benchmark.toml"
