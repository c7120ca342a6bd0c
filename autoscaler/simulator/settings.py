"""What a simulation is given, besides the policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autoscaler.policy import Policy, QueueSpec
from autoscaler.policy.problems import quote
from autoscaler.promql import keeps_label

MAX_ITEMS = 2_000_000
MAX_WORKERS = 100_000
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


class QueuedItem(Item):
    """An item that names which of a policy's `queues` it arrives in."""

    queue: str

    @classmethod
    def of(cls, item: Item, queue: str) -> "QueuedItem":
        queued = cls(*item)
        queued.queue = queue
        return queued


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
    gated: bool = False  # The Job's pod template has our scheduling gate.
    loading: float = 0.0  # The last part of `startup`, in which the pod already runs and is Ready.


def queue_numbers(items: Sequence[Item], policy: Policy) -> list[int]:
    """Each item's place among the policy's `queues`. Items that name none go to each in turn."""
    numbers = {queue.name: number for number, queue in enumerate(policy.queues)}
    try:
        return [
            numbers[item.queue] if isinstance(item, QueuedItem) else turn % len(numbers)
            for turn, item in enumerate(items if numbers else ())
        ]
    except KeyError as error:
        name = quote(error.args[0])
        raise InputError(f"an item's queue is {name}, but the policy has {', '.join(numbers)}") from None


def shows_pods(policy: Policy, settings: Settings) -> bool:
    """Whether the inFlight queries say which pods are busy."""
    return bool(policy.all_queues) and all(queue_shows_pods(queue, settings) for queue in policy.all_queues)


def queue_shows_pods(queue: QueueSpec, settings: Settings) -> bool:
    if queue.in_flight is None:
        return False
    return keeps_label(queue.in_flight, "pod") if settings.per_pod is None else settings.per_pod
