"""Adapts how many attempts run at once to the host's idle CPU and free memory, when --jobs is not given."""

from dataclasses import dataclass

from sandbox.contention import MAX_JAILS_PER_CORE

EVERY_S = 0.5
_MOST = 64
_IDLE_TO_GROW, _IDLE_TO_STAY = 0.5, 0.2
_LEAST_PEAK = 256 << 20  # the least memory that each attempt is assumed to need


def ceiling(least: int, cores: int) -> int:
    """Returns the most attempts to run at once.
    Above it, a time limit could not be extended enough to make up for waiting."""
    return max(least, min(MAX_JAILS_PER_CORE * cores, _MOST))


@dataclass
class AdaptiveConcurrency:
    least: int  # that many can each have a core and their whole memory limit
    most: int
    memory_limit: int
    _peak: int = _LEAST_PEAK

    def __post_init__(self) -> None:
        self.allowed = self.least

    def adjust(self, running: int, idle_share: float, available_memory: int) -> None:
        """Moves the limit by one.
        It keeps memory for one attempt's full limit, and for each to reach the peak."""
        has_memory = available_memory >= self.memory_limit + running * self._peak
        if idle_share < _IDLE_TO_STAY or not has_memory:
            self.allowed = max(self.least, min(self.allowed, running) - 1)
        elif idle_share >= _IDLE_TO_GROW and running >= self.allowed:
            self.allowed = min(self.most, self.allowed + 1)

    def ended(self, peak_memory: int | None, was_starved: bool) -> None:
        self._peak = max(self._peak, peak_memory or 0)
        if was_starved:
            self.most = self.allowed = max(self.least, self.allowed // 2)
