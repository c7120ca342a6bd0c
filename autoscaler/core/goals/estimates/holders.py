"""Which pods hold the items in flight, from a Job's pods set against its queue's samples.

A running pod need not hold an item: it may be loading, or waiting on an empty queue. Nor need an item in
flight have a pod: its worker may have died.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.goals.estimates.startup import Startup
from autoscaler.core.model.observation import Observation, Target, is_one_item
from autoscaler.core.model.readings import Reading, each_reading, whole
from autoscaler.core.model.workers import Workers
from autoscaler.policy import Combine, Policy

# From running to its first item. A slower worker shows it, or says so by `worker.startup`.
USUAL_WARM_UP = 20.0


class Holders(Struct, frozen=True, gc=False):
    """What the samples so far say of who holds a queue's items."""

    # Pods that were running by then have had the time to take an item, or have seen the queue empty.
    warm_by: float = 0.0
    orphans: float = 0.0  # Items in flight that no pod of the targets holds.
    abandoned_at: float | None = None  # The first sample to show them while there was no pod at all.


NO_HOLDERS = Holders()


def follow_holders(policy: Policy, holders: Holders, observation: Observation, startup: Startup) -> Holders:
    queue = observation.queue
    if not isinstance(queue, Reading) or not any(t.observed.workers_exit for t in observation.targets):
        return holders
    is_empty = whole(queue) is not None and not queue.depth
    loaded_by = queue.sampled_at - _warm_up(policy, startup)
    warm_by = max(holders.warm_by, queue.sampled_at if is_empty else loaded_by)
    if queue.in_flight is None and not queue.parts and queue.gap is None and not holders.orphans:
        return Holders(warm_by)  # As below, and the usual case in a fleet.
    if queue.gap is not None or not all(target.workers.known for target in observation.targets):
        return replace(holders, warm_by=warm_by)

    counts = [each.in_flight or 0.0 for each in each_reading(queue)]
    in_flight = max(counts) if policy.combine is Combine.MAX else sum(counts)
    # Orphans are first counted on an empty queue: while items wait, a pod too many finds one.
    if not in_flight or not (is_empty or holders.orphans):
        return Holders(warm_by)
    targets = (*observation.targets, *observation.departed)
    least = sum(
        _warm_pods(target, loaded_by, queue.sampled_at) * _items_each(policy, target) for target in targets
    )
    most = sum(_pods_since(target, queue.sampled_at) * _items_each(policy, target) for target in targets)
    orphans = max(min(holders.orphans, in_flight - least), in_flight - most if is_empty else 0.0)
    if orphans <= 0:
        return Holders(warm_by)
    if holders.abandoned_at is None and not most:
        return Holders(warm_by, orphans, queue.sampled_at)
    return Holders(warm_by, orphans, holders.abandoned_at)


def items_held(holders: Holders, reading: Reading, targets: Sequence[Target]) -> float:
    """How many of the targets' pods held an item when the queue was sampled.

    What else is in flight was fetched ahead, is another consumer's, or was left by a dead worker.
    """
    at = reading.sampled_at
    if reading.in_flight is not None:
        running = sum(t.workers.running_by(at) + _ended_since(t.workers, at, at) for t in targets)
        return min(max(reading.in_flight - holders.orphans, 0), running)
    # A warm pod would have taken one of the items that waited, had it none. On an empty queue it may be idle.
    return sum(_warm_pods(target, min(holders.warm_by, at), at) for target in targets) if reading.depth else 0


def sample_is_behind(policy: Policy, observation: Observation, startup: Startup) -> bool:
    """Whether a later sample would be set against the pods differently, though it read the same."""
    if not isinstance(observation.queue, Reading):
        return False
    at = observation.queue.sampled_at
    loaded_by = at - _warm_up(policy, startup)
    for target in (*observation.targets, *observation.departed):
        workers = target.workers
        if (workers.finishes and workers.ended_since(at)) or workers.running_by(loaded_by) < workers.running:
            return True
    return False


def _warm_up(policy: Policy, startup: Startup) -> float:
    return max(startup.loading(policy) if startup.boot.count else policy.worker.startup or 0.0, USUAL_WARM_UP)


def _warm_pods(target: Target, warm_by: float, at: float) -> int:
    workers = target.workers
    return min(workers.running_by(warm_by), workers.ready) + _ended_since(workers, at, warm_by)


def _ended_since(workers: Workers, at: float, running_by: float) -> int:
    return len([end for end in workers.ended_since(at) if end.began is not None and end.began <= running_by])


def _pods_since(target: Target, moment: float) -> int:
    workers = target.workers
    return workers.started + workers.terminating + len(workers.ended_since(moment))


def _items_each(policy: Policy, target: Target) -> float:
    if is_one_item(policy, target):
        return 1
    return max(policy.worker.concurrency, *(goal.items_per_worker or 1 for goal in policy.goals))
