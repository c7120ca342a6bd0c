"""What one decision about a target hands to the next."""

from msgspec import Struct

from autoscaler.core.model.gates import Admission
from autoscaler.core.model.launching import LaunchHistory

RATE_PERIOD = 60.0


class TargetHistory(Struct, frozen=True, gc=False):
    """One target's recent goals, writes and troubles."""

    accepted: int  # The last goal that tolerance let through.
    # Earlier accepted goals that can still be the highest or the lowest of a window, each with the time
    # at which it was superseded. A goal that stands needs no entry, so skipped decisions lose nothing.
    peaks: tuple[tuple[int, float], ...] = ()
    troughs: tuple[tuple[int, float], ...] = ()
    changes: tuple[tuple[float, int], ...] = ()  # When each recent write succeeded, and its step.
    unknown_change_at: float | None = None  # A write from before this history began.
    inherited_size: int | None = None  # What that write left.
    written: int | None = None  # What we last wrote, until someone else changes it.
    reverts: int = 0
    reverted_at: float = 0.0
    missing_since: float | None = None
    series_due: float | None = None  # While it wakes from 0: by when its workers should have been scraped.
    short_since: float | None = None  # Since when pods have been lacking, with none arriving.
    short_at: int = 0
    held_since: float | None = None  # Since when the drain has stood at `held_at`.
    held_at: int = 0
    filling: tuple[int, int, float] | None = None  # The fewest unfilled places, of what size, and since when.
    admission: Admission | None = None
    launching: LaunchHistory | None = None

    def recent_changes(self, now: float) -> list[tuple[float, int]]:
        return [(at, step) for at, step in self.changes if now - at < RATE_PERIOD]

    def is_inherited(self, now: float) -> bool:
        """Whether the last minute may hold writes that this history does not know of."""
        return self.unknown_change_at is not None and now - self.unknown_change_at < RATE_PERIOD
