"""Replays a run, and finds the turn from which the replay is no longer that run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from episodes.attempt import by_turn
from episodes.attempt.by_turn import Replay
from episodes.running.turns import CallDifference, RecordedRun, request_of
from episodes.workspace import changes
from sandbox.workers import Workers
from versions.files import tree


class Divergence(NamedTuple):
    turn: int
    detail: str


@dataclass
class CheckedReplay:
    recorded: RecordedRun
    workers: Workers
    say: Callable[[str], None]

    @cached_property
    def replay(self) -> Replay:
        return self._replay()

    @property
    def start(self) -> str:
        return self.replay.execution.get("booted_tree") or self.recorded.assignment["start_tree"]

    @cached_property
    def calls(self) -> list[CallDifference]:
        return list(self.recorded.differences(self.replay.execution, len(self.recorded.turns)))

    @cached_property
    def divergence(self) -> Divergence | None:
        ended_otherwise = (Divergence(each.turn, each.detail) for each in self.calls if each.is_certain)
        return min([*ended_otherwise, *self._by_files()], default=None)

    def _replay(self) -> Replay:
        recorded = self.recorded
        self.say(f"Replaying run {recorded.run['run'][:8]}, which is free")
        numbers = list(map(request_of, recorded.turns))
        return self.workers.call(by_turn.replay, recorded.objects, recorded.assignment, numbers)

    def _by_files(self) -> Iterator[Divergence]:
        ours, last = self._workspaces(self.replay), len(self.recorded.turns)
        paths = self._changed(self.recorded.run["workspace_tree"], ours[last])
        # A call that the run's limit cut off may finish in a replay, which doesn't wait for a model.
        cut_off = [turn for turn, call in self.recorded.calls if call.status == "unfinished"]
        if cut_off and self.recorded.run["ended"] != "exited":
            paths -= self._changed(ours.get(cut_off[-1] - 1, self.start), ours[last])
        if not paths:
            return
        # A second replay shows which turn is left to chance. If none is, the clock or the host has changed.
        theirs = self._workspaces(self._replay())
        for turn in (turn for turn in ours if turn in theirs):
            if by_chance := self._changed(ours[turn], theirs[turn]):
                yield Divergence(
                    max(turn, 1), f"{tree.path_text(min(by_chance))} differs from one replay to the next"
                )
                break
        for path in sorted(paths - self._changed(ours[last], theirs[last])):
            written = (turn for turn, workspace in ours.items() if self._differs(path, self.start, workspace))
            # If the replay never wrote it, only the calls can tell when the run did.
            turn = next(written, min((each.turn for each in self.calls), default=1))
            yield Divergence(max(turn, 1), f"{tree.path_text(path)} ends up different")

    def _workspaces(self, replay: Replay) -> dict[int, str]:
        taken = {turn: snapshot.workspace_tree for turn, snapshot in sorted(replay.after.items())}
        return taken | {len(self.recorded.turns): replay.execution["workspace_tree"]}

    def _changed(self, before: str, after: str) -> set[bytes]:
        return {change.path for change in changes.made(self.recorded.objects, before, after)}

    def _differs(self, path: bytes, one: str, other: str) -> bool:
        return tree.find(self.recorded.objects, one, path) != tree.find(self.recorded.objects, other, path)
