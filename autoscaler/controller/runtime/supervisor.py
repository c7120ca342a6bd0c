"""Callbacks, timers and background tasks, none of whose failures is silent."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec

from autoscaler.controller.runtime.clock import Cancellable, Clock
from autoscaler.telemetry.logs import Log
from autoscaler.telemetry.metrics import Metrics

P = ParamSpec("P")


class Supervisor:
    """The one place where a bug's exception is logged and counted, so that it stops nothing else."""

    def __init__(self, log: Log, metrics: Metrics) -> None:
        self._log = log
        self._metrics = metrics

    def report(self, error: BaseException) -> None:
        self._metrics.errors.labels("internal").inc()
        self._log.error("internal error", exc_info=error)

    def call(self, callback: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            callback(*args, **kwargs)
        except Exception as error:
            self.report(error)

    def guarded(self, callback: Callable[P, object]) -> Callable[P, None]:
        return lambda *args, **kwargs: self.call(callback, *args, **kwargs)


class Timer:
    """One pending call of a supervised callback. Of several times asked for, the earliest holds."""

    __slots__ = ("_callback", "_clock", "_due", "_pending", "_supervisor")

    def __init__(self, clock: Clock, supervisor: Supervisor, callback: Callable[[], object]) -> None:
        self._clock, self._supervisor, self._callback = clock, supervisor, callback
        self._due = math.inf
        self._pending: Cancellable | None = None

    @property
    def is_set(self) -> bool:
        return self._pending is not None

    def set(self, when: float) -> None:
        if when < self._due:
            self.cancel()
            self._due, self._pending = when, self._clock.call_at(when, self._fire)

    def cancel(self) -> None:
        if self._pending is not None:
            self._pending.cancel()
        self._due, self._pending = math.inf, None

    def _fire(self) -> None:
        self._due, self._pending = math.inf, None
        self._supervisor.call(self._callback)


class Tasks:
    """Background tasks that end with their owner."""

    def __init__(self, on_failure: Callable[[BaseException], None]) -> None:
        self._on_failure = on_failure
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any], name: str) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, name=name)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def stop(self, grace: float = 0.0) -> None:
        if self._running and grace:
            await asyncio.wait(self._running, timeout=grace)
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            self._on_failure(error)
