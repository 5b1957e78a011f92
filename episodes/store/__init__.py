"""The results store: a ledger and content-addressed objects, with their caches and locks."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import orjson

from episodes.records.kinds import Line, Record
from episodes.store.ledger.chain import Head, Ledger
from episodes.store.ledger.index import Index
from versions.errors import InputError
from versions.files.objects import Objects

_PRIVATE = ("ledger.jsonl", "objects", "tmp", "cache", "live", "locks", "torn")
_WHOLE_FILE = struct.pack("hhqqi", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def default_store_path() -> Path:
    """Returns the store that a command uses with neither --store nor $RUNNER_STORE."""
    data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(os.path.abspath(os.path.expanduser(data / "coldbench")))


def locate(given: Path | None) -> Path:
    return Path(
        os.path.abspath(os.path.expanduser(given or os.environ.get("RUNNER_STORE") or default_store_path()))
    )


def new_id() -> str:
    return os.urandom(8).hex()


def _process_space() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.stat('/proc/self/ns/pid').st_ino}"


class Store:
    def __init__(self, given: Path | None = None) -> None:
        self.root = locate(given)
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"the store {self.root} is not a folder")
        self.objects = Objects(self.root)
        self.ledger = Ledger(self.root / "ledger.jsonl")
        self.index = Index(self.ledger, self.root / "cache")
        self._running: frozenset[str] | None = None  # set by `pin_running`

    def append(self, *records: Record) -> Head:
        self.objects.commit()  # objects are durable before the line that names them
        return self.ledger.append(*records)

    def records(self) -> Iterator[Line]:
        """Yields every whole line of the ledger, oldest first."""
        return (orjson.loads(line) for line in self.ledger.lines() if line.endswith(b"\n"))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Blocks `gc`. Hold it while making or relying on objects that no record names yet."""
        with ExitStack() as stack:
            try:
                self.root.mkdir(0o700, parents=True, exist_ok=True)
                (self.root / "locks").mkdir(exist_ok=True)
                fcntl.flock(stack.enter_context(open(self.root / "locks/writers", "a")), fcntl.LOCK_SH)
                for folder in ("objects", "tmp", "cache", "live"):  # only now, as `gc` removes tmp
                    (self.root / folder).mkdir(exist_ok=True)
                self._keep_private()
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise InputError(
                    f"can't write to the store {self.root}: {error.strerror}", "choose another --store"
                ) from None
            self.index.sync()
            stack.callback(self.objects.discard)
            yield

    def _keep_private(self) -> None:
        """Closes the store's own entries to other accounts. The folder that they lie in may have other uses."""
        if (self.root / "head.txt").exists():  # an export, which a web server may be reading
            return
        for path in (self.root / name for name in _PRIVATE):
            with suppress(FileNotFoundError, PermissionError):  # not there yet, or another account's
                if (mode := path.stat().st_mode) & 0o077:
                    path.chmod(mode & ~0o077)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Blocks `gc`, without needing write access. Hold it while copying objects out."""
        with ExitStack() as stack:
            with suppress(OSError):  # a read-only copy may have no lock, and has no `gc` either
                (self.root / "locks").mkdir(exist_ok=True)
                lock = os.open(self.root / "locks/writers", os.O_RDONLY | os.O_CREAT, 0o666)
                stack.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_SH)
            self.index.sync()
            yield

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Yields whether nothing else is writing. If so, nothing will until the block ends."""
        (self.root / "locks").mkdir(exist_ok=True)
        with open(self.root / "locks/writers", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    @contextmanager
    def running(self, episode: str) -> Iterator[None]:
        """Holds the lock that gives an episode one runner.
        Unlike flock, it can be tested without taking it."""
        with open(self.root / "locks" / episode, "a") as lock:
            try:
                fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _WHOLE_FILE)
            except (BlockingIOError, PermissionError):
                raise InputError(f"episode {episode} is already being run by another runner") from None
            lock.truncate(0)
            print(_process_space(), os.getpid(), file=lock, flush=True)
            yield

    def runner_of(self, episode: str) -> int | None:
        """Returns the id of the process that is running an episode, if that is on this host and in this container."""
        space, _, pid = (self.root / "locks" / episode).read_text().strip().rpartition(" ")
        return int(pid) if space == _process_space() and self.is_running(episode) else None

    def running_episodes(self) -> list[str]:
        locks = self.root.glob("locks/" + "[0-9a-f]" * len(new_id()))
        return sorted(path.name for path in locks if self.is_running(path.name))

    @property
    def is_pinned(self) -> bool:
        return self._running is not None

    @contextmanager
    def pin_running(self, episodes: Iterable[str] | None = None) -> Iterator[frozenset[str]]:
        """Until the block ends, just these episodes count as running: by default, those that are now."""
        self._running = frozenset(self.running_episodes() if episodes is None else episodes)
        try:
            yield self._running
        finally:
            self._running = None

    def is_running(self, episode: str) -> bool:
        if self._running is not None:
            return episode in self._running
        try:
            with open(self.root / "locks" / episode) as lock:
                return bool(
                    struct.unpack_from("h", fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0]
                    != fcntl.F_UNLCK
                )
        except OSError:
            return False
