"""How many attempts run at once when no one has said: more while they leave the host idle, fewer when they don't.

It is told what the host has to spare, and never looks for itself.
"""

from dataclasses import dataclass

from sandbox.contention import MAX_JAILS_PER_CORE

EVERY_S = 0.5
_MOST = 64
_IDLE_TO_GROW, _IDLE_TO_STAY = 0.5, 0.2
_LEAST_PEAK = 256 << 20  # an attempt is taken to need this much more, until one has been seen to take more


def ceiling(least: int, cores: int) -> int:
    """Should they all turn to computing at once, the time that each loses is still made up."""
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
        """Keeps enough memory for one attempt to take its whole limit, and every other to grow by the greatest peak."""
        has_memory = available_memory >= self.memory_limit + running * self._peak
        if idle_share < _IDLE_TO_STAY or not has_memory:
            self.allowed = max(self.least, min(self.allowed, running) - 1)
        elif idle_share >= _IDLE_TO_GROW and running >= self.allowed:
            self.allowed = min(self.most, self.allowed + 1)

    def ended(self, peak_memory: int | None, was_starved: bool) -> None:
        self._peak = max(self._peak, peak_memory or 0)
        if was_starved:
            self.most = self.allowed = max(self.least, self.allowed // 2)
