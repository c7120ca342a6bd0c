"""The way in: a query, and its series or why there are none."""

import asyncio
import math
from collections.abc import Mapping
from typing import Self

from autoscaler.core.model.readings import Answer, Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus.connection import Connection, RequestHook
from autoscaler.prometheus.decoding import RangeSeries, read_ranges
from autoscaler.prometheus.dispatcher import Dispatcher
from autoscaler.prometheus.freshness import MAX_SELECTORS, AgeCheck, age_query
from autoscaler.prometheus.query_state import QueryStates
from autoscaler.prometheus.source import Source

POINTS_PER_REQUEST = 10_000  # Prometheus refuses more than 11,000.
MAX_POINTS = 1_000_000


class PrometheusClient:
    """The client of one source, for one event loop. Close it with `aclose`, or use it in `async with`."""

    def __init__(self, source: Source, on_request: RequestHook | None = None) -> None:
        self.source = source
        self._connection = Connection(source, on_request)
        self._dispatcher = Dispatcher(source, self._connection)
        self._states = QueryStates()

    async def query(self, expression: str, scope: str = "", max_age: float | None = None) -> Answer:
        """Never raises, and answers within the source's timeout.

        Queries of the same moment and `scope` (a namespace) share requests, so start them together. With
        `max_age`, an answer that rests on samples older than that many seconds is STALE_DATA.
        """
        now = asyncio.get_running_loop().time()
        state = self._states.of(expression, now)
        if max_age is None:
            return await self._dispatcher.submit(state, scope)
        if len(state.selectors()) > MAX_SELECTORS:
            return Missing(Reason.QUERY_REJECTED, f"maxAge checks at most {MAX_SELECTORS} selectors a query")
        checks = [AgeCheck(selector, max_age) for selector in state.selectors()]
        asked = self._dispatcher.submit(state, scope)
        ages = [self._dispatcher.submit(self._states.of(check.query, now), scope) for check in checks]
        answer = await asked
        if not isinstance(answer, Missing):
            for check, age in zip(checks, ages, strict=True):
                if (verdict := check.verdict(await age)) is not None:
                    return verdict
        return answer

    async def sample_age(self, expression: str, scope: str = "") -> float | None:
        """The age in seconds of the oldest sample under an expression, or None if it cannot be dated.

        Started together with the `query`, it travels in the same request. A range cannot be dated.
        """
        now = asyncio.get_running_loop().time()
        selectors = self._states.of(expression, now).selectors()
        if len(selectors) > MAX_SELECTORS or any(selector.window for selector in selectors):
            return None
        asked = [
            self._dispatcher.submit(self._states.of(age_query(text), now), scope) for text, _ in selectors
        ]
        ages: list[float] = []
        for waiter in asked:
            if isinstance(answer := await waiter, Missing):
                return None
            ages += (max(series.value, 0.0) for series in answer if math.isfinite(series.value))
        return max(ages, default=None)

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
                return Missing(
                    Reason.ANSWER_TOO_LARGE, f"the answer has more than {self.source.max_series} series"
                )
        return tuple(RangeSeries(labels, tuple(points)) for labels, points in joined.values())

    async def aclose(self) -> None:
        """Queries under way, and later ones, answer SOURCE_UNAVAILABLE."""
        await self._dispatcher.aclose()
        await self._connection.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
