"""From what the queries gave to the readings of all the queues that `queue.each` finds."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from autoscaler.core.model.readings import (
    ASSUMED_SAMPLE_AGE,
    Index,
    Missing,
    QueryRound,
    Reading,
    oldest_of,
    quoted,
)
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import OnMissingSeries, QueueSpec

MAX_QUEUES = 10_000
MAX_NAME_LENGTH = 1024


def round_type(queue: QueueSpec) -> type[QueryRound]:
    return QueryRound if queue.each is None else EachRound


class EachRound(QueryRound):
    """A round whose one reading adds up all queues, and carries those that may have work."""

    def __init__(
        self, queue: QueueSpec, read_at: float, *, ages: Sequence[Mapping[str, float]] = (), **answers: Any
    ) -> None:
        """`ages` are for `depth` and `inFlight`: by each queue's name, and under "" for what all share.

        With them, the check of `maxAge` may have left out the queues' own series.
        """
        if any(ages):
            answers["sample_age"] = max(statistics.median_low(each.values()) for each in ages if each)
        super().__init__(queue, read_at, **answers)
        self._absent_is_zero = queue.on_missing_series is OnMissingSeries.ZERO
        self._ages = [
            (index, each, max(each.values(), default=ASSUMED_SAMPLE_AGE))
            for index, each in zip((self._depth, self._in_flight), ages, strict=False)
            if index and not isinstance(index, Missing)
        ]

    def reading(self, key: str | None) -> Reading | Missing:
        depths = self._outage or self._depth
        if isinstance(depths, Missing):
            return depths
        if not depths and not self._absent_is_zero:  # An exporter that is down gives the same answer.
            return Missing(Reason.NO_SERIES, "queue.depth matched no series")
        others = [index for index in (self._in_flight, self._throughput) if index is not None]
        known = [depths, *(index for index in others if not isinstance(index, Missing))]
        names = set(depths).union(*known[1:2] if self._absent_is_zero else ())
        if (count := len(names) - (None in names)) > MAX_QUEUES:
            found = f"queue.each finds {count:,} queues, and {MAX_QUEUES:,} is the most"
            advice = "divide them among several policies, or leave out the empty ones"
            return Missing(Reason.TOO_MANY_SERIES, f"{found}; {advice}")
        with_work = {name for index in known for name, found in index.items() if any(s.value for s in found)}
        gaps, busy = [index for index in others if isinstance(index, Missing)], {}
        for name in sorted(names & with_work, key=lambda name: name or ""):
            if name is None or len(name) > MAX_NAME_LENGTH:
                gaps.append(self._refusal(name))
            else:
                busy[name] = self._dated(name, super().reading(name))
        readings = [each for each in busy.values() if isinstance(each, Reading)]
        ages = [each.oldest_age for each in readings if each.depth]
        return Reading(
            sum(each.depth for each in readings),
            self._read_at,
            self._sampled_at,
            self._total(self._in_flight, [each.in_flight for each in readings]),
            self._total(self._throughput, [each.throughput for each in readings]),
            gap=next(iter(gaps), None),
            oldest_age=oldest_of(ages),
            busy_queues=busy,
            empty_queues=frozenset(filter(None, names - with_work)),
        )

    def _refusal(self, name: str | None) -> Missing:
        problem = f"a series has no {self._label} label"
        if name is not None:
            problem = f"the name {quoted(name)} is longer than {MAX_NAME_LENGTH:,} characters"
        return Missing(Reason.INVALID_VALUE, f"queue.each: {problem}, so its items get no workers")

    def _dated(self, name: str, reading: Reading | Missing) -> Reading | Missing:
        if isinstance(reading, Missing) or not self._ages:
            return reading
        # A query may make the label up, and then any series may be this queue's.
        age = max(
            max(ages.get(name, oldest if name in index else 0.0), ages.get("", 0.0))
            for index, ages, oldest in self._ages
        )
        if age > (self._queue.max_age or math.inf):
            return Missing(Reason.STALE_DATA, f"it has a sample older than {self._queue.max_age:g}s")
        return replace(reading, sampled_at=self._read_at - self._queue.lag - age)

    def _total(self, index: Index | None, values: list[float | None]) -> float | None:
        if index is None or isinstance(index, Missing) or not (index or self._absent_is_zero):
            return None
        return sum(filter(None, values), 0.0)
