"""From what the queries gave to one queue's reading, or why there is none."""

import math
from collections.abc import Mapping

from msgspec import Struct

from autoscaler.core.model.reasons import Reason
from autoscaler.policy import OnMissingSeries, QueueSpec

# For samples that Prometheus could not date: the usual scrape interval.
ASSUMED_SAMPLE_AGE = 15.0
# No queue is this long, and the arithmetic on such a value could overflow.
MAX_VALUE = 1e15


class Series(Struct, frozen=True, gc=False):
    """One sample as the server gave it. It may be NaN, infinite or negative; a scalar has no labels."""

    labels: Mapping[str, str]
    value: float


class Missing(Struct, frozen=True, gc=False, tag=True):
    """No usable data. `detail` is one short line for a person, and holds no secret."""

    reason: Reason
    detail: str = ""


# An empty tuple is a successful query that matched nothing.
Answer = tuple[Series, ...] | Missing


class Reading(Struct, frozen=True, gc=False, tag=True):
    depth: float
    read_at: float
    sampled_at: float  # When the queue looked like this.
    in_flight: float | None = None
    throughput: float | None = None
    in_flight_by_pod: Mapping[str, float] | None = None
    # The depth is good but another query failed: enough to grow on, never to shrink on.
    gap: Missing | None = None


def says_the_same(one: Reading | Missing | None, other: Reading | Missing | None) -> bool:
    """Whether two readings differ only in their times."""
    if isinstance(one, Reading) and isinstance(other, Reading):
        return (
            one.depth == other.depth
            and one.in_flight == other.in_flight
            and one.throughput == other.throughput
            and one.in_flight_by_pod == other.in_flight_by_pod
            and one.gap == other.gap
        )
    return one == other


class Answers:
    """One round of a policy's queries, from which each of its queues takes a reading."""

    def __init__(
        self,
        queue: QueueSpec,
        read_at: float,
        *,
        depth: Answer,
        in_flight: Answer | None = None,
        throughput: Answer | None = None,
        heartbeat: Answer | None = None,
        sample_age: float | None = None,
    ) -> None:
        self._queue = queue
        self._read_at = read_at
        self._sampled_at = read_at - queue.lag - (ASSUMED_SAMPLE_AGE if sample_age is None else sample_age)
        self._outage = None if heartbeat is None else _check_heartbeat(heartbeat)
        self._depth = self._index("depth", depth)
        self._in_flight = None if in_flight is None else self._index("inFlight", in_flight)
        self._throughput = None if throughput is None else self._index("throughput", throughput)

    def reading(self, key: str | None) -> Reading | Missing:
        """The reading of the queue whose `seriesLabel` is `key`; `None` without a `seriesLabel`."""
        if self._outage is not None:
            return self._outage
        depth = self._single("depth", self._depth, key)
        if isinstance(depth, Missing):
            return depth
        in_flight = throughput = by_pod = gap = None
        if self._throughput is not None:
            pace = self._single("throughput", self._throughput, key)
            gap, throughput = (pace, None) if isinstance(pace, Missing) else (None, pace)
        if self._in_flight is not None:
            busy = self._busy(self._in_flight, key)
            if isinstance(busy, Missing):
                gap = busy
            elif isinstance(busy, dict):
                in_flight, by_pod = sum(busy.values()), busy
            else:
                in_flight = busy
        return Reading(depth, self._read_at, self._sampled_at, in_flight, throughput, by_pod, gap)

    def _index(self, field: str, answer: Answer) -> dict[str | None, list[Series]] | Missing:
        if isinstance(answer, Missing):
            return Missing(answer.reason, f"queue.{field}: {answer.detail}")
        label = self._queue.series_label
        if label is None:
            return {None: list(answer)} if answer else {}
        index: dict[str | None, list[Series]] = {}
        for series in answer:
            index.setdefault(series.labels.get(label), []).append(series)
        if None in index and len(index) == 1:
            # The query dropped the label. That says nothing about any queue, whatever onMissingSeries is.
            return Missing(Reason.NO_SERIES, f"queue.{field} gave no series with a {label} label")
        return index

    def _single(
        self, field: str, index: dict[str | None, list[Series]] | Missing, key: str | None
    ) -> float | Missing:
        if isinstance(index, Missing):
            return index
        found = index.get(key)
        if not found:
            if self._queue.on_missing_series is OnMissingSeries.ZERO:
                return 0.0
            which = "" if key is None else f' with {self._queue.series_label}="{key}"'
            return Missing(Reason.NO_SERIES, f"queue.{field} matched no series{which}")
        if len(found) > 1:
            return Missing(
                Reason.TOO_MANY_SERIES, f"queue.{field} gave {len(found)} series, not one: wrap it in sum()"
            )
        return _checked(field, found[0].value)

    def _busy(
        self, index: dict[str | None, list[Series]] | Missing, key: str | None
    ) -> float | dict[str, float] | Missing:
        found = None if isinstance(index, Missing) else index.get(key)
        if found:
            by_pod = {series.labels["pod"]: series.value for series in found if "pod" in series.labels}
            if len(by_pod) == len(found):
                problems = (_checked("inFlight", value) for value in by_pod.values())
                return next((problem for problem in problems if isinstance(problem, Missing)), by_pod)
        return self._single("inFlight", index, key)


def _checked(field: str, value: float) -> float | Missing:
    if 0 <= value <= MAX_VALUE:
        return value
    return Missing(Reason.INVALID_VALUE, f"queue.{field} gave {'NaN' if math.isnan(value) else f'{value:g}'}")


def _check_heartbeat(answer: Answer) -> Missing | None:
    if isinstance(answer, Missing):
        return Missing(answer.reason, f"queue.heartbeat: {answer.detail}")
    if not answer:
        return Missing(Reason.HEARTBEAT_DOWN, "queue.heartbeat matched no series")
    # With one exporter of several down, a sum over them is too low.
    down = sum(not series.value > 0 for series in answer)
    if down:
        return Missing(Reason.HEARTBEAT_DOWN, f"queue.heartbeat is 0 for {down} of {len(answer)} series")
    return None
