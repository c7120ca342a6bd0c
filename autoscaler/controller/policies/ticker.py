"""Runs a policy's round on each interval, and never two at once."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any

from autoscaler.controller.runtime.services import Services


class Ticker:
    """A repeating timer. Tickers of one interval and phase fire together."""

    def __init__(
        self,
        services: Services,
        namespace: str,
        work: Callable[[], Coroutine[Any, Any, None]],
        cost: Callable[[], float],
    ) -> None:
        """`cost` gives the seconds for which the round that is starting will keep the event loop."""
        self._services = services
        self._namespace = namespace
        self._cost = cost
        self._is_due = False  # It waits for its namespace's turn.
        self._work = work
        self._timer = services.timer(self._fire)
        self._round: asyncio.Task[None] | None = None
        self._interval = self._offset = self._due = 0.0
        self._progress_at = 0.0  # When a round last began or ended.

    @property
    def is_running(self) -> bool:
        return self._timer.is_set

    def overdue_by(self) -> float:
        """Seconds since a round should last have ended."""
        if self._is_due or not self.is_running:
            return 0.0
        return self._services.clock.now() - self._progress_at - self._interval

    def start(self, interval: float, offset: float) -> None:
        """A round now, in place of any under way."""
        self.stop()
        self._interval, self._offset = interval, offset
        self._note_progress()
        self._fire()

    def move_to(self, interval: float, offset: float) -> None:
        """Fire at `offset` plus the multiples of `interval`, and no later than the next time that was due."""
        if self.is_running and (interval, offset) != (self._interval, self._offset):
            self._interval, self._offset = interval, offset
            if (due := self._next()) < self._due:
                self._set(due)

    def run_now(self) -> None:
        if self.is_running and (self._round is None or self._round.done()):
            self._is_due = True
            self._services.work.submit(self._namespace, self._begin)

    def stop(self) -> None:
        self._timer.cancel()
        if self._round is not None:
            self._round.cancel()
        self._round, self._is_due = None, False

    def _begin(self) -> float:
        if not self._is_due:
            return 0.0
        self._is_due = False
        self._note_progress()
        self._round = self._services.chores.spawn(self._work(), "tick")
        self._round.add_done_callback(self._note_progress)
        return self._cost()

    def _note_progress(self, _round: object = None) -> None:
        self._progress_at = self._services.clock.now()

    def _fire(self) -> None:
        self._set(self._next())
        self.run_now()

    def _next(self) -> float:
        passed = math.floor((self._services.clock.now() - self._offset) / self._interval + 1e-6)
        return (passed + 1) * self._interval + self._offset

    def _set(self, due: float) -> None:
        self._due = due
        self._timer.set(due)
