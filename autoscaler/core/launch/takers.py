"""Launching no Job for an item that another worker has taken, or will take.

A sample is as old as its scrape. Each unfinished Job is going to take an item, and each worker that has
ended since the sample is assumed to have had one, whether it failed or not: the next sample will tell.
"""

import math
from collections.abc import Sequence

from autoscaler.core.goals.ratio import least_per_worker
from autoscaler.core.launch.brake import FIRST_PAUSE, LONGEST_PAUSE
from autoscaler.core.model.observation import Target, is_one_item
from autoscaler.core.model.readings import Reading, sure_readings
from autoscaler.policy import Policy

# From running to its first item, unless `worker.startup` is longer.
_READY_WITHIN = 2.0


def jobs_with_an_item(policy: Policy, reading: Reading, targets: Sequence[Target]) -> int:
    """How many Jobs, unfinished or new, have an item or can still get one."""
    return max(_with_an_item(policy, each, targets) for each in sure_readings(policy, reading))


def _with_an_item(policy: Policy, reading: Reading, targets: Sequence[Target]) -> int:
    at = reading.sampled_at
    if any(target.template and at < target.template.exits_known_since for target in targets):
        return 0
    exits = [(target, end) for target in targets for end in target.workers.finishes if end.at > at]
    if any(end.succeeded and not is_one_item(policy, target) for target, end in exits):
        return 0  # It found the queue empty.
    items = reading.depth + busy_at_the_sample(policy, reading, targets) - len(exits)
    return max(math.ceil(items / least_per_worker(policy, reading)), 0)


def busy_at_the_sample(policy: Policy, reading: Reading, targets: Sequence[Target]) -> float:
    """Our workers that held an item. What else is in flight is another's, or was left by a dead worker."""
    at = reading.sampled_at
    starts = [began for target in targets for began in target.workers.running_since]
    for target in targets:
        starts += (end.began for end in target.workers.finishes if end.at > at and end.began is not None)
    if reading.in_flight is not None:
        return min(reading.in_flight, sum(began <= at for began in starts))
    # A worker that was ready while items waited must have had one. On an empty queue it may be idle.
    ready_by = at - max(policy.worker.startup or 0, _READY_WITHIN)
    return sum(began <= ready_by for began in starts) if reading.depth else 0


def is_time_to_reclaim(abandoned_at: float | None, reading: Reading, targets: Sequence[Target]) -> bool:
    """Many brokers free a dead worker's items only when another worker looks. The pauses double."""
    if abandoned_at is None:
        return False
    launched_at = max(target.template.launched_at for target in targets if target.template)
    pause = min(max(launched_at - abandoned_at, FIRST_PAUSE), LONGEST_PAUSE)
    return reading.sampled_at >= max(launched_at, abandoned_at) + pause
