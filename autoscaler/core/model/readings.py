"""From what the queries gave to one queue's reading, or why there is none."""

import json
import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Combine, OnMissingSeries, Policy, QueueSpec
from autoscaler.text import printable

# For samples that Prometheus could not date: the usual scrape interval.
ASSUMED_SAMPLE_AGE = 15.0
# No queue is this long, and the arithmetic on such a value could overflow.
MAX_VALUE = 1e15
_ENDS_OF_A_NAME = 24  # A longer one is shown without its middle.


class Series(Struct, frozen=True, gc=False):
    """One sample as the server gave it. It may be NaN, infinite or negative; a scalar has no labels."""

    labels: Mapping[str, str]
    value: float


class Missing(Struct, frozen=True, gc=False, tag=True):
    """No usable data. `detail` is one short line for a person, and holds no secret."""

    reason: Reason
    detail: str = ""
    parts: "Parts" = ()


# An empty tuple is a successful query that matched nothing.
QueryResult = tuple[Series, ...] | Missing


class Reading(Struct, frozen=True, gc=False, tag=True):
    """A queue as last sampled. That of several queues adds up those that have data, and carries them all."""

    depth: float
    read_at: float
    sampled_at: float  # When the queue looked like this.
    in_flight: float | None = None
    throughput: float | None = None
    in_flight_by_pod: Mapping[str, float] | None = None
    # The depth is good but another query failed: enough to grow on, never to shrink on.
    gap: Missing | None = None
    parts: "Parts" = ()
    # Where some pods' samples are old, these say whose, and `decide` settles what that means for the rest.
    pod_dates: Mapping[str, float] | None = None
    stale_pods: frozenset[str] = frozenset()  # By `maxAge`.
    oldest_age: float | None = None  # Of the waiting items, in seconds, if `queue.oldestAge` gave it.
    # With `queue.each`, this adds up the queues that may have work, and the others are only named.
    busy_queues: Mapping[str, "Reading | Missing"] | None = None
    empty_queues: frozenset[str] = frozenset()

    @property
    def is_whole(self) -> bool:
        """False if the depth leaves out a queue that has no data."""
        return not self.parts or all(isinstance(part, Reading) for _, part in self.parts)


# The name and the reading of each of a policy's `queues`, in their order.
Parts = tuple[tuple[str, Reading | Missing], ...]


def oldest_of(ages: Sequence[float | None]) -> float | None:
    """Of several queues' oldest items. It is unknown if that of any is."""
    return None if not ages or None in ages else max(filter(None, ages), default=0.0)


def combined(parts: Parts) -> Reading | Missing:
    """Several queues as one, as old as the oldest. A queue without data is a gap in it."""
    known = [part for _, part in parts if isinstance(part, Reading)]
    absent = [(name, part) for name, part in parts if isinstance(part, Missing)]
    gaps = [(name, part.gap) for name, part in parts if isinstance(part, Reading) and part.gap]
    # Workers' own series vanish with them, which must not hide a worse gap.
    gaps.sort(key=lambda named: named[1].reason is Reason.NO_SERIES)
    gap = next((Missing(each.reason, f"{name}: {each.detail}") for name, each in (*absent, *gaps)), None)
    if gap is not None and not known:
        return Missing(gap.reason, gap.detail, parts)

    def total(values: Sequence[float | None]) -> float | None:
        return None if absent or None in values else sum(filter(None, values), 0.0)

    ages = [part.oldest_age for part in known if part.depth or part.oldest_age is not None]
    return Reading(
        sum(part.depth for part in known),
        max(part.read_at for part in known),
        min(part.sampled_at for part in known),
        total([part.in_flight for part in known]),
        total([part.throughput for part in known]),
        gap=gap,
        parts=parts,
        oldest_age=None if absent else oldest_of(ages),
    )


def whole(queue: Reading | Missing | None) -> Reading | None:
    """The reading, if its depth is that of all the policy's queues."""
    return queue if isinstance(queue, Reading) and queue.is_whole else None


def each_reading(reading: Reading) -> list[Reading]:
    """Those of the policy's queues that have data."""
    if not reading.parts:
        return [reading]
    return [part for _, part in reading.parts if isinstance(part, Reading)] or [reading]


def sure_readings(policy: Policy, reading: Reading) -> list[Reading]:
    """Readings to correct for their age, one by one. The one that then leaves most items is right.

    Pods that finished before a queue was sampled took none of the items in that sample. So a queue with
    old samples must not make a fresh one look older.
    """
    known = [(name, part) for name, part in reading.parts if isinstance(part, Reading)]
    if not known:
        return [reading]
    if policy.combine is Combine.MAX:  # A worker may take an item from every queue.
        return [each for part in known if isinstance(each := combined((part,)), Reading)]
    known.sort(key=lambda named: named[1].sampled_at)
    newest = (combined(tuple(known[first:])) for first in range(len(known)))
    return [each for each in newest if isinstance(each, Reading)]


def says_the_same(one: Reading | Missing | None, other: Reading | Missing | None) -> bool:
    """Whether two readings differ only in their times."""
    if isinstance(one, Reading) and isinstance(other, Reading):
        return (
            one.depth == other.depth
            and one.in_flight == other.in_flight
            and one.throughput == other.throughput
            and one.in_flight_by_pod == other.in_flight_by_pod
            and one.oldest_age == other.oldest_age
            and one.gap == other.gap
            and one.pod_dates is other.pod_dates is None  # A pod's series is judged by its age.
            and (
                not one.parts
                or all(says_the_same(a, b) for (_, a), (_, b) in zip(one.parts, other.parts, strict=False))
            )
            and (one.busy_queues is other.busy_queues is None or _have_the_same_queues(one, other))
        )
    return one == other


