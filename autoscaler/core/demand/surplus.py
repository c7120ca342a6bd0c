"""Starting no Job pod for an item that another pod has already taken.

A surplus pod blocks for ever, burns a completion, or exits and seals a work-queue Job. The queue's reading
is as old as its scrape, so it is corrected by what the pods have done since.
"""

import math
from collections.abc import Sequence

from autoscaler.core.goals.ratio import least_per_worker
from autoscaler.core.model.observation import Target, is_one_item
from autoscaler.core.model.readings import Reading, sure_readings
from autoscaler.policy import Policy


def workers_with_an_item(policy: Policy, reading: Reading, targets: Sequence[Target]) -> int:
    """How many pods, running or new, can still get an item, and the spare ones that are to wait for one."""
    return max(_with_an_item(policy, each, targets) for each in sure_readings(policy, reading)) + policy.spare


def _with_an_item(policy: Policy, reading: Reading, targets: Sequence[Target]) -> int:
    since = reading.sampled_at
    items = reading.depth + (reading.in_flight or 0)
    for target in targets:
        workers = target.workers
        done = [end for end in workers.finishes if end.succeeded] if is_one_item(policy, target) else []
        if reading.in_flight is not None:
            items -= sum(end.at > since for end in done)
        else:
            # Pods that began before the sample hold items that the depth no longer counts.
            items += sum(began <= since for began in workers.running_since)
            items -= sum(end.began is not None and end.began > since for end in done)
    # A policy may ask for several workers an item.
    return max(math.ceil(items / least_per_worker(policy, reading)), 0)


def places_in_use(target: Target) -> int:
    """The current size, less the places that finished pods have left and no new pod has taken."""
    workers = target.workers
    if not workers.known:
        return target.current
    if target.sized_by_gate:
        return workers.active
    return max(target.current - workers.uncounted_successes, min(workers.active, target.current))
