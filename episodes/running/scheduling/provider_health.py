"""Backs off from a model provider: pauses its attempts in an outage, and runs fewer at once on 429s.
The caller passes the time in. Methods return a message for the user, if there is one."""

from collections import deque
from dataclasses import dataclass, field

from sandbox.gateway.notifications import Notification
from versions.units import show_time

PAUSES_S = (2, 4, 8, 16, 32, 60)  # after each round of failures
LAST_TRY_AFTER_S = 75  # so that an outage of a minute never uses up an attempt's retries
GIVE_UP_AFTER_S, GIVE_UP_AFTER_ROUNDS = 180, 3
LONGEST_RETRY_AFTER_S = 900
THROTTLES, THROTTLES_WITHIN_S = 3, 30  # this many 429s halve the attempts at once
STEADY_FOR_S = 10  # between changes to that number


@dataclass
class Health:
    name: str
    given_up: str | None = None  # the persistent fault that stopped its attempts
    _running: dict[str, float] = field(default_factory=dict)  # when each attempt was launched
    _paused_until: float = 0
    _retry_after_until: float = 0  # by Retry-After
    _down_since: float | None = None
    _rounds: int = 0  # of failures in this outage
    _round_began: float = 0
    _throttles: deque[float] = field(default_factory=lambda: deque(maxlen=THROTTLES))
    _limit: int | None = None  # on attempts at once
    _limit_changed: float = float("-inf")
    _most_at_once: int = 0

    def may_launch(self, now: float, last_try: bool) -> bool:
        """Says whether another attempt may start. In an outage, one at a time probes for its end."""
        if self.given_up or now < self._opens_at(last_try):
            return False
        if self._down_since is not None and any(at >= self._round_began for at in self._running.values()):
            return False
        return self._limit is None or len(self._running) < self._limit

    def _opens_at(self, last_try: bool) -> float:
        held = (
            self._down_since + LAST_TRY_AFTER_S
            if self._down_since is not None and last_try and self._rounds > 1
            else 0
        )
        return max(self._paused_until, self._retry_after_until, held)

    def state(self, now: float, last_try: bool) -> str:
        """Returns a few words for the progress display, or nothing while all is well."""
        if (wait := self._opens_at(last_try) - now) > 0:
            return f"{self.name} paused for {wait:.0f} s"
        return f"{self.name} at most {self._limit} at once" if self._limit else ""

    def launched(self, run: str, now: float) -> None:
        self._running[run] = now
        self._most_at_once = max(self._most_at_once, len(self._running))

    def heard(self, news: Notification, now: float) -> str | None:
        self._retry_after_until = max(self._retry_after_until, now + news.retry_after_s)
        self._throttles.extend([now] * min(news.throttled, THROTTLES))
        if news.served:
            # A reply shows that a long Retry-After did not apply to every request.
            self._retry_after_until = min(self._retry_after_until, now + PAUSES_S[-1])
            if self._down_since is not None:
                return self._recover()
        return self._adjust_limit(now) if news.throttled or news.served else None

    def _adjust_limit(self, now: float) -> str | None:
        if now - self._limit_changed < STEADY_FOR_S:
            return None
        recent = [at for at in self._throttles if at > self._limit_changed and now - at <= THROTTLES_WITHIN_S]
        at_once = self._limit or self._most_at_once
        if len(recent) >= THROTTLES and at_once > 1:
            self._limit, self._limit_changed = at_once // 2, now
            return (
                f"The provider `{self.name}` keeps answering 429, so it gets at most {self._limit} at a time."
            )
        if self._limit and now - self._throttles[-1] > THROTTLES_WITHIN_S:
            self._limit = self._limit + 1 if self._limit + 1 < self._most_at_once else None
            self._limit_changed = now
        return None

    def ended(self, run: str, fault: str | None, now: float) -> str | None:
        """Notes that an attempt has ended. `fault` is the provider's, if there was one."""
        message = self._note_ending(self._running.pop(run, None), fault, now)
        # With no attempt running, no reply can come and shorten a long Retry-After.
        if not self._running and not self.given_up and self._retry_after_until - now > LONGEST_RETRY_AFTER_S:
            wait = show_time((self._retry_after_until - now) * 1000)
            return self._give_up(f"the provider `{self.name}` asks for a wait of {wait}")
        return message

    def _note_ending(self, launched: float | None, fault: str | None, now: float) -> str | None:
        if self._down_since is not None and (launched is None or launched < self._round_began):
            return None  # it began before the pause, so it tells nothing new
        if fault is None:
            return self._recover() if self._down_since is not None else None
        if self._down_since is None:
            self._down_since = now
        self._paused_until = now + PAUSES_S[min(self._rounds, len(PAUSES_S) - 1)]
        self._rounds, self._round_began = self._rounds + 1, now
        wait = self._opens_at(last_try=False) - now
        if wait > LONGEST_RETRY_AFTER_S:
            return self._give_up(f"{fault}, and it asks for a wait of {show_time(wait * 1000)}")
        if self._rounds >= GIVE_UP_AFTER_ROUNDS and now - self._down_since >= GIVE_UP_AFTER_S:
            failing = show_time((now - self._down_since) * 1000)
            return self._give_up(f"{fault}, and it has been failing for {failing}")
        return f"The provider `{self.name}` is failing, so its attempts are paused for at least {wait:.0f} s."

    def _give_up(self, fault: str) -> str:
        self.given_up = fault
        return f"The provider `{self.name}` gets no more attempts until the episode is resumed."

    def _recover(self) -> str:
        self._down_since, self._rounds, self._paused_until = None, 0, 0
        return f"The provider `{self.name}` is answering again."
