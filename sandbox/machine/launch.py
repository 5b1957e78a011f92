"""Starts one command on a machine: nsjail sets up its mounts and capabilities, then execs it."""

import contextlib
import fcntl
import os
import struct
import termios
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sandbox import config, jail, remedies, seccomp, shown_limits
from sandbox.config import JailSpec, Mount
from sandbox.errors import BrokenMachine, SandboxError
from sandbox.fork import forked
from sandbox.machine.namespaces import Namespaces, wait_and_exit_like
from sandbox.output import Output


class Launch(jail.Process):
    """One command, fully confined before any of the machine's programs run, as they can't be trusted."""

    def __init__(
        self,
        namespaces: Namespaces,
        view: Path,
        shared: Sequence[Mount],
        spec: JailSpec,
        own_cores: tuple[int, ...],
        earlier: Sequence["Launch"],
    ) -> None:
        self._namespaces, self._own_cores, self._earlier = namespaces, own_cores, list(earlier)
        self._jail, self._view, self._output_left = spec, view, spec.limits.output_bytes
        self._shared, self._earlier_pids = shared, namespaces.processes()
        super().__init__(spec.stdin == "pipe", spec.judge)

    def _spawn(self, given: list[int]) -> None:
        spec = self._jail
        if spec.limits.cpus:
            self.cgroup.add_cpu()
        self.cgroup.limit(spec.limits)
        shown = [*self._shared, *shown_limits.mounts(spec.limits, self._own_cores, self.cgroup.folders)]
        settings = self._close_later(os.memfd_create("nsjail-settings"))
        os.write(
            settings, config.render_for_machine(spec, self._view, shown, "pids" not in self.cgroup.folders)
        )
        handed, rules = [*given[: config.CONFIG_FD], settings], seccomp.for_machines()

        def outside() -> None:
            self._namespaces.enter_with_children()
            wait_and_exit_like(forked(lambda: self._become_nsjail(handed, rules), self._log))

        self._pid = forked(outside, self._log)
        self._exited = self._close_later(os.pidfd_open(self._pid))
        self._cleanup.callback(self.finish)  # the machine has ended by then

    def _die_with_worker(self, lifeline: int) -> None:
        """Does nothing: the machine's init already ends everything when the worker dies."""

    def _become_nsjail(self, handed: list[int], rules: seccomp.Filter) -> None:
        self.cgroup.join()
        if self._own_cores:
            os.sched_setaffinity(0, self._own_cores)
        nsjail = os.open(jail.NSJAIL, os.O_RDONLY)  # the machine's root may have no way to it
        *high, nsjail = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(handed)) for fd in (*handed, nsjail))
        self._namespaces.enter(self._jail.network, inner=self._jail.role != "check")
        rules.load()
        self._exec_nsjail(nsjail, high)

    def await_ready(self) -> int:
        try:
            pid = super().await_ready()
            self._mounts = os.stat(f"/proc/{pid}/ns/mnt").st_ino
        except OSError:
            raise self._startup_error() from None
        return pid

    def _proc_path(self, init: int) -> str:
        return self._namespaces.proc

    def _startup_error(self) -> SandboxError:
        self.raise_if_killed()
        return BrokenMachine(remedies.explain(self._read_log().decode(errors="replace")).message)

    def _end_fd(self) -> int:
        return self._exited

    def _pipes_to_discard(self) -> set[int]:
        """Returns earlier commands' pipes. A server that they left would block or die if no one read them."""
        return {fd for launch in self._earlier for fd in launch._streams}

    def _send_go(self) -> None:
        with contextlib.suppress(ConnectionError):  # the machine's /bin/sh, or what ended it, is to blame
            self._control.send(b"\n")

    def raise_if_killed(self, within_ms: int = 0) -> None:
        self._namespaces.raise_if_gone()
        super().raise_if_killed(within_ms)

    def _kill(self) -> None:
        """Kills the command, and any process that a service started for it, as through ssh."""
        self._namespaces.kill(self._mounts)
        self._namespaces.kill_all_but(self._earlier_pids)

    def result(self, stopped: jail.Ended | None, wall_ms: int) -> jail.JailResult:
        """Returns the result, adding the OOM kills of services, which are in earlier commands' cgroups."""
        result = super().result(stopped, wall_ms)
        if result.ended == "memory_limit":
            self._kill()
        of_services = sum(launch.cgroup.usage().oom_kills for launch in self._earlier)
        return replace(result, usage=replace(result.usage, oom_kills=result.usage.oom_kills + of_services))

    def _drain(self, output: Output, at_ms: int) -> None:
        """Reads only what is in the pipes now, as processes that the command left may go on writing."""
        for fd in self._streams:
            waiting = struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0]
            while waiting > 0 and (read := self._copy_output(fd, output, at_ms, waiting)):
                waiting -= read
