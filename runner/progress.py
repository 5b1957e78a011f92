"""Shows a running episode's progress on stderr: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from episodes.records import labels, outcome
from episodes.records.run import Run
from runner import terminal
from versions import units

if TYPE_CHECKING:
    from rich.progress import Progress


class Lines:
    def __init__(self) -> None:
        self._filled = self._planned = 0
        self._cost = ""  # of the whole episode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        terminal.drop_if_hung_up()

    def say(self, message: str) -> None:
        terminal.note(message)

    def progress(self, filled: int, planned: int, running: int, notes: list[str]) -> None:
        self._filled, self._planned = filled, planned

    def spent(self, usd: float) -> None:
        self._cost = f"{units.show_cost(usd)} so far" if usd else ""

    def finished(self, run: Run) -> None:
        self._filled += outcome.fills_its_slot(run)
        cause = run["outcome"] if outcome.fills_its_slot(run) else run["ended"]
        what = labels.result(run) if run["scored"] else f"{cause} (not scored)"
        count = f"[{self._filled}/{self._planned}] " if self._planned else ""
        fault = f": {run['fault']}" if run.get("fault") else ""
        attempt = f"{run['task']}  {labels.arm(run)}  #{run['attempt']}"
        cost = f"  ({self._cost})" if self._cost else ""
        self.say(
            f"{count}{run['run'][:8]}  {attempt}  {what}  {units.show_time(run['wall_ms'])}{cost}{fault}"
        )


class Bar(Lines):
    """A progress bar, redrawn from the scheduler's loop, as a process that forks can't have a thread."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._outcomes: Counter[str] = Counter()
        self._drawn = 0.0

    def __exit__(self, *_: object) -> None:
        terminal.drop_if_hung_up()
        if self._bar:
            self._bar.stop()

    def say(self, message: str) -> None:
        if self._bar:
            with suppress(OSError):  # the terminal has hung up, and the episode is stopping
                self._bar.console.print(
                    terminal.harmless(message), markup=False, highlight=False, emoji=False
                )
        else:
            super().say(message)

    def _start(self, filled: int, planned: int) -> "Progress":
        from rich import console, progress

        bar = progress.Progress(
            *(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), "left"),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            speed_estimate_period=86_400,
        )
        bar.advance(bar.add_task("", total=planned, completed=filled), 0)
        bar.start()
        return bar

    def progress(self, filled: int, planned: int, running: int, notes: list[str]) -> None:
        super().progress(filled, planned, running, notes)
        self._bar = self._bar or self._start(filled, planned)
        counts = [
            f"{running} running",
            *filter(None, [self._cost]),
            *(f"{count} {name}" for name, count in sorted(self._outcomes.items())),
            *notes,
        ]
        self._bar.update(self._bar.task_ids[0], completed=filled, description=" · ".join(counts))
        if time.monotonic() - self._drawn > 0.1:
            self._drawn = time.monotonic()
            with suppress(OSError):
                self._bar.refresh()

    def finished(self, run: Run) -> None:
        self._outcomes[run["outcome"] if run["scored"] else "unscored"] += 1
        if not run["scored"]:
            super().finished(run)


def watcher() -> Lines:
    return Bar() if terminal.is_terminal(sys.stderr) else Lines()
