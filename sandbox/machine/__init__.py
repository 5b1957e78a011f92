"""A machine: a jail with a writable root file system, in which one command after another runs as root.

The commands share the root, the processes and the network. Each has its own mounts, cgroup and limits.
"""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from sandbox import cores, jail, users
from sandbox.config import JailSpec
from sandbox.machine.launch import Launch
from sandbox.machine.namespaces import Namespaces
from sandbox.machine.root import Root
from sandbox.output import Output


class Machine:
    """A running machine. Its files and processes go when the `with` block ends, or its worker dies."""

    def __init__(self, layers: Sequence[Path], fill: Callable[[Path], None] | None = None) -> None:
        """`layers` are folders of the host, the lowest first. `fill` may put files in the writable layer."""
        self.root = Root(layers, fill)
        self._launches: list[Launch] = []

    def __enter__(self) -> Self:
        users.require()
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.root)
            stack.callback(self._close_launches)  # their cgroups can go only after their processes
            self._namespaces = stack.enter_context(Namespaces())
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _close_launches(self) -> None:
        while self._launches:
            self._launches.pop().close()

    def run(
        self,
        spec: JailSpec,
        output: Output,
        on_ready: Callable[[int], None] | None = None,
        stop_fd: int | None = None,
    ) -> jail.JailResult:
        """Like `jail.run`, but a command that ends by itself may leave processes running.

        Raises BrokenMachine if the state of the machine keeps the command from starting.
        """
        self.root.scratch.set_disk_limit(spec.limits.disk_bytes)
        with cores.claimed(spec.limits.cpus) as own_cores:
            with self.root.view(spec.mounts, spec.network, spec.role == "check") as view:
                shared = self.root.scratch.mounts
                launch = Launch(self._namespaces, view, shared, spec, own_cores, self._launches)
                self._launches.append(launch)
                launch.await_ready()
            if on_ready:
                on_ready(launch.init)
            stopped, wall_ms = launch.supervise(output, stop_fd)
        launch.raise_if_killed()
        return launch.result(stopped, wall_ms)

    def count_processes(self) -> int:
        return len(self._namespaces.processes())

    def daemons(self) -> set[str]:
        return self._namespaces.daemons()

    def end_processes(self) -> None:
        self._namespaces.kill()
