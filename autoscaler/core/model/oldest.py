"""How long a queue's oldest item has waited."""

from msgspec import Struct


class OldestItem(Struct, frozen=True, gc=False):
    """A moment, not an age, so that it stays right while decisions are skipped."""

    arrived_at: float | None  # On the observer's monotonic clock. None if no item waits.
    is_measured: bool  # By the broker. Otherwise it is estimated from the queue's samples.

    def age(self, at: float) -> float:
        return 0.0 if self.arrived_at is None else max(at - self.arrived_at, 0.0)
