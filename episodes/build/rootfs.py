"""Builds a root file system as layers: a base, the recipe's files, and what its commands change."""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from episodes.build import debian, jailed, root_cleanup
from episodes.build.builder import Builder
from episodes.workspace.machine import Machine
from episodes.workspace.machine_jail import MachineJail
from sandbox import HOSTNAME, config, users
from versions.errors import InputError
from versions.files import capture, tree
from versions.files.objects import Objects
from versions.model.manifest import FrozenImage, Place, RootLayer
from versions.rootfs import archive, overlay, root_layers
from versions.rootfs.root_layers import Attributes

_EMPTIED = (b"dev", b"proc", b"sys")
_HOST_FILES = (b"etc/hostname", b"etc/resolv.conf")  # mmdebstrap copies them, with their modes
_FOLDERS = {b"etc": 0o755, b"run": 0o755, b"root": 0o700, b"tmp": 0o1777}
# As in Debian's own images: installing a package doesn't start its service, and apt keeps no downloads.
_AS_IN_AN_IMAGE = {
    b"usr/sbin/policy-rc.d": b"#!/bin/sh\nexit 101\n",
    b"etc/apt/apt.conf.d/no-cache": b'Dir::Cache::pkgcache "";\nDir::Cache::srcpkgcache "";\n'
    b'APT::Keep-Downloaded-Packages "false";\nAcquire::Languages "none";\n',
    b"etc/dpkg/dpkg.cfg.d/no-sync": b"force-unsafe-io\n",
}
_ONLY_FOR_THE_BUILD = (b"var/lib/apt/lists/", b"var/cache/apt/archives/")


def require_users(builder: Builder) -> None:
    jailed.in_worker(builder, _require_users)


def _require_users(objects: Objects) -> None:
    users.require()


def from_debian(
    builder: Builder, label: str, packages: list[str], suite: str, with_apt: bool
) -> list[RootLayer]:
    """Returns a Debian base layer. It is cached by itself, as many toolchains may share it."""
    objects = builder.store.objects

    def make() -> RootLayer:
        with debian.bootstrap(builder, label, packages, suite, with_apt) as path:
            plain = archive.read_layer(objects, [], path)
        files = {
            path: tree.file(objects, text, text.startswith(b"#!")) for path, text in _AS_IN_AN_IMAGE.items()
        }
        root = tree.edit(
            objects, root_cleanup.redate_bytecode(objects, plain["root_tree"]), files if with_apt else {}
        ).hash
        dated = {
            path: attributes._replace(time_ns=root_layers.FROZEN_NS)  # as `redate_bytecode` takes for granted
            for path, attributes in root_layers.written_by(objects, plain).items()
            if path not in _HOST_FILES
        }
        return root_layers.layer_to(objects, [], _with_jail_files(objects, root), dated)

    key = "debian_step" if with_apt else "debian_without_apt"
    return [builder.once({key: [packages, suite], "machine": os.uname().machine}, make)]


def from_path(objects: Objects, path: Path) -> list[RootLayer]:
    """Reads a folder or a tarball. In a folder, what is the user's own becomes root's."""
    if not path.is_dir():
        return [archive.read_layer(objects, [], path)]
    reader = overlay.Reader(
        objects,
        capture.MAX_FROZEN_BYTES,
        capture.MAX_FROZEN_ENTRIES,
        lambda prefix, names: {name: None for name in names if prefix + name in _EMPTIED},
    )
    try:
        root = reader.whole(path)["root_tree"]
    except PermissionError as error:
        raise InputError(f"{path} can't be frozen: {os.fsdecode(error.filename)} is not readable") from None
    _refuse_skipped(reader, str(path))
    mine = os.geteuid(), os.getegid()
    owned = {
        name: each._replace(uid=0, gid=0) if (each.uid, each.gid) == mine else each
        for name, each in reader.written.items()
    }
    return [root_layers.store_layer(objects, root, owned)]


