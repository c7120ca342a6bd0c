"""Runs each queue's decision once after any number of changes, without holding up the event loop."""

import asyncio
from collections import OrderedDict
from typing import NoReturn, Protocol

from autoscaler.controller.runtime.clock import Clock
from autoscaler.controller.runtime.supervisor import Supervisor
from autoscaler.telemetry.metrics import Metrics

_SLICE = 0.005


class Reconcilable(Protocol):
    """What the work queue holds."""

    def reconcile(self) -> None: ...


class WorkQueue:
    """The queues whose targets are due a pass, each at most once."""

    def __init__(self, clock: Clock, supervisor: Supervisor, metrics: Metrics) -> None:
        self._clock = clock
        self._metrics = metrics
        self._supervisor = supervisor
        self._urgent: OrderedDict[Reconcilable, float] = OrderedDict()
        self._routine: OrderedDict[Reconcilable, float] = OrderedDict()
        self._work = asyncio.Event()
        self._progress_at = self._clock.now()

    def enqueue(self, item: Reconcilable, *, urgent: bool) -> None:
        """An urgent item, such as a drain step, goes ahead of a tick's bulk."""
        now = self._clock.now()
        if not self.busy:
            self._progress_at = now
        if urgent:
            self._urgent.setdefault(item, self._routine.pop(item, now))
        elif item not in self._urgent:
            self._routine.setdefault(item, now)
        self._work.set()

    @property
    def busy(self) -> bool:
        return bool(self._urgent or self._routine)

    def stalled_for(self) -> float:
        return self._clock.now() - self._progress_at if self.busy else 0.0

    async def run(self) -> NoReturn:
        while True:
            await self._work.wait()
            until = self._clock.now() + _SLICE
            # One routine item in every slice, so that a flood of urgent ones cannot starve the rest.
            while self._urgent and self._progress_at < until:
                self._run_first(self._urgent)
            while self._routine:
                self._run_first(self._routine)
                if self._progress_at >= until:
                    break
            if self.busy:
                await asyncio.sleep(0)
            else:
                self._work.clear()

    def _run_first(self, queue: OrderedDict[Reconcilable, float]) -> None:
        item, since = queue.popitem(last=False)
        began = self._clock.now()
        self._supervisor.call(item.reconcile)
        self._progress_at = self._clock.now()
        self._metrics.loop_lag.observe(began - since)
        self._metrics.decision_duration.observe(self._progress_at - began)
