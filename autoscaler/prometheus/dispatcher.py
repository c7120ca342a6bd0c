"""Sends the expressions of one moment in few requests, such that a troublesome one fails alone.

When a joint request fails or is late, a trivial probe tells whose fault it is. If the probe fails too, it
is the server's, and nothing more is sent. Otherwise the request is split until the culprit stands alone,
and from then on that one is sent apart.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from autoscaler.core.model.readings import Answer, Missing, Series
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus import promql
from autoscaler.prometheus.connection import Connection
from autoscaler.prometheus.decoding import Result, read_series
from autoscaler.prometheus.habits import Habit, batches
from autoscaler.prometheus.lanes import Lane, Lanes
from autoscaler.prometheus.source import Source

MOMENT = 0.005
PATIENCE = 0.5
SPLIT_INTO = 8
# A selector that matches nothing: unlike a constant, it reaches the server's storage.
PROBE = "batch_autoscaler_probe"
_FAILED_PROBE_LASTS = 1.0
CLOSED = Missing(Reason.SOURCE_UNAVAILABLE, "the source was closed or replaced")
_Value = TypeVar("_Value")


@dataclass(slots=True)
class _Round:
    """The expressions asked for at one moment by the same scopes."""

    scopes: frozenset[str]
    deadline: float
    waiters: dict[Habit, list[asyncio.Future[Answer]]] = field(default_factory=dict)

    def settle(self, habit: Habit, answer: Answer) -> None:
        for waiter in self.waiters[habit]:
            if not waiter.done():
                waiter.set_result(answer)


class Dispatcher:
    def __init__(self, source: Source, connection: Connection) -> None:
        self._source = source
        self._connection = connection
        self._patience = min(PATIENCE, source.timeout / 4)
        self._too_many = Missing(
            Reason.ANSWER_TOO_LARGE, f"the answer has more than {source.max_series} series"
        )
        self._lanes = Lanes()
        self._pending: dict[Habit, tuple[set[str], list[asyncio.Future[Answer]]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._probe: asyncio.Task[float | None] | None = None
        self._probe_failed_until = 0.0
        self._closed = False

    def submit(self, habit: Habit, scope: str) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_later(MOMENT, self._flush)
        scopes, waiters = self._pending.setdefault(habit, (set(), []))
        scopes.add(scope)
        waiters.append(loop.create_future())
        return waiters[-1]

    async def aclose(self) -> None:
        self._closed = True
        self._flush()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _flush(self) -> None:
        pending, self._pending = self._pending, {}
        deadline = _now() + self._source.timeout
        # Every scope in a request asked for all of its expressions, so none meets another's text.
        rounds: dict[frozenset[str], _Round] = {}
        for habit, (scopes, waiters) in pending.items():
            key = frozenset(scopes)
            if key not in rounds:
                rounds[key] = _Round(key, deadline)
            rounds[key].waiters[habit] = waiters
        for round_ in rounds.values():
            for batch in batches(round_.waiters):
                task = self._spawn(self._resolve(round_, batch))
                task.add_done_callback(partial(_leave_none_waiting, round_, batch))
                if self._closed:
                    task.cancel()

    async def _resolve(self, round_: _Round, batch: list[Habit], suspect: bool = False) -> None:
        if len(batch) == 1:
            round_.settle(batch[0], await self._ask_alone(round_, batch[0], suspect))
            return
        query = promql.join([habit.enclosable or "" for habit in batch])
        request, late = await self._send(round_, query, Lane.QUICK, len(batch))
        too_heavy = True
        if late and await self._lags_behind_server(request):
            request.cancel()
        elif not isinstance(answer := await request, Missing):
            if self._share_out(round_, batch, answer):
                return
        elif _now() >= round_.deadline or await self._server_is_at_fault(round_):
            for habit in batch:
                round_.settle(habit, answer)
            return
        else:
            too_heavy = answer.reason is not Reason.QUERY_FAILED  # That may be a passing fault.
        size = min(math.ceil(len(batch) / SPLIT_INTO), batch[0].batch_limit)
        parts = [batch[start : start + size] for start in range(0, len(batch), size)]
        await asyncio.gather(*(self._resolve(round_, part, suspect=True) for part in parts))
        if too_heavy and all(habit.batch_limit >= len(batch) for habit in batch):
            # No culprit: they are too much only together.
            for habit in batch:
                habit.restrict(_now(), len(batch) // 2)

    async def _ask_alone(self, round_: _Round, habit: Habit, suspect: bool) -> Answer:
        def read(result: Result) -> Answer:
            if result.kind != "vector":
                habit.restrict(_now(), lane=habit.lane)
            return read_series(result)

        request, late = await self._send(round_, habit.expression, habit.lane, 1, read)
        slow = late and (habit.lane is not Lane.QUICK or await self._lags_behind_server(request))
        if slow and habit.lane is Lane.QUICK:
            habit.restrict(_now(), lane=Lane.SLOW)  # At once: it may be asked again before it answers.
        answer = await request
        timed_out = isinstance(answer, Missing) and answer.reason is Reason.QUERY_TIMEOUT
        if slow:
            habit.restrict(_now(), lane=Lane.HUNG if timed_out else Lane.SLOW)
        elif not isinstance(answer, Missing):
            habit.lane = Lane.QUICK
        elif not timed_out and (suspect or habit.batch_limit == 1):
            habit.restrict(_now())
        return answer

    async def _send(
        self,
        round_: _Round,
        query: str,
        lane: Lane,
        parts: int,
        read: Callable[[Result], Answer] = read_series,
    ) -> tuple[asyncio.Task[Answer], bool]:
        """Start a request; return it once it is done or (True) late. Waiting for a place is not lateness."""
        late: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def report(is_late: bool) -> None:
            if not late.done():
                late.set_result(is_late)

        def read_within_cap(result: Result) -> Answer:
            answer = read(result)
            too_many = not isinstance(answer, Missing) and len(answer) > self._source.max_series * parts
            return self._too_many if too_many else answer

        async def request() -> Answer:
            try:
                async with (
                    asyncio.timeout_at(round_.deadline) as queueing,
                    self._lanes.place(lane, round_.scopes),
                ):
                    queueing.reschedule(None)
                    timer = asyncio.get_running_loop().call_later(self._patience, report, True)
                    try:
                        return await self._connection.post(
                            "query", {"query": query}, round_.deadline, read_within_cap
                        )
                    finally:
                        timer.cancel()
            except TimeoutError:
                return self._connection.timed_out
            finally:
                report(False)

        return self._spawn(request()), await late

    def _share_out(self, round_: _Round, batch: list[Habit], answer: tuple[Series, ...]) -> bool:
        parts: dict[str, list[Series]] = {str(index): [] for index in range(len(batch))}
        for series in answer:
            labels = cast("dict[str, str]", series.labels)  # Just decoded, so nobody else holds it.
            part = parts.get(labels.pop(promql.PART_LABEL, ""))
            if part is None:
                # Whatever sent this did not evaluate the query as written. Ask for each alone.
                for habit in batch:
                    habit.restrict(_now())
                return False
            part.append(series)
        for habit, part in zip(batch, parts.values(), strict=True):
            if len(part) > self._source.max_series:
                habit.restrict(_now())
                round_.settle(habit, self._too_many)
            else:
                round_.settle(habit, tuple(part))
        return True

    async def _lags_behind_server(self, request: asyncio.Task[Answer]) -> bool:
        """Whether a late request stays open well after a probe has come back."""
        if request.done():
            return False
        probe = self._shared_probe()
        await asyncio.wait((request, probe), return_when=asyncio.FIRST_COMPLETED)
        if request.done() or (seconds := probe.result()) is None:
            return False
        await asyncio.wait((request,), timeout=3 * seconds)
        return not request.done()

    async def _server_is_at_fault(self, round_: _Round) -> bool:
        probe = self._shared_probe()
        await asyncio.wait((probe,), timeout=round_.deadline - _now())
        return not probe.done() or probe.result() is None

    def _shared_probe(self) -> asyncio.Task[float | None]:
        if self._probe is None or (self._probe.done() and _now() >= self._probe_failed_until):
            self._probe = self._spawn(self._time_probe())
        return self._probe

    async def _time_probe(self) -> float | None:
        started = _now()
        answer = await self._connection.post(
            "query", {"query": PROBE}, started + self._source.timeout, read_series
        )
        if isinstance(answer, Missing):
            self._probe_failed_until = _now() + _FAILED_PROBE_LASTS
            return None
        return _now() - started

    def _spawn(self, work: Coroutine[Any, Any, _Value]) -> asyncio.Task[_Value]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _leave_none_waiting(round_: _Round, batch: list[Habit], task: asyncio.Task[None]) -> None:
    if task.cancelled():
        answer = CLOSED
    elif error := task.exception():
        answer = Missing(Reason.QUERY_FAILED, f"internal error ({type(error).__name__})")
    else:
        return
    for habit in batch:
        round_.settle(habit, answer)


def _now() -> float:
    return asyncio.get_running_loop().time()
