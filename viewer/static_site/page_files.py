"""Writes every page of a static site, on all cores where there are enough pages to pay for that."""

import contextlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import batched, chain, islice
from multiprocessing.connection import wait
from pathlib import Path

from episodes.store import Store
from sandbox import capacity
from versions.errors import HostError
from viewer.static_site.static_pages import Pages, file_of

_SHARED_FROM, _BATCH, _MOST_HELPERS = 200, 25, 8
_inherited: tuple[Pages, Path] | None = None  # in a helper


def write(store: Store, pages: Pages, folder: Path) -> dict[str, str]:
    """Writes the front page, and all that it leads to. Returns the route of each page, by its path."""
    routes: dict[str, str] = {}
    count, done = min(capacity.cores(), _MOST_HELPERS), 0
    helpers = ProcessPoolExecutor(
        count, multiprocessing.get_context("fork"), _be_helper, (store, pages, folder)
    )
    try:
        while waiting := list(pages.linked)[done:]:
            done += len(waiting)
            routes |= {file_of(route): route for route in waiting}
            if count == 1 or len(waiting) < _SHARED_FROM:
                _write(pages, folder, tuple(waiting))
            else:
                found = helpers.map(_help, batched(waiting, _BATCH))
                pages.linked |= dict.fromkeys(chain.from_iterable(found))
    except BrokenProcessPool:
        raise HostError("a process that was writing pages was killed", "run the command again") from None
    finally:
        helpers.shutdown(cancel_futures=True)
    return routes


def _write(pages: Pages, folder: Path, routes: tuple[str, ...]) -> list[str]:
    """Returns the routes that these pages were the first to link to."""
    known = len(pages.linked)
    for route in routes:
        (path := folder / file_of(route)).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            file.writelines(pages.made(route))
    return [*islice(reversed(pages.linked), len(pages.linked) - known)][::-1]


def _be_helper(store: Store, pages: Pages, folder: Path) -> None:
    global _inherited
    _inherited = pages, folder
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    store.index.after_fork()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent and parent.pid
    with contextlib.suppress(ProcessLookupError):
        wait([os.pidfd_open(parent.pid)])
    os._exit(1)


def _help(routes: tuple[str, ...]) -> list[str]:
    assert _inherited
    return _write(*_inherited, routes)
