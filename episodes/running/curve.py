"""`runner curve`: replays a run, and grades its work as it stood after each turn that changed it."""

from collections.abc import Callable
from dataclasses import dataclass

from episodes.attempt import by_turn, execute
from episodes.attempt.by_turn import Replay
from episodes.records import scoring
from episodes.records.assignment import Assignment, assign
from episodes.records.curve import Curve, Point, Spent
from episodes.records.kinds import CurveRecord
from episodes.records.run import Execution, Grading, Run, grader_of
from episodes.running.divergence import CheckedReplay
from episodes.running.preflight import readiness
from episodes.running.turns import RecordedRun, request_of
from episodes.store import Store
from episodes.transcript import read
from episodes.workspace import changes
from sandbox.gateway import traffic
from sandbox.workers import Workers
from versions.errors import HostError
from versions.files import tree
from versions.files.objects import Objects
from versions.model.manifest import read_manifest


def make(store: Store, run: Run, say: Callable[[str], None]) -> None:
    """Works out a run's curve under the checks that grade it now, and records it."""
    recorded, objects, grader = RecordedRun.open(store, run), store.objects, grader_of(run)
    checked = assign(
        grader, read_manifest(objects, grader), run["task"], run["condition"], recorded.assignment["agent"]
    )
    readiness.refuse_redacted(store, checked)
    with store.writing(), Workers() as workers:
        curve, workspaces = _Plotter(
            recorded, checked | {"masked": recorded.assignment["masked"]}, workers, say
        ).plot()
        folders = {str(turn).encode(): tree.root(objects, name) for turn, name in workspaces.items()}
        record = CurveRecord(
            run=run["run"],
            checked_by=grader,
            curve_doc=objects.put_json(curve),
            points_tree=tree.write(objects, folders).hash,
        )
        store.append(("curve", record))
    store.index.sync()


