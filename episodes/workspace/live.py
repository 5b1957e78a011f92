"""Names the folder that holds a running attempt's output until it is stored."""

from pathlib import Path


def live_folder(store: Path, run: str) -> Path:
    return store.joinpath("live", run)
