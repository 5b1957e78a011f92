"""The environment of a task with `machine = true`: every command runs on the same machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from episodes.records.run import Execution
from episodes.workspace.environment import Environment
from episodes.workspace.jail import Jail
from episodes.workspace.machine import Machine
from episodes.workspace.machine_jail import MachineJail
from episodes.workspace.shelf import settings as shelf_settings
from versions.files.objects import Objects
from versions.model.manifest import Place


class MachineEnvironment(Environment):
    def __init__(self, objects: Objects, place: Place) -> None:
        super().__init__(objects, place)
        self._machine = Machine(objects, place)

    def __exit__(self, *_: object) -> None:
        self._machine.__exit__()

    @property
    def machine(self) -> Machine:
        return self._machine

    def jail(self) -> MachineJail:
        return MachineJail(self._objects, self._place, self._machine)

    @contextmanager
    def bare_jail(self) -> Iterator[Jail]:
        self._machine.start(None)
        with self.jail() as jail:
            jail.add_system_files(shelf_settings.system_files(self._objects, self._place))
            yield jail

    def restore(self, execution: Execution) -> bool:
        if "machine_doc" in execution:
            self._machine.restore(self._objects.get_json(execution["machine_doc"]))
        return "machine_doc" in execution

    def agents_start_tree(self) -> str | None:
        given = self._machine.given
        return self._machine.workdir_after(given).tree if given else None
