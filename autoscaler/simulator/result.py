"""What a simulation gives: scores, and series over time. Times are seconds from its start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.reasons import Reason
from autoscaler.simulator.cluster import Cluster
from autoscaler.simulator.settings import Item


@dataclass(frozen=True, slots=True)
class Scores:
    """How well a simulation went, and what it cost."""

    items: int
    finished: int
    interrupted: int
    within_goal: float  # A fraction of the items. An interrupted one is a miss.
    wait_p99_seconds: float
    worker_seconds: float  # From each pod's creation to its exit.
    work_seconds: float  # Of the finished items.
    peak_workers: int  # Starting and terminating pods included.
    writes: int


class Point(NamedTuple):
    """The queue and the workers at one moment."""

    at: float
    depth: int
    in_flight: int
    size: int  # Parallelism or replicas.
    workers: int  # Pods that exist.


@dataclass(frozen=True, slots=True)
class Result:
    """A simulation's scores, and the series behind them."""

    scores: Scores
    series: Sequence[Point]  # At each scrape.
    arrivals: Sequence[float]  # In order.
    waits: Sequence[float]  # For each arrival: until its first start, or else the end.
    last_finish: float
    max_wait: float | None  # What `within_goal` is measured against: this, or the deadline.
    deadline: float | None
    conditions: tuple[Reason, ...] = ()  # Those that the policy reported at some time.
    learned: Learned | None = None  # To pass to the next run of a CronJob.


def score(
    cluster: Cluster,
    items: Sequence[Item],
    max_wait: float | None,
    deadline: float | None,
    limits: Sequence[float | None],
) -> tuple[Scores, list[float]]:
    """`limits` holds the maxWait of each of a policy's `queues`, which replaces `max_wait` for its items."""
    own = [limits[number] for number in cluster.queue_numbers] or [None] * len(items)
    start = cluster.settings.start
    waits = [
        max((cluster.now if began is None else began) - start - item.arrival, 0.0)
        for item, began in zip(items, cluster.first_start, strict=True)
    ]
    good = sum(
        ended is not None
        and index not in cluster.interrupted
        and (max_wait is None or waits[index] <= (own[index] or max_wait) + 1e-6)
        and (deadline is None or ended - start <= deadline)
        for index, ended in enumerate(cluster.finished_at)
    )
    scores = Scores(
        items=len(items),
        finished=cluster.finished,
        interrupted=len(cluster.interrupted),
        within_goal=good / len(items),
        wait_p99_seconds=round(sorted(waits)[math.ceil(0.99 * len(waits)) - 1], 3),
        worker_seconds=round(cluster.worker_seconds, 3),
        work_seconds=round(cluster.work_seconds, 3),
        peak_workers=cluster.peak,
        writes=cluster.writes,
    )
    return scores, waits
