"""Which pods hold the items in flight, from a Job's pods set against its queue's samples.

A running pod need not hold an item: it may be loading, or waiting on an empty queue. Nor need an item in
flight have a pod: its worker may have died.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.observation import Observation, Target, is_one_item
from autoscaler.core.model.readings import Reading, each_reading, whole
from autoscaler.policy import Combine, Policy

# From running to its first item. A slower worker says so by a readiness probe, or by `worker.startup`.
USUAL_WARM_UP = 20.0


class Holders(Struct, frozen=True, gc=False):
    """What the samples so far say of who holds a queue's items."""

    # Pods that were running by then have had the time to take an item, or have seen the queue empty.
    warm_by: float = 0.0
    orphans: float = 0.0  # Items in flight that no pod of the targets holds.
    abandoned_at: float | None = None  # The first sample to show them while there was no pod at all.


NO_HOLDERS = Holders()


def follow_holders(policy: Policy, holders: Holders, observation: Observation, startup: float) -> Holders:
    """`startup` is as measured, from a pod's creation to running."""
    queue = observation.queue
    if not isinstance(queue, Reading) or not any(t.runs_jobs for t in observation.targets):
        return holders
    is_empty = whole(queue) is not None and not queue.depth
    loaded_by = queue.sampled_at - max((policy.worker.startup or 0.0) - startup, USUAL_WARM_UP)
    warm_by = max(holders.warm_by, queue.sampled_at if is_empty else loaded_by)
    if queue.gap is not None or not all(target.workers.known for target in observation.targets):
        return replace(holders, warm_by=warm_by)

    counts = [each.in_flight or 0.0 for each in each_reading(queue)]
    in_flight = max(counts) if policy.combine is Combine.MAX else sum(counts)
    if not in_flight:
        return Holders(warm_by)
    targets = (*observation.targets, *observation.departed)
    least = sum(_warm_pods(target, loaded_by) * _items_each(policy, target) for target in targets)
    most = sum(_pods_since(target, queue.sampled_at) * _items_each(policy, target) for target in targets)
    # They are first counted on an empty queue: while items wait, a pod too many finds one.
    orphans = max(min(holders.orphans, in_flight - least), in_flight - most if is_empty else 0.0)
    if orphans <= 0:
        return Holders(warm_by)
    if holders.abandoned_at is None and not most:
        return Holders(warm_by, orphans, queue.sampled_at)
    return Holders(warm_by, orphans, holders.abandoned_at)


def pods_at_work(holders: Holders, queue: Reading, targets: Sequence[Target]) -> int:
    """Given that items wait: the pods that would have taken one by the sample, had they none already."""
    return sum(_warm_pods(target, min(holders.warm_by, queue.sampled_at)) for target in targets)


def is_warming_up(holders: Holders, targets: Sequence[Target]) -> bool:
    """Whether a later sample may count more pods as at work, though it reads the same."""
    return any(began > holders.warm_by for target in targets for began in target.workers.running_since)


def _warm_pods(target: Target, warm_by: float) -> int:
    return min(sum(began <= warm_by for began in target.workers.running_since), target.workers.ready)


def _pods_since(target: Target, moment: float) -> int:
    workers = target.workers
    return workers.started + workers.terminating + sum(1 for end in workers.finishes if end.at > moment)


def _items_each(policy: Policy, target: Target) -> float:
    if is_one_item(policy, target):
        return 1
    return max(policy.worker.concurrency, *(goal.items_per_worker or 1 for goal in policy.goals))
