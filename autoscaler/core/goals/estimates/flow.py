"""The flow through a queue, pieced together from its samples: arrivals, ages and the pace of workers.

No query gives arrivals, but every item that arrived is waiting, in flight or finished.
"""

import math
from functools import lru_cache

from msgspec import Struct

from autoscaler.core.goals.estimates import ages
from autoscaler.core.goals.estimates.startup import Startup
from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE, Reading
from autoscaler.promql import first_window

USUAL_RATE_WINDOW = 60.0
USUAL_HORIZON = 300.0
USUAL_TICKS_A_SAMPLE = 3
# For this long after the work begins, the items under way are a large part of the evidence.
FIRST_ITEMS = 120.0


class Flow(Struct, frozen=True, gc=False):
    """A queue at its last sample, with the ages of its items and its rates."""

    at: float  # Of the last sample.
    depth: float
    busy: float
    period: float = ASSUMED_SAMPLE_AGE  # Between samples.
    cohorts: ages.Cohorts = ()
    first_at: float = -math.inf  # Of the first sample, while items that it found may still wait.
    unpaced_at: float = -math.inf  # Of the last at which items may have been finished uncounted.
    is_dated: bool = True  # Otherwise the last sample was only assumed to have the usual age.
    arrival_rate: float = 0.0
    recent_rate: float = 0.0  # Quicker to follow, and noisier.
    early: float = 0.0  # Finishes that the gauges have shown and the throughput has yet to.
    # Seconds of work and the items that they finished, the older ones fading.
    work: float = 0.0
    finished: float = 0.0
    lagged_busy: float = 0.0  # Smoothed as the throughput is, so that the two can be compared.
    busy_for: float = 0.0  # Seconds in which any item was in flight.
    # Since the last sign of progress, while items waited: seconds, and worker-seconds.
    stalled_for: float = 0.0
    stalled_work: float = 0.0
    duration_before_stall: float | None = None
    is_first: bool = True  # The work began under our eyes.
    starting_for: float = 0.0  # Items have waited, and pods have been bound, but none has run.

    @property
    def duration(self) -> float | None:
        """Seconds an item, by Little's law."""
        if self.finished < 0.05:
            return None
        if not self.work:  # No sample has caught an item in flight.
            return self.period / (1 + self.finished) if self.finished >= 1 else None
        # Just after a start, many items are under way and few have had the time to finish.
        nearly_done = self.lagged_busy * max(1 - self.busy_for / FIRST_ITEMS, 0.0) * self.is_first
        return max(min(self.work / (self.finished + nearly_done), 1.5 * self.busy_for), 0.001)


# All that needs remembering of an empty queue whose goal plans with no rates. Thousands may share it.
EMPTY = Flow(-math.inf, 0.0, 0.0)


@lru_cache(maxsize=1024)
def rate_window(query: str | None) -> float:
    """The range over which a query such as rate(x[5m]) averages."""
    return max(first_window(query or "") or USUAL_RATE_WINDOW, 1.0)


def redated(flow: Flow, period: float, guess: float) -> ages.Cohorts:
    """The items that ended a lull may have been dated by a `guess` at the time between samples."""
    if period < flow.period == ASSUMED_SAMPLE_AGE and len(flow.cohorts) == 1 and flow.first_at < flow.at:
        return tuple((at + (guess - period) / 2, count) for at, count in flow.cohorts)
    return flow.cohorts


def just_before(total: Flow, items: float) -> Flow | None:
    """A queue that is new in a total, as it was when still empty, with so many items' evidence."""
    if total.at in (total.first_at, -math.inf):
        return None
    part = min(items / total.finished, 1.0) if total.finished else 0.0
    work, finished = total.work * part, total.finished * part
    return Flow(
        total.at - total.period,
        0.0,
        0.0,
        total.period,
        work=work,
        finished=finished,
        busy_for=total.busy_for * bool(part),
    )


def by_broker(cohorts: ages.Cohorts, queue: Reading, first_at: float) -> ages.Cohorts:
    if queue.oldest_age is None:
        return cohorts
    return ages.starting_at(cohorts, queue.sampled_at - queue.oldest_age, first_at)


def pods_between(observation: Observation, start: float, end: float, startup: Startup) -> tuple[float, float]:
    """The pods that had loaded and still ran at `end`, and those that succeeded in the time up to it."""
    running = succeeded = 0
    loaded_by = startup.loaded_at(end)
    for target in (*observation.targets, *observation.departed):
        running += target.workers.running_by(loaded_by)
        for finish in reversed(target.workers.finishes):
            if finish.at <= start:
                break
            if finish.at <= end:
                succeeded += finish.succeeded
            elif finish.began is not None and finish.began <= loaded_by:
                running += 1
    return running, succeeded
