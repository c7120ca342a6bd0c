"""What a simulation is given, besides the policy."""

from dataclasses import dataclass
from typing import NamedTuple

from autoscaler.policy import Policy
from autoscaler.promql import keeps_label

MAX_ITEMS = 2_000_000
MAX_DAYS = 100
MAX_SECONDS = MAX_DAYS * 86400.0
# For items without dates: a Monday at midnight, UTC.
DEFAULT_START = 1893974400.0


class InputError(ValueError):
    """Input that cannot be simulated. The message names the cause."""


class Item(NamedTuple):
    """One piece of work in the queue."""

    arrival: float  # Seconds from the start.
    duration: float


@dataclass(frozen=True, slots=True)
class Settings:
    """The cluster around the policy. Times are seconds."""

    startup: float = 30.0  # From a pod's creation until it takes an item.
    scrape: float = 15.0
    grace: float = 30.0
    rate_window: float | None = None  # Default: the range in the throughput query, or a minute.
    per_pod: bool | None = None  # Whether inFlight has a pod label. Default: as its query suggests.
    max_wait: float = 300.0  # What a policy that states no wait and no deadline is scored against.
    initial_workers: int | None = None  # Default: the policy's min.
    budget: float | None = None  # The limit of the policy's budget, which it has to itself.
    start: float = DEFAULT_START  # Since the epoch: for schedules and finishBy.


def shows_pods(policy: Policy, settings: Settings) -> bool:
    """Whether the inFlight query says which pods are busy."""
    query = policy.queue.in_flight if policy.queue else None
    if query is None:
        return False
    return keeps_label(query, "pod") if settings.per_pod is None else settings.per_pod
