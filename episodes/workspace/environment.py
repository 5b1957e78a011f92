"""Where an attempt's commands run: in ordinary jails or on a machine, behind one interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from episodes.records.run import Execution
from episodes.workspace.jail import Jail
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import Place


class Environment:
    """Gives each command a new jail, so nothing lasts between them. `MachineEnvironment` is the other kind."""

    def __init__(self, objects: Objects, place: Place) -> None:
        self._objects, self._place = objects, place

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        """Ends all that still runs here, before the `with` block does."""
        self.__exit__()

    def jail(self) -> Jail:
        """Returns the jail for the next command."""
        return Jail(self._objects, self._place)

    @contextmanager
    def bare_jail(self) -> Iterator[Jail]:
        """Yields a jail with only the toolchain. No service is started, and no snapshot can be taken."""
        with self.jail() as jail:
            jail.load_workspace(tree.EMPTY)
            yield jail

    def restore(self, execution: Execution) -> bool:
        """Brings back the system that an agent left. Returns False if the run stored only a workspace."""
        return False

    def agents_start_tree(self) -> str | None:
        """Returns the workspace that the agent began with, if its work is still in place here."""
        return None
