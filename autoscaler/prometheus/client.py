"""The way in: a query, and its series or why there are none."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from typing import Self

from autoscaler.core.model.readings import Missing, QueryResult
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus.connection import Connection, RequestHook
from autoscaler.prometheus.decoding import RangeSeries, Reply, read_ranges
from autoscaler.prometheus.dispatcher import Dispatcher
from autoscaler.prometheus.freshness import CLOCK, MAX_SELECTORS, AgeCheck, age, date_query, shown
from autoscaler.prometheus.query_state import QueryState, QueryStates
from autoscaler.prometheus.source import Source
from autoscaler.promql import SeriesSelector

POINTS_PER_REQUEST = 10_000  # Prometheus refuses more than 11,000.
MAX_POINTS = 1_000_000


class PrometheusClient:
    """The client of one source, for one event loop. Close it with `aclose`, or use it in `async with`."""

    def __init__(self, source: Source, on_request: RequestHook | None = None) -> None:
        self.source = source
        self._connection = Connection(source, on_request)
        self._dispatcher = Dispatcher(source, self._connection)
        self._states = QueryStates()
        self._delay = 0  # How many seconds in the past the server evaluates.

    async def query(self, expression: str, scope: str = "", max_age: float | None = None) -> QueryResult:
        """Never raises, and answers within the source's timeout.

        Queries of the same moment and `scope` (a namespace) share requests, so start them together. With
        `max_age`, an answer that rests on samples older than that many seconds is STALE_DATA.
        """
        if max_age is None:
            return _plain(await self._submit(expression, scope))
        selectors, _, templated = self._state(expression).selector_facts()
        if len(selectors) > MAX_SELECTORS:
            return Missing(Reason.QUERY_REJECTED, f"maxAge checks at most {MAX_SELECTORS} selectors a query")
        if templated is not None:
            detail = f"maxAge cannot check {shown(templated)}, which a WITH template builds; write it out"
            return Missing(Reason.QUERY_REJECTED, detail)
        asked = self._submit(expression, scope)
        verdict = await self._check_ages(selectors, scope, max_age)
        answer = await asked
        return _plain(answer if isinstance(answer, Missing) or verdict is None else verdict)

    async def sample_age(self, expression: str, scope: str = "") -> float | None:
        """The age in seconds of the oldest sample under an expression, or None if it cannot be dated.

        Started together with the `query`, it travels in the same request. Of ranges, only those of
        `last_over_time` can be dated.
        """
        return max((await self._ages(expression, scope, None)).values(), default=None)

    async def pod_ages(self, expression: str, scope: str = "") -> dict[str, float]:
        """Likewise for each `pod` label under it, with "" for none. Empty if it cannot be dated."""
        return await self.ages_by("pod", expression, scope)

    async def ages_by(self, label: str, expression: str, scope: str = "") -> dict[str, float]:
        """Likewise for any label."""
        return await self._ages(expression, scope, label)

    async def query_range(
        self, expression: str, start: float, end: float, step: float
    ) -> tuple[RangeSeries, ...] | Missing:
        """History from `start` to `end`, in seconds since the epoch. Never raises."""
        if not (step >= 0.001 and start <= end and (end - start) / step < MAX_POINTS):
            detail = f"a range needs a start before its end, a step above 0 and fewer than {MAX_POINTS} steps"
            return Missing(Reason.QUERY_REJECTED, detail)
        joined: dict[frozenset[tuple[str, str]], tuple[Mapping[str, str], list[tuple[float, float]]]] = {}
        for first in range(0, math.floor((end - start) / step) + 1, POINTS_PER_REQUEST):
            times = {
                "start": start + first * step,
                "end": min(end, start + (first + POINTS_PER_REQUEST - 0.5) * step),
                "step": step,
            }
            form = {"query": expression} | {name: f"{value:.3f}" for name, value in times.items()}
            deadline = asyncio.get_running_loop().time() + self.source.timeout
            answer = await self._connection.post("query_range", form, deadline, read_ranges)
            if isinstance(answer, Missing):
                return answer
            for series in answer:
                joined.setdefault(frozenset(series.labels.items()), (series.labels, []))[1].extend(
                    series.points
                )
            if len(joined) > self.source.max_series:
                return self._connection.too_many_series
        return tuple(RangeSeries(labels, tuple(points)) for labels, points in joined.values())

    async def aclose(self) -> None:
        """Queries under way, and later ones, answer SOURCE_UNAVAILABLE."""
        await self._dispatcher.aclose()
        await self._connection.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _state(self, expression: str) -> QueryState:
        return self._states.of(expression, asyncio.get_running_loop().time())

    def _submit(self, expression: str, scope: str) -> asyncio.Future[Reply]:
        return self._dispatcher.submit(self._state(expression), scope)

    async def _ages(self, expression: str, scope: str, label: str | None) -> dict[str, float]:
        selectors, latest_only, templated = self._state(expression).selector_facts()
        if len(selectors) > MAX_SELECTORS or not latest_only or templated is not None:
            return {}
        ages: dict[str, float] = {}
        for waiter in [self._submit(date_query(selector, by=label), scope) for selector in selectors]:
            if isinstance(dates := await waiter, Missing):
                return {}
            for date in dates:
                if math.isfinite(date.value):
                    key = date.labels.get(label or "", "")
                    ages[key] = max(dates.at - date.value, ages.get(key, 0.0))
        return ages

    async def _check_ages(
        self, selectors: Sequence[SeriesSelector], scope: str, max_age: float
    ) -> Missing | None:
        checks = [AgeCheck(selector, max_age, self._delay) for selector in selectors]
        asked = [self._submit(check.query, scope) for check in checks]
        # The check of a range has the delay written into it, so it is made again if that was wrong.
        if any(selector.window for selector in selectors):
            clock = await self._submit(CLOCK, scope)
            if not isinstance(clock, Missing) and clock and 1 < abs(age(clock) - checks[0].delay) < math.inf:
                self._delay = round(age(clock))
                checks = [check._replace(delay=self._delay) for check in checks]
                asked = [self._submit(check.query, scope) for check in checks]
        verdicts = [check.verdict(await reply) for check, reply in zip(checks, asked, strict=True)]
        return next((verdict for verdict in verdicts if verdict is not None), None)


def _plain(reply: Reply) -> QueryResult:
    return Missing(reply.reason, reply.detail) if isinstance(reply, Missing) else reply
