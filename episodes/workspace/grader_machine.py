"""The grader of a task with `machine = true`: a new machine, to which the agent's artifacts are written."""

import os
import posixpath
import stat
from dataclasses import dataclass

from episodes.records.machine import MachineLeft
from episodes.workspace import artifacts
from episodes.workspace.jail import limits_of
from episodes.workspace.machine_environment import MachineEnvironment
from sandbox import users
from sandbox.errors import BrokenMachine
from sandbox.machine import root as roots
from sandbox.output import Tail
from versions.files import tree
from versions.files.capture import open_folder
from versions.model.manifest import TaskRules
from versions.rootfs import overlay, root_layers
from versions.rootfs.root_layers import AttributesByPath


class GraderMachine(MachineEnvironment):
    def receive(self, graded: TaskRules, start: str, work: MachineLeft) -> artifacts.Carried:
        """Starts the machine as for an agent, `boot` included, and then writes the artifacts in the agent's stead."""
        objects, machine = self._objects, self._machine
        with self.jail() as jail:
            jail.load_workspace(start)
            jail.run(["/bin/sh", "-c", ":"], limits_of(graded["limits"], "check_time_ms"), Tail())
        assert machine.given
        fresh = machine.given["root_tree"]
        carried = artifacts.carry(
            objects, graded, artifacts.Roots(work["given"]["root_tree"], work["left"]["root_tree"], fresh)
        )
        left = root_layers.attributes_in(objects, [*work["steps"], work["left"]])
        had = root_layers.attributes_in(objects, [*machine.layers, machine.given])
        for target, source in carried.sources.items():
            before, after = (tree.find(objects, root, target) for root in (fresh, carried.root))
            if not (before or after):
                continue
            machine.live.root.scratch.set_disk_limit(
                (after.size if after else 0) + graded["limits"]["disk_bytes"]
            )
            try:
                self._write(target, before, after, had, _moved(left, source, target))
            except BrokenMachine:  # raising would let an agent keep its run from being scored
                carried.flags.add(artifacts.MISSING)
        return carried

    def _write(
        self,
        path: bytes,
        before: tree.Entry | None,
        after: tree.Entry | None,
        had: AttributesByPath,
        wanted: AttributesByPath,
    ) -> None:
        root = self._machine.live.root
        with root.folder("/") as top, root.folder(os.fsdecode(posixpath.dirname(path))) as parent:
            writer = overlay.Writer(self._objects, _without_set_id(wanted), users.MACHINE_ROOT, top)
            _Update(writer, had, wanted).entry(parent, path, before, after)


@dataclass(frozen=True)
class _Update:
    """Rewrites only what differs, since an artifact may be a large project in which little changed."""

    writer: overlay.Writer
    had: AttributesByPath
    wanted: AttributesByPath

    def entry(self, parent: int, path: bytes, before: tree.Entry | None, after: tree.Entry | None) -> None:
        name = posixpath.basename(path)
        if before and after and before.kind == after.kind == tree.FOLDER:
            old, new = (tree.read(self.writer.objects, each.hash) for each in (before, after))
            with open_folder(name, parent) as fd:
                for inner in sorted(old.keys() | new.keys()):
                    self.entry(fd, path + b"/" + inner, old.get(inner), new.get(inner))
                if before != after or self.had.get(path) != self.wanted.get(path):
                    self.writer.set_attributes(fd, self.writer.attributes(path, after))
        elif before != after or self.had.get(path) != self.wanted.get(path):
            roots.remove(parent, name)
            if after:
                self.writer.entry(parent, name, path, None, after)


def _moved(attributes: AttributesByPath, source: bytes, target: bytes) -> AttributesByPath:
    return {
        target + path.removeprefix(source): each
        for path, each in attributes.items()
        if path == source or path.startswith(source + b"/")
    }


def _without_set_id(attributes: AttributesByPath) -> AttributesByPath:
    """With these bits, work that a check runs as another user could become root on the grader."""
    bits = stat.S_ISUID | stat.S_ISGID
    return {
        path: each._replace(mode=each.mode & ~bits) if stat.S_ISREG(each.mode) else each
        for path, each in attributes.items()
    }
