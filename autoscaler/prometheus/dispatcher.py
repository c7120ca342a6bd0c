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
from autoscaler.prometheus import joining
from autoscaler.prometheus.connection import Connection
from autoscaler.prometheus.decoding import RawResult, read_series
from autoscaler.prometheus.pools import Pool, Pools
from autoscaler.prometheus.query_state import QueryState, batches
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
    waiters: dict[QueryState, list[asyncio.Future[Answer]]] = field(default_factory=dict)

    def settle(self, state: QueryState, answer: Answer) -> None:
        for waiter in self.waiters[state]:
            if not waiter.done():
                waiter.set_result(answer)


class Dispatcher:
    """The sender of instant queries: it collects, joins and, where one misbehaves, splits them."""

    def __init__(self, source: Source, connection: Connection) -> None:
        self._source = source
        self._connection = connection
        self._patience = min(PATIENCE, source.timeout / 4)
        self._too_many = Missing(
            Reason.ANSWER_TOO_LARGE, f"the answer has more than {source.max_series} series"
        )
        self._pools = Pools()
        self._pending: dict[QueryState, tuple[set[str], list[asyncio.Future[Answer]]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._probe: asyncio.Task[float | None] | None = None
        self._probe_failed_until = 0.0
        self._closed = False

    def submit(self, state: QueryState, scope: str) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_later(MOMENT, self._flush)
        scopes, waiters = self._pending.setdefault(state, (set(), []))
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
        for state, (scopes, waiters) in pending.items():
            key = frozenset(scopes)
            if key not in rounds:
                rounds[key] = _Round(key, deadline)
            rounds[key].waiters[state] = waiters
        for round_ in rounds.values():
            for batch in batches(round_.waiters):
                task = self._spawn(self._resolve(round_, batch))
                task.add_done_callback(partial(_leave_none_waiting, round_, batch))
                if self._closed:
                    task.cancel()

    async def _resolve(self, round_: _Round, batch: list[QueryState], suspect: bool = False) -> None:
        if len(batch) == 1:
            round_.settle(batch[0], await self._ask_alone(round_, batch[0], suspect))
            return
        query = joining.join([state.enclosable or "" for state in batch])
        request, late = await self._send(round_, query, Pool.QUICK, len(batch))
        too_heavy = True
        if late and await self._lags_behind_server(request):
            request.cancel()
        elif not isinstance(answer := await request, Missing):
            if self._share_out(round_, batch, answer):
                return
        elif _now() >= round_.deadline or await self._server_is_at_fault(round_):
            for state in batch:
                round_.settle(state, answer)
            return
        else:
            too_heavy = answer.reason is not Reason.QUERY_FAILED  # That may be a passing fault.
        size = min(math.ceil(len(batch) / SPLIT_INTO), batch[0].batch_limit)
        parts = [batch[start : start + size] for start in range(0, len(batch), size)]
        await asyncio.gather(*(self._resolve(round_, part, suspect=True) for part in parts))
        if too_heavy and all(state.batch_limit >= len(batch) for state in batch):
            # No culprit: they are too much only together.
            for state in batch:
                state.restrict(_now(), len(batch) // 2)

    async def _ask_alone(self, round_: _Round, state: QueryState, suspect: bool) -> Answer:
        def read(result: RawResult) -> Answer:
            if result.kind != "vector":
                state.restrict(_now(), pool=state.pool)
            return read_series(result)

        request, late = await self._send(round_, state.expression, state.pool, 1, read)
        slow = late and (state.pool is not Pool.QUICK or await self._lags_behind_server(request))
        if slow and state.pool is Pool.QUICK:
            state.restrict(_now(), pool=Pool.SLOW)  # At once: it may be asked again before it answers.
        answer = await request
        timed_out = isinstance(answer, Missing) and answer.reason is Reason.QUERY_TIMEOUT
        if slow:
            state.restrict(_now(), pool=Pool.HUNG if timed_out else Pool.SLOW)
        elif not isinstance(answer, Missing):
            state.pool = Pool.QUICK
        elif not timed_out and (suspect or state.batch_limit == 1):
            state.restrict(_now())
        return answer

    async def _send(
        self,
        round_: _Round,
        query: str,
        pool: Pool,
        parts: int,
        read: Callable[[RawResult], Answer] = read_series,
    ) -> tuple[asyncio.Task[Answer], bool]:
        """Start a request; return it once it is done or (True) late. Waiting for a slot is not lateness."""
        late: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def report(is_late: bool) -> None:
            if not late.done():
                late.set_result(is_late)

        def read_within_cap(result: RawResult) -> Answer:
            answer = read(result)
            too_many = not isinstance(answer, Missing) and len(answer) > self._source.max_series * parts
            return self._too_many if too_many else answer

        async def request() -> Answer:
            try:
                async with (
                    asyncio.timeout_at(round_.deadline) as queueing,
                    self._pools.slot(pool, round_.scopes),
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

    def _share_out(self, round_: _Round, batch: list[QueryState], answer: tuple[Series, ...]) -> bool:
        parts: dict[str, list[Series]] = {str(index): [] for index in range(len(batch))}
        for series in answer:
            labels = cast("dict[str, str]", series.labels)  # Just decoded, so nobody else holds it.
            part = parts.get(labels.pop(joining.PART_LABEL, ""))
            if part is None:
                # Whatever sent this did not evaluate the query as written. Ask for each alone.
                for state in batch:
                    state.restrict(_now())
                return False
            part.append(series)
        for state, part in zip(batch, parts.values(), strict=True):
            if len(part) > self._source.max_series:
                state.restrict(_now())
                round_.settle(state, self._too_many)
            else:
                round_.settle(state, tuple(part))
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


def _leave_none_waiting(round_: _Round, batch: list[QueryState], task: asyncio.Task[None]) -> None:
    if task.cancelled():
        answer = CLOSED
    elif error := task.exception():
        answer = Missing(Reason.QUERY_FAILED, f"internal error ({type(error).__name__})")
    else:
        return
    for state in batch:
        round_.settle(state, answer)


def _now() -> float:
    return asyncio.get_running_loop().time()