def _have_the_same_queues(one: Reading, other: Reading) -> bool:
    ones, others = one.busy_queues or {}, other.busy_queues or {}
    same_names = one.empty_queues == other.empty_queues and ones.keys() == others.keys()
    return same_names and all(says_the_same(each, others[name]) for name, each in ones.items())


def quoted(name: str) -> str:
    """A queue's name for a message. It is data, and may hold anything."""
    shown = (
        name
        if len(name) <= 2 * _ENDS_OF_A_NAME + 3
        else f"{name[:_ENDS_OF_A_NAME]}...{name[-_ENDS_OF_A_NAME:]}"
    )
    return printable(json.dumps(shown, ensure_ascii=False))


Index = Mapping[str | None, Sequence[Series]] | Missing


class QueryRound:
    """One round of a policy's queries, from which each of its queues takes a reading."""

    def __init__(
        self,
        queue: QueueSpec,
        read_at: float,
        *,
        depth: QueryResult,
        in_flight: QueryResult | None = None,
        throughput: QueryResult | None = None,
        oldest_age: QueryResult | None = None,
        heartbeat: QueryResult | None = None,
        sample_age: float | None = None,
        pod_ages: Mapping[str, float] | None = None,
    ) -> None:
        """With `pod_ages`, neither `sample_age` nor the check of `maxAge` has covered `in_flight`."""
        self._pod_ages = pod_ages
        self._queue = queue
        self._label = queue.series_label or queue.each
        self._read_at = read_at
        self._sampled_at = read_at - queue.lag - (ASSUMED_SAMPLE_AGE if sample_age is None else sample_age)
        self._outage = None if heartbeat is None else _check_heartbeat(heartbeat)
        self._depth = self._index("depth", depth)
        self._in_flight = None if in_flight is None else self._index("inFlight", in_flight)
        self._throughput = None if throughput is None else self._index("throughput", throughput)
        self._oldest_age = None if oldest_age is None else self._index("oldestAge", oldest_age)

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
        reading = Reading(depth, self._read_at, self._sampled_at, in_flight, throughput, by_pod, gap)
        if self._oldest_age is not None and not isinstance(age := self.oldest_age(key), Missing):
            reading = replace(reading, oldest_age=age)
        if by_pod is None or self._pod_ages is None:
            return reading
        ages, limit = {pod: self._pod_ages[pod] for pod in by_pod}, self._queue.max_age or math.inf
        return replace(
            reading,
            pod_dates={pod: self._read_at - self._queue.lag - age for pod, age in ages.items()},
            stale_pods=frozenset(pod for pod, age in ages.items() if age > limit),
        )

    def oldest_age(self, key: str | None) -> float | Missing | None:
        """The highest of its series. An absent one is never 0: that would say that no item is late."""
        if self._oldest_age is None or isinstance(self._oldest_age, Missing):
            return self._oldest_age
        ages = [_checked("oldestAge", series.value) for series in self._oldest_age.get(key, ())]
        if not ages:
            return Missing(Reason.NO_SERIES, "queue.oldestAge matched no series")
        problem = next((age for age in ages if isinstance(age, Missing)), None)
        return problem or max(age for age in ages if not isinstance(age, Missing))

    def _index(self, field: str, answer: QueryResult) -> Index:
        if isinstance(answer, Missing):
            return Missing(answer.reason, f"queue.{field}: {answer.detail}")
        label = self._label
        if label is None:
            return {None: answer} if answer else {}
        index: dict[str | None, list[Series]] = {}
        for series in answer:
            index.setdefault(series.labels.get(label), []).append(series)
        if None in index and len(index) == 1:
            # The query dropped the label. That says nothing about any queue, whatever onMissingSeries is.
            return Missing(Reason.NO_SERIES, f"queue.{field} gave no series with a {label} label")
        return index

    def _single(self, field: str, index: Index, key: str | None) -> float | Missing:
        if isinstance(index, Missing):
            return index
        found = index.get(key)
        if not found:
            if self._queue.on_missing_series is OnMissingSeries.ZERO:
                return 0.0
            which = "" if key is None else f" with {self._label}={quoted(key)}"
            return Missing(Reason.NO_SERIES, f"queue.{field} matched no series{which}")
        if len(found) > 1:
            total = "sum()" if self._queue.each is None else f"sum by ({self._label}) ()"
            detail = f"queue.{field} gave {len(found)} series, not one: wrap it in {total}"
            return Missing(Reason.TOO_MANY_SERIES, detail)
        return _checked(field, found[0].value)

    def _busy(self, index: Index, key: str | None) -> float | dict[str, float] | Missing:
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


def _check_heartbeat(answer: QueryResult) -> Missing | None:
    if isinstance(answer, Missing):
        return Missing(answer.reason, f"queue.heartbeat: {answer.detail}")
    if not answer:
        return Missing(Reason.HEARTBEAT_DOWN, "queue.heartbeat matched no series")
    # With one exporter of several down, a sum over them is too low.
    down = sum(not series.value > 0 for series in answer)
    if down:
        return Missing(Reason.HEARTBEAT_DOWN, f"queue.heartbeat is 0 for {down} of {len(answer)} series")
    return None
