"""When to ask for a query, so that each new sample is read just after it is stored.

Prometheus scrapes a target at a fixed period and phase, and the samples' dates show both. Asking for a date
costs a query, so a phase that has held is checked ever more rarely.
"""

import math
from typing import NamedTuple

# From a sample's date until it is asked for. It grows for an exporter that is slow to answer.
LEAST_MARGIN, MOST_MARGIN = 0.15, 2.0
# A date is worked out from an age, so it is off by the time that the request took to reach the server.
TOLERANCE = 0.25
# Ticks fall on multiples of this, so that queries of one exporter still share their requests.
GRID = 0.2
LONGEST_PERIOD = 300.0
FIRST_PAUSE, LONGEST_PAUSE = 60.0, 600.0
# A restarted exporter has a new phase. This many surprises in quick succession mean that there is none.
SURPRISES = 3
# Between two queries' first checks. Learning a phase doubles a query's cost, so a fleet does it bit by bit.
STAGGER = 0.5


class Beat(NamedTuple):
    """Ticks at `offset` plus the multiples of `step`."""

    step: float
    offset: float


def step_for(period: float, interval: float) -> float | None:
    """The longest within `interval` that keeps in time with the scrapes. None if they come more often."""
    if period < interval:
        return interval if interval % period == 0 else None
    if period % 1:
        return None
    return period / math.ceil(period / interval)


class FirstChecks:
    """When each of a controller's queries may first ask for dates."""

    def __init__(self) -> None:
        self._last = -math.inf

    def book(self, earliest: float) -> float:
        self._last = min(max(self._last + STAGGER, earliest), earliest + LONGEST_PAUSE)
        return self._last


class ScrapeFollower:
    """What the dates of one query's samples have shown. Times are the observer's."""

    __slots__ = (
        "_asked_at",
        "_check_at",
        "_found_at",
        "_interval",
        "_margin",
        "_pause",
        "_period",
        "_rests_until",
        "_stamp",
        "_surprises",
        "beat",
    )

    def __init__(self, interval: float, first_check: float) -> None:
        self.beat: Beat | None = None  # None without a steady phase.
        self._interval = interval
        self._check_at, self._pause = first_check, FIRST_PAUSE
        self._margin = LEAST_MARGIN
        self._period: float | None = None
        self._rests_until = -math.inf  # Even dates that cost nothing are ignored until then.
        # The last sample's date, and the first and the last tick that asked for it.
        self._stamp = self._found_at = self._asked_at = -math.inf
        self._surprises = 0.0

    def wants_date(self, now: float) -> bool:
        return now >= self._check_at

    def note(self, asked_at: float, age: float | None) -> None:
        """Take in the age of the sample that a tick found, or that it could not be dated."""
        if asked_at < self._rests_until:
            return
        if age is None or age > LONGEST_PERIOD:
            if asked_at >= self._check_at:
                self._check_at = asked_at + self._next_pause()
            return
        stamp, before = asked_at - age, self._asked_at
        gap, self._asked_at = stamp - self._stamp, asked_at
        if abs(gap) < TOLERANCE:
            return
        # Unless two ticks found the same sample, there may have been others between the two dates.
        is_period = before > self._found_at or abs(gap - self._interval) < TOLERANCE
        is_next = asked_at - before < 1.5 * self._interval  # No tick has gone undated in between.
        self._stamp, self._found_at = stamp, asked_at
        if self._period is not None and _is_multiple(gap, self._period) and (is_next or age < self._period):
            self._keep_time(asked_at, self._period, missed_by=before - stamp if is_next else 0.0)
        elif self._period is None and is_next and is_period and gap > 0.5 and _is_multiple(gap, 1.0):
            self._keep_time(asked_at, round(gap), missed_by=before - stamp)
        elif self._period is not None or is_next:
            self._start_over(asked_at)

    def _keep_time(self, now: float, period: float, missed_by: float) -> None:
        """`missed_by` is how long after its date the sample was asked for in vain."""
        step = step_for(period, self._interval)
        if step is None or missed_by > MOST_MARGIN:  # By remote write, say, or the oldest of many targets'.
            self._rest(now)
            return
        is_proven, self._period = self._period is not None and missed_by <= 0, period
        self._margin = max(self._margin * 0.98, 1.5 * missed_by, LEAST_MARGIN)
        due = self._stamp + self._margin
        # Stay on a beat that will do, or the noise in the dates would move it to and fro.
        if self.beat is None or self.beat.step != step or (self.beat.offset - due + 0.05) % step > GRID + 0.1:
            self.beat, is_proven = Beat(step, math.ceil(due / GRID) * GRID % step), False
        periods = 1
        if is_proven:
            self._surprises = max(self._surprises - 0.25, 0.0)
            periods = math.ceil(self._next_pause() / period)
        self._check_at = due + periods * period - step / 2

    def _start_over(self, now: float) -> None:
        self._surprises += 1 if self._period is not None else 0.5
        self._period, self._check_at = None, now
        if self._surprises >= SURPRISES:
            self._rest(now)

    def _rest(self, now: float) -> None:
        self.beat, self._period, self._margin = None, None, LEAST_MARGIN
        self._check_at = self._rests_until = now + self._next_pause()
        self._surprises = SURPRISES - 1

    def _next_pause(self) -> float:
        pause, self._pause = self._pause, min(2 * self._pause, LONGEST_PAUSE)
        return pause


def _is_multiple(seconds: float, period: float) -> bool:
    return abs(math.remainder(seconds, period)) < TOLERANCE
