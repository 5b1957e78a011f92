"""Writes a static site's pages to files, in worker processes if there are many."""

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

_MIN_PARALLEL_PAGES, _BATCH, _MAX_WORKERS = 200, 25, 8
_worker_state: tuple[Pages, Path] | None = None


def write(store: Store, pages: Pages, folder: Path) -> dict[str, str]:
    """Writes the front page and every page reachable from it. Returns their routes by file path."""
    routes: dict[str, str] = {}
    count, done = min(capacity.cores(), _MAX_WORKERS), 0
    workers = ProcessPoolExecutor(
        count, multiprocessing.get_context("fork"), _init_worker, (store, pages, folder)
    )
    try:
        while waiting := list(pages.linked)[done:]:
            done += len(waiting)
            routes |= {file_of(route): route for route in waiting}
            if count == 1 or len(waiting) < _MIN_PARALLEL_PAGES:
                _write(pages, folder, tuple(waiting))
            else:
                found = workers.map(_write_in_worker, batched(waiting, _BATCH))
                pages.linked |= dict.fromkeys(chain.from_iterable(found))
    except BrokenProcessPool:
        raise HostError("a process that was writing pages was killed", "run the command again") from None
    finally:
        workers.shutdown(cancel_futures=True)
    return routes


def _write(pages: Pages, folder: Path, routes: tuple[str, ...]) -> list[str]:
    """Writes these pages, and returns the new routes that they link to."""
    known = len(pages.linked)
    for route in routes:
        (path := folder / file_of(route)).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            file.writelines(pages.render(route))
    return [*islice(reversed(pages.linked), len(pages.linked) - known)][::-1]


def _init_worker(store: Store, pages: Pages, folder: Path) -> None:
    global _worker_state
    _worker_state = pages, folder
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    store.index.after_fork()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent and parent.pid
    with contextlib.suppress(ProcessLookupError):
        wait([os.pidfd_open(parent.pid)])
    os._exit(1)


def _write_in_worker(routes: tuple[str, ...]) -> list[str]:
    assert _worker_state
    return _write(*_worker_state, routes)
