"""What the timed drain observes and remembers."""

from autoscaler.core.model.history import Memory
from autoscaler.core.model.observation import Observed


class Timing(Observed, frozen=True, gc=False):
    """What a drain step is timed by, besides the Job controller's lag."""

    lag_margin: float = 0.0  # How much greater than measured that lag may be. Infinite at first.
    syncs: tuple[float, ...] = ()  # When the Job controller has just synced this Job, or is about to.
    round_trip: float = 0.0  # Of a write to the API server.
    resumed_at: float | None = None  # When our watch of pods came back, unless it has since seen a pod too.


class DrainMemory(Memory, frozen=True, gc=False):
    """The sizes that may still be taking effect."""

    inherited_size: int | None = None  # What the leader before us left.
    filling: tuple[int, int, float] | None = None  # The fewest unfilled places, of what size, and since when.
