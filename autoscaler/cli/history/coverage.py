"""When the leader was scraped, and where one leader's totals meet the next one's."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from autoscaler.cli.history.store import Store, together
from autoscaler.prometheus import RangeSeries
from autoscaler.telemetry.metrics import PREFIX

LEADER, COUNTING_SINCE = f"{PREFIX}_leader", f"{PREFIX}_counting_since_timestamp_seconds"
HOW_TO_SCRAPE = "scrape /metrics of every replica, as the chart's serviceMonitor.enabled does"
_MOST_POINTS = 5000
_MISSED_SCRAPES = 2.5
_SHORTEST_GAP = 5.0
# For this long, a target's workers are taken to have stayed as the old leader's last scrape showed them.
_LONGEST_SEAM = 65.0


class Gap(Struct, frozen=True):
    """A time without samples of a leader."""

    start: float
    end: float
    standby_scraped: bool
    counted: bool  # The totals go on across it.


class Seam(NamedTuple):
    """From a scrape to the next leader's totals, or to the period's edge. Negative if too much is counted."""

    instance: str
    at: float
    seconds: float


class Coverage(NamedTuple):
    """The gaps and seams of a period."""

    gaps: list[Gap]
    seams: list[Seam]
    has_leader: bool
    has_totals: bool
    failovers: int


async def coverage_of(store: Store, start: float, end: float) -> Coverage:
    step = _step(start, end)
    queries = {
        "any": f"max(timestamp({LEADER}) and {LEADER})",
        "leader": f"timestamp({LEADER}) and {LEADER} == 1",
        "since": f"{COUNTING_SINCE} > 0",
    }
    first = end - (end - start) // step * step
    found = await together({name: store.between(query, first, end, step) for name, query in queries.items()})
    scraped, led = (
        sorted({at for each in found[name] for _, at in each.points}) for name in ("any", "leader")
    )
    intervals = [b - a for a, b in itertools.pairwise(scraped)]
    longest = max(_MISSED_SCRAPES * max(statistics.median(intervals or [60]), step), _SHORTEST_GAP)
    terms = _terms(found["leader"], found["since"])
    seams = [
        Seam(old.instance, old.last, new.since - old.last)
        for each in terms
        for old, new in itertools.pairwise(each)
        if abs(new.since - old.last) <= _LONGEST_SEAM
    ]
    seams += (seam for each in terms for seam in _at_the_edges(each, start, end, longest))
    gaps = []
    for a, b in itertools.pairwise([start, *(at for at in led if start < at < end), end]):
        if b - a > longest or not led:
            standby = sum(a < at < b for at in scraped) * longest >= b - a
            goes_on = any(
                term.since <= a + _LONGEST_SEAM and term.last >= b for each in terms for term in each
            )
            gaps.append(Gap(a, b, standby, goes_on and (a > start or standby)))
    has_leader = any(start <= at <= end for at in led)
    return Coverage(gaps, seams, has_leader, any(terms), sum(len(each[1:]) for each in terms))


def scraped_from(gaps: list[Gap], start: float, end: float) -> float:
    """Just before the period's first scrape of a leader, which is known only to within a step."""
    first = gaps[0].end if gaps and gaps[0].start == start else start
    return max(first - _step(start, end), start)


def _step(start: float, end: float) -> float:
    return max((end - start) // _MOST_POINTS, 1)


class _Term(NamedTuple):
    """One process's time as the leader."""

    since: float
    instance: str
    samples: list[float]  # Their times.

    @property
    def last(self) -> float:
        return self.samples[-1]


def _at_the_edges(terms: list[_Term], start: float, end: float, longest: float) -> Iterator[Seam]:
    """Not for a replica that restarted, whose totals Prometheus extends by itself."""
    for term in terms:
        # A leader's second sample holds what it caught up, so only the third gives a rate.
        if len(term.samples) > 2 and sum(other.instance == term.instance for other in terms) == 1:
            if 0 < start - term.samples[0] <= longest and start - term.since > _LONGEST_SEAM + longest:
                yield Seam(term.instance, term.samples[0], term.samples[0] - start)
            if end - term.last <= longest and term is terms[-1]:
                yield Seam(term.instance, term.last, end - term.last)


def _terms(samples: tuple[RangeSeries, ...], counting: tuple[RangeSeries, ...]) -> list[list[_Term]]:
    """Those of each installation, in order."""

    def process(series: RangeSeries) -> frozenset[tuple[str, str]]:
        return frozenset((name, value) for name, value in series.labels.items() if name != "__name__")

    sampled_at = {process(each): dict(each.points) for each in samples}
    terms: dict[object, list[_Term]] = defaultdict(list)
    for series in counting:
        times, labels = sampled_at.get(process(series), {}), series.labels
        installation = labels.get("cluster"), labels.get("namespace"), labels.get("job")
        for since, points in itertools.groupby(series.points, key=lambda point: point[1]):
            if sampled := sorted({times[at] for at, _ in points if at in times}):
                terms[installation].append(_Term(since, labels.get("instance", ""), sampled))
    return [sorted(each) for each in terms.values()]
