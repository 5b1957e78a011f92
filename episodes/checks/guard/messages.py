"""What the hooks in a check's Python and Node.js processes tell the guard, through `injected/`'s channels.

| message | fields | says |
| --- | --- | --- |
| `declaring` | | this process will declare each file that it opens and each program that it starts |
| `testing` | | this process holds the check's own code |
| `owner` | file | asks whose code it is |
| `using` | path, actor | who is about to open or change it |
| `starting` | actor | who is about to start a program |
| `rigged` | kind, target, file, line | the work interfered with the tests; asks whether that fails the check |

An actor is four fields, as in `rules.Actor`. The work can send these too, but only from inside a runner's process
does that gain it anything.
"""

import errno
from collections import Counter
from typing import get_args

from episodes.checks.guard.files import Owner
from episodes.checks.guard.rules import Actor, ActorKind
from episodes.records.check_result import Interference
from episodes.records.interference import DECISIVE

NOTHING, YES = errno.ENOENT, errno.EACCES
OWNERS: dict[Owner | None, int] = {
    "work": errno.EACCES,
    "check": errno.EEXIST,
    "own_test": errno.EPERM,
    None: NOTHING,
}
_ACTORS: tuple[ActorKind, ...] = get_args(ActorKind.__value__)
_MAX_PENDING = 10_000


def actor(fields: list[str]) -> Actor:
    kind, file, line, purpose = [*fields, "", "", "", ""][:4]
    return Actor(next((each for each in _ACTORS if each == kind), "unknown"), file, _number(line), purpose)


def rigging(fields: list[str]) -> Interference | None:
    kind, target, file, line = [*fields, "", "", "", ""][:4]
    known = next((each for each in DECISIVE if each == kind), None)
    return {"kind": known, "target": target, "file": file, "line": _number(line)} if known else None


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 9 else 0


class Declarations:
    """Who said that they are about to use something. Each declaration covers one call, and the latest counts."""

    def __init__(self) -> None:
        self._actors: dict[object, Actor] = {}
        self._counts: Counter[object] = Counter()

    def add(self, key: object, declared: Actor) -> None:
        earlier = self._actors.get(key)
        if earlier and declared.kind == "unknown":  # a stream that opens its file later
            return
        if len(self._actors) > _MAX_PENDING:  # most are for files that aren't guarded
            self._forget(next(iter(self._actors)))
        self._counts[key] = self._counts[key] + 1 if earlier and earlier.kind == declared.kind else 1
        self._actors[key] = declared

    def take(self, key: object) -> Actor | None:
        if (found := self._actors.get(key)) is not None:
            self._counts[key] -= 1
            if not self._counts[key]:
                self._forget(key)
        return found

    def _forget(self, key: object) -> None:
        del self._actors[key], self._counts[key]
