"""Sends the expressions of one moment in few requests, such that a troublesome one fails alone.

When a joint request fails or is late, a trivial probe tells whose fault it is. If the probe fails too, it
is the server's, and nothing more is sent. Otherwise the request is split until the culprit stands alone,
and from then on that one is sent apart.

A server with several stores may fail the probe, which reaches them all, and still answer a constant. Then
the request is split too, and the expressions that need the broken store travel together until it is back.

Expressions of different scopes share a request unless one was last answered slowly or badly. If such a
request fails or is late, nothing of its reply is shown to anyone, and each scope asks for itself at once.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from autoscaler.core.model.readings import Missing, Series
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus import joining
from autoscaler.prometheus.connection import Connection
from autoscaler.prometheus.decoding import InstantResult, Overloaded, RawResult, Reply, read_series
from autoscaler.prometheus.pools import Pool, Pools
from autoscaler.prometheus.query_state import CUT_OFF_MEMORY, MEMORY, QueryState, batches
from autoscaler.prometheus.source import Source
from autoscaler.prometheus.tenancy import FailingQueries, OwnedBatch, shared_requests

MOMENT = 0.005
PATIENCE = 0.5
SPLIT_INTO = 8
# A longer answer takes long to send and to decode, so other scopes are not made to wait for it.
MAX_SHARED_SERIES = 2_000
# A selector that matches nothing: unlike a constant, it reaches the server's storage.
PROBE = "batch_autoscaler_probe"
CONSTANT_PROBE = "vector(1)"
_FAILED_PROBE_LASTS = 1.0
_SLOW_PROBE_LASTS = 10.0
CLOSED = Missing(Reason.SOURCE_UNAVAILABLE, "the source was closed or replaced")
_Value = TypeVar("_Value")


class _Fault(Enum):
    """Whose fault it is that a request failed."""

    QUERY = auto()
    STORE = auto()
    SERVER = auto()


class _ProbeResult(NamedTuple):
    """What a probe showed: who is to blame if a request fails, and how long a trivial one takes."""

    fault: _Fault
    seconds: float = 0.0
    failure: Missing | None = None  # If the server is to blame.


@dataclass(slots=True)
class _Round:
    """The expressions asked for at one moment by the same scopes."""

    scopes: frozenset[str]
    deadline: float
    waiters: dict[QueryState, list[asyncio.Future[Reply]]] = field(default_factory=dict)

    def settle(self, state: QueryState, answer: Reply) -> None:
        for waiter in self.waiters[state]:
            if not waiter.done():
                waiter.set_result(answer)


_RoundBatch = OwnedBatch[_Round]


class Dispatcher:
    """The sender of instant queries: it collects, joins and, where one misbehaves, splits them."""

    def __init__(self, source: Source, connection: Connection) -> None:
        self._source = source
        self._connection = connection
        self._patience = min(PATIENCE, source.timeout / 4)
        self._probed = (0.0, 0.0)  # How long the last good probe took, and when it ended.
        self._pools = Pools()
        self._failures = FailingQueries()
        self._pending: dict[QueryState, tuple[set[str], list[asyncio.Future[Reply]]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._probe: asyncio.Task[_ProbeResult] | None = None
        self._probe_failed_until = 0.0
        self._closed = False

    def submit(self, state: QueryState, scope: str) -> asyncio.Future[Reply]:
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

    @property
    def _prompt(self) -> float:
        """The longest that one scope may wait for another. It is longer while even a probe is slow."""
        seconds, at = self._probed
        slowed = min(4 * seconds, 2 * self._patience) if _now() - at < _SLOW_PROBE_LASTS else 0.0
        return max(self._patience / 2, slowed)

    def _flush(self) -> None:
        pending, self._pending = self._pending, {}
        deadline = _now() + self._source.timeout
        # Every scope of a round asked for all of its expressions, so no error shows it another's text.
        rounds: dict[frozenset[str], _Round] = {}
        for state, (scopes, waiters) in pending.items():
            key = frozenset(scopes)
            if key not in rounds:
                rounds[key] = _Round(key, deadline)
            rounds[key].waiters[state] = waiters
            if failure := self._failures.standing(key, state, _now()):
                rounds[key].settle(state, failure)
                del rounds[key].waiters[state]
        for parts in shared_requests(
            (each, batch) for each in rounds.values() for batch in batches(each.waiters)
        ):
            task = self._spawn(self._resolve(*parts[0]) if len(parts) == 1 else self._resolve_shared(parts))
            task.add_done_callback(partial(_leave_none_waiting, parts))
            if self._closed:
                task.cancel()

    async def _resolve_shared(self, parts: list[_RoundBatch]) -> None:
        waiters = {state: round_.waiters[state] for round_, batch in parts for state in batch}
        shared, states = _Round(frozenset(), parts[0][0].deadline, waiters), list(waiters)
        query = joining.join([state.enclosable or "" for state in states])
        request, late = await self._send(shared, query, Pool.QUICK, states, patience=self._prompt)
        if late:
            # Where all is slow, a request from each scope would only add to the load.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lags_behind_server(request), 2 * self._patience)
        if late and not request.done():
            request.cancel()
            await asyncio.wait((request,))
        elif not isinstance(answer := await request, Missing):
            if self._share_out(shared, states, answer):
                return
        else:
            probe = self._shared_probe()
            await asyncio.wait((probe,), timeout=self._prompt)
            if probe.done() and (failure := probe.result().failure):
                for state in states:
                    state.proven = True  # Or an outage would be met with a request from every scope.
                    shared.settle(state, failure)
                return
        await asyncio.gather(*(self._resolve(*part) for part in parts))
        if all(state.proven for state in states):
            # No culprit: they are too much only together.
            for state in states:
                state.shared_limit, state.until = len(states) // 2, _now() + MEMORY

    async def _resolve(self, round_: _Round, batch: list[QueryState], suspect: _Fault | None = None) -> None:
        if len(batch) == 1:
            round_.settle(batch[0], await self._ask_alone(round_, batch[0], suspect))
            return
        query = joining.join([state.enclosable or "" for state in batch])
        request, late = await self._send(round_, query, Pool.QUICK, batch)
        too_heavy, fault = True, _Fault.QUERY
        if late and await self._lags_behind_server(request):
            request.cancel()
        elif not isinstance(answer := await request, Missing):
            if self._share_out(round_, batch, answer):
                return
        else:
            fault = await self._blame(round_, answer)
            if fault is _Fault.SERVER or (fault is _Fault.STORE and batch[0].cut_off_until):
                for state in batch:
                    round_.settle(state, answer)
                return
            too_heavy = fault is _Fault.QUERY and answer.reason is not Reason.QUERY_FAILED  # That may pass.
        size = min(math.ceil(len(batch) / SPLIT_INTO), batch[0].batch_limit)
        parts = [batch[start : start + size] for start in range(0, len(batch), size)]
        await asyncio.gather(*(self._resolve(round_, part, fault) for part in parts))
        if too_heavy and all(state.batch_limit >= len(batch) for state in batch):
            # No culprit: they are too much only together.
            for state in batch:
                state.restrict(_now(), len(batch) // 2)

    async def _ask_alone(self, round_: _Round, state: QueryState, suspect: _Fault | None) -> Reply:
        def read(result: RawResult) -> Reply:
            if result.kind != "vector":
                state.restrict(_now(), pool=state.pool)
            return read_series(result)

        request, late = await self._send(round_, state.expression, state.pool, [state], read)
        slow = late and (state.pool is not Pool.QUICK or await self._lags_behind_server(request))
        if slow and state.pool is Pool.QUICK:
            state.restrict(_now(), pool=Pool.SLOW)  # At once: it may be asked again before it answers.
        answer = await request
        timed_out = isinstance(answer, Missing) and answer.reason is Reason.QUERY_TIMEOUT
        if slow:
            state.restrict(_now(), pool=Pool.HUNG if timed_out else Pool.SLOW)
        elif not isinstance(answer, Missing):
            state.pool, state.cut_off_until = Pool.QUICK, 0.0
            self._failures.answered(round_.scopes, state)
        elif timed_out or isinstance(answer, Overloaded):
            pass
        elif suspect is _Fault.STORE:
            state.cut_off_until = _now() + CUT_OFF_MEMORY
        elif suspect or state.batch_limit == 1:
            state.restrict(_now())
            self._failures.failed(round_.scopes, state, answer, _now())
        return answer

    async def _send(
        self,
        round_: _Round,
        query: str,
        pool: Pool,
        states: list[QueryState],
        read: Callable[[RawResult], Reply] = read_series,
        patience: float | None = None,
    ) -> tuple[asyncio.Task[Reply], bool]:
        """Start a request; return it once it is done or (True) late. Waiting for a slot is not lateness."""
        late: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def report(is_late: bool) -> None:
            if not late.done():
                late.set_result(is_late)

        def read_within_cap(result: RawResult) -> Reply:
            answer = read(result)
            too_many = not isinstance(answer, Missing) and len(answer) > self._source.max_series * len(states)
            return self._connection.too_many_series if too_many else answer

        async def request() -> Reply:
            try:
                async with (
                    asyncio.timeout_at(round_.deadline) as queueing,
                    self._pools.slot(pool, round_.scopes),
                ):
                    queueing.reschedule(None)
                    timer = asyncio.get_running_loop().call_later(patience or self._patience, report, True)
                    try:
                        return await self._post(query, states, round_.deadline, read_within_cap)
                    finally:
                        timer.cancel()
            except TimeoutError:
                return self._connection.timed_out
            finally:
                report(False)

        return self._spawn(request()), await late

    async def _post(
        self, query: str, states: list[QueryState], deadline: float, read: Callable[[RawResult], Reply]
    ) -> Reply:
        for state in states:
            state.proven = False
        began = _now()
        answer = await self._connection.post("query", {"query": query}, deadline, read)
        if (
            not isinstance(answer, Missing)
            and len(answer) <= MAX_SHARED_SERIES
            and _now() - began < self._prompt
        ):
            for state in states:
                state.proven = True
        return answer

    def _share_out(self, round_: _Round, batch: list[QueryState], answer: InstantResult) -> bool:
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
                round_.settle(state, self._connection.too_many_series)
            else:
                state.cut_off_until = 0.0
                round_.settle(state, InstantResult(part, answer.at))
        return True

    async def _lags_behind_server(self, request: asyncio.Task[Reply]) -> bool:
        """Whether a late request stays open well after a probe has come back."""
        if request.done():
            return False
        probe = self._shared_probe()
        await asyncio.wait((request, probe), return_when=asyncio.FIRST_COMPLETED)
        if request.done() or probe.result().fault is not _Fault.QUERY:
            return False
        await asyncio.wait((request,), timeout=3 * probe.result().seconds)
        return not request.done()

    async def _blame(self, round_: _Round, failure: Missing) -> _Fault:
        if isinstance(failure, Overloaded) or _now() >= round_.deadline:
            return _Fault.SERVER
        probe = self._shared_probe()
        await asyncio.wait((probe,), timeout=round_.deadline - _now())
        return probe.result().fault if probe.done() else _Fault.SERVER

    def _shared_probe(self) -> asyncio.Task[_ProbeResult]:
        if self._probe is None or (self._probe.done() and _now() >= self._probe_failed_until):
            self._probe = self._spawn(self._run_probe())
        return self._probe

    async def _run_probe(self) -> _ProbeResult:
        started = _now()
        deadline = started + self._source.timeout
        answer = await self._connection.post("query", {"query": PROBE}, deadline, read_series)
        if not isinstance(answer, Missing):
            self._probed = (_now() - started, _now())
            return _ProbeResult(_Fault.QUERY, _now() - started)
        if not isinstance(answer, Overloaded) and answer.reason is not Reason.QUERY_TIMEOUT:
            answer = await self._connection.post("query", {"query": CONSTANT_PROBE}, deadline, read_series)
        self._probe_failed_until = _now() + _FAILED_PROBE_LASTS
        return (
            _ProbeResult(_Fault.SERVER, failure=answer)
            if isinstance(answer, Missing)
            else _ProbeResult(_Fault.STORE)
        )

    def _spawn(self, work: Coroutine[Any, Any, _Value]) -> asyncio.Task[_Value]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _leave_none_waiting(parts: list[_RoundBatch], task: asyncio.Task[None]) -> None:
    if task.cancelled():
        answer = CLOSED
    elif error := task.exception():
        answer = Missing(Reason.QUERY_FAILED, f"internal error ({type(error).__name__})")
    else:
        return
    for round_, batch in parts:
        for state in batch:
            round_.settle(state, answer)


def _now() -> float:
    return asyncio.get_running_loop().time()
