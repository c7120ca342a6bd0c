"""How far the Job controller's view of pods is behind ours, from how soon it acknowledges their ends."""

import math
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from autoscaler.core.model.job_controller import BATCH_PERIOD

MEASUREMENTS_KEPT = 48
# Measurements that disagree by more than this are of different lags, and the older ones are dropped.
_JITTER = 0.2
# The longest of n waits that are spread over a period falls this many nths short of it once in 20 times.
_SHORTFALL = 3.0
# No sync is this quick: we were held up ourselves, and read both events at once.
_READ_TOGETHER = 0.005


class Measurement(Struct, frozen=True, gc=False):
    """The delay from a pod event to its acknowledgement: the lag, plus a wait of up to one batch period."""

    delay: float
    full_wait: bool = False  # The event opened a batch, and nothing cut that short.
    unhurried: bool = True  # No write of ours made the Job controller look sooner.

    @property
    def least(self) -> float:
        return max(self.delay - BATCH_PERIOD, 0.0)

    @property
    def most(self) -> float:
        return self.least if self.full_wait and self.delay >= BATCH_PERIOD else self.delay


class Lag(Struct, frozen=True, gc=False):
    """An estimate of the lag."""

    seconds: float = 0.0
    margin: float = math.inf  # How much greater it may be.


def estimate_lag(measurements: Sequence[Measurement]) -> Lag:
    """Oldest first. One measurement that contradicts the others is enough to replace them."""
    least, most, unhurried = 0.0, math.inf, 0
    for measurement in reversed(measurements):
        if max(least, measurement.least) > min(most, measurement.most) + _JITTER:
            break
        least, most = max(least, measurement.least), min(most, measurement.most)
        unhurried += measurement.unhurried
    shortfall = _SHORTFALL * BATCH_PERIOD / unhurried if unhurried else math.inf
    # A slow sync lengthens a delay and nothing shortens one, so where the bounds cross the upper one holds.
    least = min(least, most)
    return Lag(least, min(most - least, shortfall))


def is_news(measurement: Measurement, lag: Lag) -> bool:
    """A measurement that our own step prompted mostly echoes the estimate that timed the step."""
    if measurement.delay < _READ_TOGETHER:
        return False
    most = lag.seconds + lag.margin
    return measurement.unhurried or measurement.least > most + _JITTER or measurement.most < most


class LagMeter:
    """The running estimate, from the Jobs of one namespace.

    A delay may be one Job's own, as when a quota or a webhook holds up its syncs. So tenants share none.
    ."""

    def __init__(self) -> None:
        self.estimate = Lag()
        self.resumed_at: float | None = None  # When our watch of pods came back, until the next measurement.
        self._measurements: deque[Measurement] = deque(maxlen=MEASUREMENTS_KEPT)
        self._round_trips: deque[float] = deque(maxlen=8)

    @property
    def round_trip(self) -> float:
        """Of our writes to Jobs: a slow one, but not the slowest."""
        return sorted(self._round_trips)[-2:][0] if self._round_trips else 0.0

    def add_round_trip(self, seconds: float) -> None:
        self._round_trips.append(seconds)

    def add(self, measurement: Measurement, happened_at: float) -> None:
        if self.resumed_at is not None and happened_at >= self.resumed_at:
            self.resumed_at = None
        if is_news(measurement, self.estimate):
            self._measurements.append(measurement)
            self.estimate = estimate_lag(self._measurements)

    def watch_resumed(self, now: float) -> None:
        self.resumed_at = now

    def distrust(self) -> None:
        """A step that was timed by the estimate has cost a pod."""
        self._measurements.clear()
        self.estimate = Lag(self.estimate.seconds)
