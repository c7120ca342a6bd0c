"""How long a queue's oldest item has waited."""

from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct


class AgeSource(StrEnum):
    """How much is known of an age."""

    MEASURED = "measured"  # By the broker.
    ESTIMATED = "estimated"  # From the queue's samples.
    AT_LEAST = "at_least"  # The item was there when the queue was first seen.
    AT_MOST = "at_most"  # Workers take items at a pace that no query gives, so it may have gone.
    UNKNOWN = "unknown"  # Both of those.


class OldestItem(Struct, frozen=True, gc=False):
    """A moment, not an age, so that it stays right while decisions are skipped."""

    arrived_at: float | None  # On the observer's monotonic clock. None if no item waits.
    source: AgeSource

    def age(self, at: float) -> float:
        return 0.0 if self.arrived_at is None else max(at - self.arrived_at, 0.0)


def estimate(arrived_at: float | None, *, may_be_older: bool, may_be_younger: bool) -> OldestItem:
    if may_be_older:
        return OldestItem(arrived_at, AgeSource.UNKNOWN if may_be_younger else AgeSource.AT_LEAST)
    return OldestItem(arrived_at, AgeSource.AT_MOST if may_be_younger else AgeSource.ESTIMATED)


def oldest_among(items: Collection[OldestItem]) -> OldestItem:
    """Of several queues. Any of them may hide an older item, but only the oldest can be too old."""
    waiting = [item for item in items if item.arrived_at is not None] or items
    first = min(waiting, key=lambda item: item.arrived_at or 0.0)
    sources = {item.source for item in waiting}
    if len(sources) == 1:
        return first
    return estimate(
        first.arrived_at,
        may_be_older=not sources.isdisjoint((AgeSource.AT_LEAST, AgeSource.UNKNOWN)),
        may_be_younger=first.source in (AgeSource.AT_MOST, AgeSource.UNKNOWN),
    )
