"""Where a running attempt's output grows until it becomes objects."""

from pathlib import Path


def live_folder(store: Path, run: str) -> Path:
    return store.joinpath("live", run)