@dataclass
class _Plotter:
    recorded: RecordedRun
    checked: Assignment
    workers: Workers
    say: Callable[[str], None]

    @property
    def _objects(self) -> Objects:
        return self.recorded.objects

    def plot(self) -> tuple[Curve, dict[int, str]]:
        """Returns the curve, and the workspace at each of its points."""
        last = len(self.recorded.turns)
        checked = CheckedReplay(self.recorded, self.workers, self.say)
        diverged_at, divergence = checked.divergence or (None, None)
        states = {turn: self._state(checked.replay, turn) for turn in range(1, diverged_at or last + 1)}
        points: list[Point] = []
        workspace, said = checked.start, None
        acting = {turn for turn, _ in self.recorded.calls} if self.checked.get("machine") else ()
        for turn, state in ((turn, state) for turn, state in states.items() if state):
            is_changed = any(changes.made(self._objects, workspace, state["workspace_tree"]))
            was_said, said = said, self._what_was_said(state)
            # Anything but a change to the work's own files is a point only if it moves the verdict.
            if workspace != state["workspace_tree"] or said != was_said or turn in acting or turn == last:
                point, workspace = self._point(turn, state), state["workspace_tree"]
                if is_changed or _has_moved(points, point):
                    points.append(point)
                if turn == last and (detail := self._other_verdict(point)):
                    diverged_at, divergence, points = 1, detail, []
        solved_at = next((point["turn"] for point in points if point["outcome"] == "pass"), None)
        later = (
            point["turn"]
            for point in points
            if solved_at and point["turn"] > solved_at and point["outcome"] != "pass"
        )
        curve: Curve = {
            "turns": last,
            "points": points,
            "solved_at": solved_at,
            "broken_at": next(later, None),
            "spent_after_solved": self._spent_after(solved_at) if solved_at else None,
            "diverged_at": diverged_at,
            "divergence": divergence,
        }
        shown = {point["turn"] for point in points}
        return curve, {
            turn: state["workspace_tree"] for turn, state in states.items() if state and turn in shown
        }

    def _what_was_said(self, state: Execution) -> object:
        """Returns what the checks make of the answer and the transcript, which is cheap, or None if none reads them."""
        checks = self.checked["checks"]
        if any("RUNNER_ANSWER_FILE" in word for check in checks for word in check.get("run", ())):
            return state["answer_blob"], state.get("traffic_blob")
        if not (reading := [check for check in checks if check["kind"] in ("answer", "transcript")]):
            return None
        self._objects.commit()
        alone = self.checked | {"checks": reading, "machine": False, "must_change": False}
        alone.pop("grader", None)
        grading = self.workers.call(by_turn.grade_stored, self._objects, alone, state | {"flags": []})
        return [check["passed"] for check in grading["checks"]]

    def _state(self, replay: Replay, turn: int) -> Execution | None:
        """Returns the run as it stood after a turn, if the replay got there."""
        if turn == len(self.recorded.turns):
            # A machine is replayed to be graded. Other work is graded as it was stored, since it may have been cut off.
            run = self.recorded.run
            return (
                replay.execution if self.checked.get("machine") else run | {"flags": run["execution_flags"]}
            )
        if turn not in replay.after:
            return None
        number, objects = request_of(self.recorded.turns[turn - 1]), self._objects
        exchanges = traffic.lines(objects.get(self.recorded.run["traffic_blob"]))
        ended = 1 + next(at for at, each in enumerate(exchanges) if each["number"] == number)
        nothing = objects.put(b"")
        state: Execution = {
            **execute.unmeasured("exited"),
            "stdout_blob": nothing,
            "answer_blob": objects.put(read.answer_of(self.recorded.turns[:turn], "").encode()),
        }
        if any(check["kind"] == "transcript" for check in self.checked["checks"]):
            state["traffic_blob"] = objects.put(traffic.pack(exchanges[:ended]))
        return execute.with_workspace(objects, state, replay.after[turn]._replace(machine=None))

    def _point(self, turn: int, state: Execution) -> Point:
        self.say(f"Grading turn {turn} of {len(self.recorded.turns)}")
        self._objects.commit()
        assignment = self.recorded.assignment
        if not self.checked.get("machine"):
            grading = self.workers.call(by_turn.grade_stored, self._objects, self.checked, state)
        else:
            if turn < len(self.recorded.turns):
                assignment = assignment | {"prefix": self.recorded.prefix(turn, goes_on=False)}
            grading = self.workers.call(
                by_turn.replay_and_grade, self._objects, assignment, self.checked, state["answer_blob"]
            )
        if not grading["checks"]:
            raise HostError(f"the host failed while turn {turn} was graded", "runner doctor")
        return _as_point(turn, self.recorded.turns[turn - 1].key, grading)

    def _other_verdict(self, last: Point) -> str | None:
        """Says so if the run's own work now gets another verdict, as then no point can be trusted."""
        then = {check["name"]: check["passed"] for check in self.recorded.run["checks"] if check["blocker"]}
        moved = (
            check for check in last["checks"] if then.get(check["name"], check["passed"]) != check["passed"]
        )
        return next(
            (f"the check “{check['name']}” gives the finished work another verdict" for check in moved), None
        )

    def _spent_after(self, turn: int) -> Spent:
        recorded, number = self.recorded, request_of(self.recorded.turns[turn - 1])
        replies = [e for e in recorded.events if e.kind in ("model", "compaction") and request_of(e) > number]
        costs = [reply.cost_usd for reply in replies]
        counts = [reply.tokens["input"] + reply.tokens["output"] for reply in replies if reply.tokens]
        wall_ms = recorded.run["wall_ms"] or 0
        return {
            "turns": len(recorded.turns) - turn,
            "tokens": sum(counts) if len(counts) == len(replies) else None,
            "cost_usd": None if None in costs else round(sum(cost or 0 for cost in costs), 10),
            "time_ms": max(wall_ms - min((reply.start_ms for reply in replies), default=wall_ms), 0),
        }


def _has_moved(points: list[Point], point: Point) -> bool:
    if not points:
        return point["outcome"] == "pass"
    return (point["outcome"], point["score"]) != (points[-1]["outcome"], points[-1]["score"])


def _as_point(turn: int, step: str, grading: Grading) -> Point:
    return {
        "turn": turn,
        "outcome": grading["outcome"],
        "score": scoring.score_of(grading),
        "checks": [
            {
                "name": check["name"],
                "passed": check["passed"],
                "tests_passed": check.get("tests_passed"),
                "tests_failed": check.get("tests_failed"),
            }
            for check in grading["checks"]
        ],
        "step": step,
    }
