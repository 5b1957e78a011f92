"""Sets up one command's sandbox from the store (toolchain, workspace, extra files), runs it and snapshots
it."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple, Self

from episodes.records.machine import MachineLeft
from episodes.workspace import python, shelf
from episodes.workspace.shelf import settings as shelf_settings
from episodes.workspace.traits import ORDINARY
from sandbox import HOME, config, mount_namespace
from sandbox.jail import JailResult
from sandbox.jail import run as run_in_nsjail
from sandbox.output import Output
from sandbox.scratch import MAX_NEW_FILES, Scratch, can_rename_lower_folders, read_back
from sandbox.watch import Judge
from versions.files import large_files, packed_copy, stamps, tree
from versions.files.capture import Capture, Stamp
from versions.files.objects import Objects
from versions.files.pack import Pack
from versions.files.unpack import CHANGED_AT, Unpacker
from versions.model.manifest import FrozenLimits, FrozenShelf, FrozenToolchain, Place

RUNNER = "/run/runner"
TOOLS = f"{RUNNER}/tools"
GIT_EMAIL = "agent@localhost"
# A ~/.gitconfig overrides these. The index must hold in a check's copy, which keeps only times and sizes.
_GIT_SETTINGS = {
    ".config/git/config": f"[user]\n\tname = agent\n\temail = {GIT_EMAIL}\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"
}
_COPY_UP_TO_FILES, _COPY_UP_TO_BYTES = 100, 4 << 20  # above this, a tree is unpacked once and shared
_INSTALLS = (b"node_modules", b".git", b".venv", b"venv", python.USER_BASE.encode())
_DATE_UP_TO_FILES, _DATE_UP_TO_BYTES = 5000, 64 << 20  # a tree must be copied to get a date of its own


class Snapshot(NamedTuple):
    """A workspace as it was left."""

    workspace_tree: str
    stamps_blob: str | None
    skipped: list[tuple[bytes, str]]  # the first few paths that could not be stored, and why
    skipped_count: int
    machine: MachineLeft | None = None
    booted_tree: str | None = None

    @classmethod
    def from_capture(cls, capture: Capture, entry: tree.Entry) -> "Snapshot":
        kept = stamps.write(capture.objects, capture.stamps)
        return cls(entry.hash, kept, capture.skipped, capture.skipped_count)


def _is_large(entry: tree.Entry) -> bool:
    return entry.count > _COPY_UP_TO_FILES or entry.size > _COPY_UP_TO_BYTES


@functools.cache
def _private_folders(store: Path) -> tuple[Path, Path]:
    return store.resolve(), Path.home()


class Jail:
    """One command's jail. Add what the command needs, then `run` it. `MachineJail` has the same methods."""

    TRAITS = ORDINARY

    def __init__(self, objects: Objects, place: Place) -> None:
        self.objects = objects
        self.env: dict[str, str] = {}
        self.judge: Judge | None = None  # may refuse the command's calls on files and programs
        self._place = place
        self._path = [config.PATH]
        self._last_on_path: list[str] = []
        self._in_home: dict[str, str] = {}
        self._unpacker = Unpacker(objects, mount_namespace.jail_owner())
        self._root: Path | None = None
        self._pack: Pack | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._set_up(stack.enter_context(Scratch()), has_workspace=True)
            if root := self._place["toolchain"] and self._place["toolchain"]["root_tree"]:
                self._root = mount_namespace.bind_for_jail(self._unpacker.cached(root))
            self._give_git_an_identity()
            if "shelf" in self._place:
                self.add_home_files(shelf_settings.home_files(self._place["shelf"]))
                self.put_on_path(f"{HOME}/.local/bin")
            self._server = stack.enter_context(shelf.served(self.objects, self._place))
            self._cleanup = stack.pop_all()
        return self

    def _set_up(self, scratch: Scratch, has_workspace: bool = False) -> None:
        self.scratch = scratch
        self._inputs = scratch.folder(RUNNER)
        if toolchain := self._place["toolchain"]:
            self._mount_toolchain(toolchain)
        if has_workspace:
            self.workspace = scratch.folder(self._place["workdir"], writable=True)
        self.writable = {target: scratch.folder(target, writable=True) for target in self._place["writable"]}
        if "shelf" in self._place:
            self._mount_shelf(self._place["shelf"])

    def _mount_shelf(self, frozen: FrozenShelf) -> None:
        for registry in sorted(frozen.keys() - {"npm"}):
            self.mount_tree(frozen[registry]["files_tree"], f"{shelf_settings.AT}/{registry}")
        if "pip" in frozen:
            (self._inputs / "shelf" / shelf_settings.PIP_LINK).symlink_to("pip")
        if "debian" in frozen:
            self.add_file(f"shelf/{shelf_settings.APT_HOOK}", shelf_settings.apt_hook())
        self.env |= shelf_settings.variables(frozen, self.TRAITS.has_writable_system)

    def _give_git_an_identity(self) -> None:
        self.add_home_files(_GIT_SETTINGS)

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _mount_toolchain(self, toolchain: FrozenToolchain) -> None:
        for layer in toolchain["layers"]:
            self.mount_tree(layer["files_tree"], layer["at"])
            self.put_on_path(layer["bin"])
            self.env |= dict(layer["env"])
        if "PYTHONPATH" in self.env:
            self._add_python_shim()
        self.add_variables({name: own for name, own in self._place["env"] if name in self.env})

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Sets variables. A search path that the toolchain needs is prepended to, and not replaced."""
        layers = self._place["toolchain"]["layers"] if self._place["toolchain"] else []
        needed = {name for layer in layers for name, _ in layer["env"]}
        for name, value in variables.items():
            self.env[name] = f"{value}:{self.env[name]}" if name in needed else value

    def use_installs_of_setup(self) -> None:
        self.put_on_path(f"{self._place['workdir']}/{python.USER_BASE}/bin")
        self._add_python_shim()

    def _add_python_shim(self) -> None:
        self._last_on_path = [os.path.dirname(self.add_file("last/python", python.SHIM, executable=True))]

    def put_on_path(self, folder: str) -> None:
        if folder not in self._path:
            self._path.insert(0, folder)

    def load_workspace(self, start: str, then: str | None = None, stamped: Stamp | None = None) -> None:
        """Fills the workspace with `start`, and then changes it into `then`, with the modes and times given."""
        self._start = tree.root(self.objects, start)
        shared = self._shareable()
        is_shared = _is_large(shared) and self.scratch.overlay(
            self.workspace, lambda: self._unpacker.cached(shared.hash)
        )
        self._lower = shared.hash if is_shared else tree.EMPTY
        self._copy_the_rest()
        if files := python.home_files(self.objects, start, self._place["workdir"]):
            self.add_home_files(files)
            self.use_installs_of_setup()
        if then:
            self.update_workspace(start, then, stamped)

    def _copy_the_rest(self) -> None:
        """Copies the part of the starting tree that no overlay shows."""
        if self._lower == self._start.hash:
            return
        rest = self._start
        if shown := tree.read(self.objects, self._lower):
            top = tree.read(self.objects, self._start.hash)
            rest = tree.write(self.objects, {name: top[name] for name in top.keys() - shown.keys()})
        if rest.count > _COPY_UP_TO_FILES:
            self._pack = Pack(self.objects, rest.hash)
            packed_copy.fill(self.workspace, self._pack, self._unpacker.owner)
        else:
            self._unpacker.apply(self.workspace, None, rest.hash)

    def _shareable(self) -> tree.Entry:
        """Returns the part of the starting tree that can be an overlay's lower layer, instead of a copy.
        Where its folders could not be renamed, that is only installed packages and .git, which agents don't
        rename."""
        if can_rename_lower_folders():
            return self._start
        top = tree.read(self.objects, self._start.hash)
        return tree.write(self.objects, {name: top[name] for name in _INSTALLS if name in top})

    def update_workspace(self, start: str, then: str, stamped: Stamp | None = None) -> None:
        """Changes a workspace that holds `start` into `then`. A changed file with no stamp is newer than the start."""
        Unpacker(self.objects, mount_namespace.jail_owner(), CHANGED_AT).apply(self.workspace, start, then)
        if stamped:
            stamps.apply(self.objects, self.workspace, then, stamped)

    def put_back(
        self, guarded: Callable[[str, str], str], is_named: Callable[[list[bytes]], object], disk_bytes: int
    ) -> None:
        """Undoes tampering in a workspace that is already in use. A no-op here, as this one is always new."""

    def mount_tree(self, name: str | None, target: str) -> None:
        """Mounts a tree at `target`, read-only."""
        if name:
            if _is_large(tree.root(self.objects, name)):
                self.mount_folder(Unpacker(self.objects, mount_namespace.jail_owner()).cached(name), target)
            else:
                self._unpacker.apply(self.scratch.folder(self._mount_point(target)), None, name)

    def mount_program(self, name: str | None, target: str) -> None:
        """Like `mount_tree`, for files whose owners and modes matter to no task."""
        if name and _is_large(tree.root(self.objects, name)):
            rest, files = large_files.split(self.objects, name)
            folder = Unpacker(self.objects, mount_namespace.jail_owner()).cached(rest)
            self.scratch.share(folder, self._mount_point(target), files)
        else:
            self.mount_tree(name, target)

    def mount_fresh_copy(self, name: str | None, target: str) -> None:
        """Mounts a copy of a tree whose files are dated now, unless it is too large to copy for each jail."""
        size = tree.root(self.objects, name)
        if not name or size.count > _DATE_UP_TO_FILES or size.size > _DATE_UP_TO_BYTES:
            self.mount_tree(name, target)
        else:
            folder = self.scratch.folder(self._mount_point(target))
            Unpacker(self.objects, self.scratch.owner, time=None).apply(folder, None, name)

    def mount_folder(self, folder: Path, target: str) -> None:
        """Mounts a folder of the host at `target`, read-only."""
        self.scratch.share(folder, self._mount_point(target))

    def _mount_point(self, target: str) -> str:
        if target.startswith(f"{RUNNER}/"):
            (self._inputs / target.removeprefix(f"{RUNNER}/")).mkdir(parents=True, exist_ok=True)
        return target

    def mount_tools(self, name: str | None) -> None:
        if name:
            self.mount_tree(name, TOOLS)
            self.put_on_path(TOOLS)

    def add_file(self, name: str, content: bytes | str, executable: bool = False) -> str:
        """Adds a read-only file, from bytes or from an object, and returns its path in the jail."""
        path = f"{self._inputs}/{name}"
        if "/" in name:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else self.objects.stream(content))
        if executable:
            os.chmod(path, 0o755)
        return f"{RUNNER}/{name}"

    def add_home_files(self, files: Mapping[str, str]) -> None:
        """Adds text files to the home, with the folders that they need, as the agent's own."""
        self._in_home |= files
        made = []
        for name, text in files.items():
            path = str(self.scratch.home)
            for folder in name.split("/")[:-1]:
                if not os.path.isdir(path := f"{path}/{folder}"):
                    os.mkdir(path)
                    made.append(path)
            made.append(f"{self.scratch.home}/{name}")
            with open(made[-1], "wb") as file:
                file.write(text.encode())
        if (owner := mount_namespace.jail_owner()) is not None:
            for path in made:
                os.chown(path, owner, owner)

    def overlay_home(self, name: str, files: Mapping[str, str]) -> None:
        """Copies a tree over the home's files, and text files over that. No link in the tree is followed."""

        def with_files(below: str | None, texts: Mapping[str, str]) -> str:
            entries = {path.encode(): tree.file(self.objects, text.encode()) for path, text in texts.items()}
            return tree.edit(self.objects, below, entries).hash

        before = with_files(None, self._in_home)
        after = with_files(tree.lay_over(self.objects, before, name).hash, files)
        self._unpacker.apply(self.scratch.home, before, after)

    def run(
        self,
        argv: Sequence[str],
        limits: config.Limits,
        output: Output,
        *,
        network: bool = False,
        on_ready: Callable[[int], None] | None = None,
        stop_fd: int | None = None,
        stdin: config.Stdin = "empty",
    ) -> JailResult:
        self._disk_bytes = limits.disk_bytes
        self.scratch.set_disk_limit(limits.disk_bytes)
        own = dict(self._place["env"])
        path = ":".join([*self._path[:-1], own.pop("PATH", config.PATH), *self._last_on_path])
        masked = [*_private_folders(self.objects.store), *map(Path, self._place.get("masked", ()))]
        env = own | self.env | {"PATH": path}
        spec = config.JailSpec(
            argv,
            limits,
            self.scratch.mounts,
            self._place["workdir"],
            env,
            self._root,
            masked,
            network,
            stdin=stdin,
            judge=self.judge,
        )
        return self._launch(spec, output, on_ready, stop_fd)

    def _launch(
        self,
        spec: config.JailSpec,
        output: Output,
        on_ready: Callable[[int], None] | None,
        stop_fd: int | None,
    ) -> JailResult:
        return self._server.beside(lambda ready: run_in_nsjail(spec, output, ready, stop_fd), on_ready)

    def is_changed_on_system(self, path: str) -> bool:
        """Says whether a file outside the workspace differs from the toolchain's. Only a machine's can."""
        return False

    def was_on_system(self, path: str) -> bool:
        """Says whether a file outside the workspace was there before the agent. Only on a machine can one be added."""
        return True

    def read_file(self, path: str, limit: int) -> bytes | None:
        """Returns a regular file of the workspace."""
        return read_back(self.workspace, path, limit)

    def home_on_host(self) -> tuple[Path, str]:
        """Returns a folder that the command can't have replaced, and the path of its home below that."""
        return self.scratch.home, ""

    def snapshot(self) -> Snapshot:
        capture = packed_copy.CopyCapture(
            self.objects,
            self._start.size + self._disk_bytes,
            self._start.count + MAX_NEW_FILES,
            pack=self._pack,
        )
        if upper := self.scratch.upper:
            entry = capture.overlay(upper, self._lower, by_root=can_rename_lower_folders())
        else:
            entry = capture.folder(self.workspace)
        return Snapshot.from_capture(capture, entry)


def limits_of(limits: FrozenLimits, time: Literal["time_ms", "check_time_ms"] = "time_ms") -> config.Limits:
    return config.Limits(
        limits[time],
        limits["memory_bytes"],
        limits["disk_bytes"],
        limits["processes"],
        limits["output_bytes"],
        limits.get("cpus"),
    )