def fit_for_a_machine(objects: Objects, layers: list[RootLayer], label: str) -> list[RootLayer]:
    """Adds what a container's runtime would: the usual folders, and the machine's name."""
    root = root_layers.root_of(layers)
    if not tree.find(objects, root, root_layers.resolved(objects, root, b"bin/sh")):
        raise InputError(f"{label} has no /bin/sh, which the jail needs")
    top = tree.read(objects, root)
    missing = {name: Attributes(stat.S_IFDIR | mode) for name, mode in _FOLDERS.items() if name not in top}
    root = tree.edit(objects, root, dict.fromkeys(missing, tree.write(objects, {}))).hash
    return with_root(objects, layers, _with_jail_files(objects, root), missing)


def _with_jail_files(objects: Objects, root: str) -> str:
    """Returns the root with the jail's /etc/hosts and the like, as an image's may name its build host."""
    texts = {"hosts": config.GENERATED["hosts"], "hostname": f"{HOSTNAME}\n", "resolv.conf": ""}
    for name, text in {"passwd": "root:x:0:0::/root:/bin/sh\n", "group": "root:x:0:\n"}.items():
        if not tree.find(objects, root, f"etc/{name}".encode()):
            texts[name] = text
    files = {f"etc/{name}".encode(): tree.file(objects, text.encode()) for name, text in texts.items()}
    return tree.edit(objects, root, files | dict.fromkeys(_EMPTIED, tree.write(objects, {}))).hash


def with_root(
    objects: Objects, layers: list[RootLayer], root: str, given: root_layers.AttributesByPath | None = None
) -> list[RootLayer]:
    return (
        layers
        if root == root_layers.root_of(layers)
        else [*layers, root_layers.layer_to(objects, layers, root, given)]
    )


def with_files(objects: Objects, root: str, files: str | None) -> str:
    """Copies a tree over the root, following links to folders, such as /bin to /usr/bin."""

    def placed(name: str | None, prefix: bytes) -> dict[bytes, tree.Entry | None]:
        edits: dict[bytes, tree.Entry | None] = {}
        for key, entry in tree.read(objects, name).items():
            there = root_layers.resolved(objects, root, prefix + key)
            if entry.kind == tree.FOLDER and there and tree.subtree(tree.find(objects, root, there)):
                edits |= placed(entry.hash, there + b"/")
            else:
                edits[prefix + key] = entry
        return edits

    return tree.edit(objects, root, placed(files, b"")).hash


def with_commands(
    objects: Objects,
    layers: list[RootLayer],
    commands: Sequence[list[str]],
    label: str,
    image: FrozenImage | None,
) -> list[RootLayer]:
    """Adds a layer with what the commands change. Call it in a worker. They run as root, online."""
    place: Place = {
        "toolchain": {"root_tree": root_layers.root_of(layers), "layers": [], "steps": layers},
        "workdir": (image and image["workdir"]) or "/",
        "writable": [],
        "env": image["env"] if image else [],
        "machine": True,
    }
    labelled = {
        f"{label}: `{command[-1][:100]}` (command {at})": command for at, command in enumerate(commands, 1)
    }
    return run_commands(objects, place, None, labelled)


def run_commands(
    objects: Objects, place: Place, workspace: str | None, commands: Mapping[str, list[str]]
) -> list[RootLayer]:
    """Runs labelled commands on a machine, and returns its layers plus one with their changes.
    No process outlives its command."""
    with Machine(objects, place) as machine:
        machine.start(workspace)
        with machine.live.root.folder(place["workdir"]):
            pass
        for label, command in commands.items():
            with MachineJail(objects, place, machine) as jail:
                jail.add_file(jailed.CERTIFICATES, jailed.certificates())
                jail.env |= jailed.network_settings() | {"DEBIAN_FRONTEND": "noninteractive"}
                jailed.run_command(jail, command, label, network=True)
            machine.live.end_processes()
        layer, reader = machine.read(capture.MAX_FROZEN_BYTES, _without_downloads)
    _refuse_skipped(reader, f"what {label} left")
    objects.commit()
    return [*machine.layers, layer]


def _without_downloads(prefix: bytes, names: list[bytes]) -> dict[bytes, tree.Entry | None]:
    return {name: None for name in names if prefix in _ONLY_FOR_THE_BUILD and name != b"partial"}


def _refuse_skipped(reader: overlay.Reader, origin: str) -> None:
    if reader.skipped:
        reader.objects.discard()
        path, reason = reader.skipped[0]
        raise InputError(f"{origin} can't be frozen: /{tree.path_text(path)} is {reason}")
