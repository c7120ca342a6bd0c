"""What one decision about a target hands to the next."""

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.now import Now

RATE_PERIOD = 60.0


class Memory(Struct, frozen=True, gc=False):
    """What one way of running workers remembers of a target. Each has a type of its own."""


class Quota(Struct, frozen=True, gc=False):
    """What is known of Kueue's answers to one Job."""

    size: int
    admitted: int
    refused: int | None = None  # The smallest size that it did not admit.
    held_since: float | None = None  # Since when pods of this size have waited for it.
    is_ready: bool = False
    since: float | None = None  # When `size`, `admitted` or `is_ready` last changed.


class Risk(Struct, frozen=True, gc=False):
    """A Job's use of `budget.priorityWhenAtRisk`."""

    workers: int
    only_measures: bool = False  # They run to find out how long an item takes.


class TargetHistory(Struct, frozen=True, gc=False):
    """One target's recent goals, writes and troubles."""

    accepted: int  # The last goal that tolerance let through.
    # Earlier accepted goals that can still be the highest or the lowest of a window, each with the time
    # at which it was superseded. A goal that stands needs no entry, so skipped decisions lose nothing.
    peaks: tuple[tuple[int, float], ...] = ()
    troughs: tuple[tuple[int, float], ...] = ()
    changes: tuple[tuple[float, int], ...] = ()  # When each recent change took effect, and its step.
    unknown_change_at: float | None = None  # A write from before this history began.
    written: int | None = None  # What we last wrote, until someone else changes it.
    reverts: int = 0
    reverted_at: float = 0.0
    missing_since: float | None = None
    series_due: float | None = None  # While it wakes from 0: by when its workers should have been scraped.
    short_since: float | None = None  # Since when pods have been lacking, with none arriving.
    short_at: int = 0
    held_since: float | None = None  # Since when the drain has stood at `held_at`.
    held_at: int = 0
    stalled_since: float | None = None  # Since when items and places have waited, with no worker starting.
    quota: Quota | None = None
    memory: Memory | None = None
    risk: Risk | None = None

    def recent_steps(self, now: Now) -> list[int]:
        return [step for at, step in self.changes if not now.reached(at + RATE_PERIOD)]

    def with_change(self, step: int, at: float) -> "TargetHistory":
        if not step:
            return self
        recent = [change for change in self.changes if at - change[0] < RATE_PERIOD]
        return replace(self, changes=(*recent, (at, step)))

    def is_inherited(self, now: Now) -> bool:
        """Whether the last minute may hold writes that this history does not know of."""
        return self.unknown_change_at is not None and not now.reached(self.unknown_change_at + RATE_PERIOD)
