"""Shares the event loop: namespaces take turns at their decisions, and at all else that tenants can cause."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Container
from typing import Generic, NoReturn, Protocol, TypeVar

from autoscaler.controller.runtime.clock import Clock
from autoscaler.controller.runtime.supervisor import Supervisor, Timer
from autoscaler.telemetry.metrics import Metrics

T = TypeVar("T")

# One reaction takes dozens of passes of the event loop, each of which may wait for a slice.
_SLICE = 0.002
_LONG_STEP = 0.01
_LONGEST_REST = 0.25
# So that a namespace whose step was barely long overtakes those whose steps were very long.
_DEBT_FACTOR = 10
# After a slice as long as this, all wait for long enough that a probe or a Lease is answered.
_LONG_SLICE, _BREATH = 0.05, 0.01

Chore = Callable[[], float | None]
"""A step of a namespace's work. It may return the seconds of work that it has left to tasks."""


class Reconcilable(Protocol):
    """What the work queue holds."""

    def reconcile(self) -> None: ...


class _Line(Generic[T]):
    """Items that wait, each with the time since when. Namespaces take turns."""

    def __init__(self) -> None:
        self.by_namespace: OrderedDict[str, OrderedDict[T, float]] = OrderedDict()

    def add(self, namespace: str, item: T, since: float) -> None:
        if namespace not in self.by_namespace:
            self.by_namespace[namespace] = OrderedDict()
        self.by_namespace[namespace].setdefault(item, since)

    def has(self, namespace: str, item: T) -> bool:
        return item in self.by_namespace.get(namespace, ())

    def remove(self, namespace: str, item: T) -> float:
        items = self.by_namespace[namespace]
        since = items.pop(item)
        if not items:
            del self.by_namespace[namespace]
        return since

    def take(self, held: Container[str], resting: Container[str]) -> tuple[str, T, float] | None:
        for namespace, items in self.by_namespace.items():
            if namespace not in held and namespace not in resting:
                self.by_namespace.move_to_end(namespace)
                item = next(iter(items))
                return namespace, item, self.remove(namespace, item)
        return None


class WorkQueue:
    """The queues whose targets are due a pass, and the chores that are due, each at most once.

    A step cannot be interrupted. So after a long one its namespace rests for as long again, and the
    others have the event loop to themselves. Those that rest come back one by one, or they would fill
    each other's rests.
    """

    def __init__(self, clock: Clock, supervisor: Supervisor, metrics: Metrics) -> None:
        self._clock = clock
        self._metrics = metrics
        self._supervisor = supervisor
        self._urgent = _Line[Reconcilable]()
        self._routine = _Line[Reconcilable]()
        self._chores = _Line[Chore]()
        self.held: set[str] = set()
        """The namespaces whose decisions wait, because their policies are being read."""
        self._resting: dict[str, float] = {}  # The lowest comes back first.
        self._rest = Timer(clock, supervisor, self._end_rest)
        self._work = asyncio.Event()
        self._progress_at = self._clock.now()

    def enqueue(self, namespace: str, item: Reconcilable, *, urgent: bool) -> None:
        """An urgent item, such as a drain step, goes ahead of a tick's bulk."""
        since = self._wake()
        if urgent:
            if self._routine.has(namespace, item):
                since = self._routine.remove(namespace, item)
            self._urgent.add(namespace, item, since)
        elif not self._urgent.has(namespace, item):
            self._routine.add(namespace, item, since)

    def submit(self, namespace: str, chore: Chore) -> None:
        self._chores.add(namespace, chore, self._wake())

    def hold(self, namespace: str) -> None:
        self.held.add(namespace)

    def release(self, namespace: str) -> None:
        self.held.discard(namespace)
        self._wake()

    def is_busy_in(self, namespace: str) -> bool:
        return any(namespace in line.by_namespace for line in (self._urgent, self._routine, self._chores))

    def stalled_for(self) -> float:
        return self._clock.now() - self._progress_at if self._is_busy() else 0.0

    async def run(self) -> NoReturn:
        while True:
            await self._work.wait()
            self._work.clear()
            # Each line has a slice of its own, so that a flood in one cannot starve the others.
            urgent = await self._run_slice(lambda: self._decide(self._urgent))
            routine = await self._run_slice(lambda: self._decide(self._routine))
            if await self._run_slice(self._do_chore) or urgent or routine:
                self._work.set()
                await asyncio.sleep(0)

    def _is_busy(self) -> bool:
        return bool(self._urgent.by_namespace or self._routine.by_namespace or self._chores.by_namespace)

    def _wake(self) -> float:
        now = self._clock.now()
        if not self._is_busy():
            self._progress_at = now
        self._work.set()
        return now

    async def _run_slice(self, step: Callable[[], float | None]) -> bool:
        """`step` returns its seconds, or None if there was nothing to do. Returns whether any was taken."""
        spent, stepped = 0.0, False
        while spent < _SLICE and (seconds := step()) is not None:
            spent, stepped = spent + seconds, True
        if spent > _LONG_SLICE:
            await self._clock.sleep(_BREATH)
        return stepped

    def _decide(self, line: _Line[Reconcilable]) -> float | None:
        if (taken := line.take(self.held, self._resting)) is None:
            return None
        (namespace, item, since), began = taken, self._clock.now()
        self._supervisor.call(item.reconcile)
        seconds = self._end_step(namespace, began, 0.0)
        self._metrics.loop_lag.observe(began - since)
        self._metrics.decision_duration.observe(seconds)
        return seconds

    def _do_chore(self) -> float | None:
        if (taken := self._chores.take((), self._resting)) is None:
            return None
        (namespace, chore, _), began = taken, self._clock.now()
        try:
            left_to_tasks = chore() or 0.0
        except Exception as error:
            left_to_tasks = 0.0
            self._supervisor.report(error)
        return self._end_step(namespace, began, left_to_tasks)

    def _end_step(self, namespace: str, began: float, left_to_tasks: float) -> float:
        now = self._progress_at = self._clock.now()
        seconds = now - began + left_to_tasks
        if seconds > _LONG_STEP:
            self._resting[namespace] = now + _DEBT_FACTOR * seconds
            self._rest.cancel()
            self._rest.set(now + left_to_tasks + min(seconds, _LONGEST_REST))
        return seconds

    def _end_rest(self) -> None:
        del self._resting[min(self._resting, key=self._resting.__getitem__)]
        if self._resting:
            self._rest.set(self._clock.now() + _BREATH)
        self._work.set()
