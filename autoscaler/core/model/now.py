"""The time of one pass, which keeps track of how the rules have used it.

A rule that waits asks whether a moment has been reached, and the pass is repeated at that moment. A rule that
computes with the time reads it, and the pass is repeated at every tick. So no rule has to say that it depends
on the time, and none can forget to.
"""

import math

from autoscaler.core.model.readings import Reading


class Now:
    """Seconds on the observer's monotonic clock."""

    __slots__ = ("_is_read", "next_wake", "stamp", "wall_offset")

    def __init__(self, seconds: float, wall_offset: float = 0.0) -> None:
        self.stamp = seconds  # For dating a record, an estimate or a forecast. No rule decides on it.
        self.wall_offset = wall_offset
        self.next_wake = math.inf
        self._is_read = False

    @property
    def matters(self) -> bool:
        """Whether the same inputs might give another decision later."""
        return self._is_read or self.next_wake < math.inf

    def reached(self, moment: float) -> bool:
        if moment <= self.stamp:
            return True
        if moment < self.next_wake:
            self.next_wake = moment
        return False

    def read(self) -> float:
        self._is_read = True
        return self.stamp

    def left_until(self, wall: float) -> float:
        """The seconds to a time of the wall clock. Once they are 0 or less, they stay so."""
        left = wall - (self.stamp + self.wall_offset)
        self._is_read |= left > 0
        return left

    def sampled_since(self, reading: Reading, moment: float) -> bool:
        """A reading that says the same as the last one still has a later sample."""
        is_since = reading.sampled_at >= moment
        self._is_read |= not is_since
        return is_since
