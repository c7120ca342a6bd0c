"""Following the timer by which the Job controller syncs one Job."""

import heapq

from autoscaler.core.model.job_controller import BATCH_PERIOD

# An event this close to a sync may be that sync's own doing, and so open the next batch.
_EARLY = 0.03
# Signs of a sync that follow each other, or a write of ours, this closely are of the same sync.
_SAME_SYNC = 0.3


class SyncClock:
    """A copy of that timer. The first event after a sync sets the timer, and later ones leave it alone."""

    __slots__ = ("_events", "_last", "_next", "_sign_at")

    def __init__(self) -> None:
        self._events: list[float] = []
        self._last = self._next = self._sign_at = 0.0

    def event(self, now: float, lag: float = 0.0) -> None:
        heapq.heappush(self._events, now + lag)
        self._advance(now)

    def sign_of_sync(self, now: float, written_at: float) -> None:
        """A pod was created or the status written. Unless we prompted that, the timer has just fired."""
        self._advance(now)
        if now - max(self._sign_at, written_at) > _SAME_SYNC:
            self._last, self._next = now, now + BATCH_PERIOD
        self._sign_at = now

    def syncs(self, now: float) -> tuple[float, ...]:
        """When the timer last fired and when it next will, as far as they are near."""
        self._advance(now)
        return tuple(at for at in (self._last, self._next) if at > now - BATCH_PERIOD)

    def _advance(self, now: float) -> None:
        while self._events and self._events[0] <= now:
            at = heapq.heappop(self._events)
            if at > self._next - _EARLY:
                self._last, self._next = self._next, at + BATCH_PERIOD
