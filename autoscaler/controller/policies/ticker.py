"""Runs a policy's round on each interval, and never two at once."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any

from autoscaler.controller.runtime.services import Services


class Ticker:
    """A repeating timer. Tickers of one interval and phase fire together."""

    def __init__(self, services: Services, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._services = services
        self._work = work
        self._timer = services.timer(self._fire)
        self._round: asyncio.Task[None] | None = None
        self._interval = self._offset = 0.0
        self._progress_at = 0.0  # When it started, or a round last ended.

    @property
    def is_running(self) -> bool:
        return self._timer.is_set

    def overdue_by(self) -> float:
        """Seconds since a round should last have ended."""
        return self._services.clock.now() - self._progress_at - self._interval if self.is_running else 0.0

    def start(self, interval: float, phase: float) -> None:
        """A round now, in place of any under way."""
        self.stop()
        self._interval, self._offset = interval, phase * interval
        self._note_progress()
        self._fire()

    def run_now(self) -> None:
        if self.is_running and (self._round is None or self._round.done()):
            self._round = self._services.chores.spawn(self._work(), "tick")
            self._round.add_done_callback(self._note_progress)

    def stop(self) -> None:
        self._timer.cancel()
        if self._round is not None:
            self._round.cancel()
        self._round = None

    def _note_progress(self, _round: object = None) -> None:
        self._progress_at = self._services.clock.now()

    def _fire(self) -> None:
        passed = math.floor((self._services.clock.now() - self._offset) / self._interval + 1e-6)
        self._timer.set((passed + 1) * self._interval + self._offset)
        self.run_now()
