"""Starting no Job pod for an item that another pod has already taken.

A surplus pod blocks for ever, burns a completion, or exits and seals a work-queue Job. The queue's reading
is as old as its scrape, so it is corrected by what the pods have done since.
"""

import math
from collections.abc import Sequence

from autoscaler.core.goals.estimates.holders import Holders
from autoscaler.core.goals.ratio import least_per_worker
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.observation import Finding, Target, is_one_item
from autoscaler.core.model.readings import Reading, sure_readings
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# An exporter can be this late with the news that an item is done.
ABANDONED_AFTER = 30.0


def workers_with_an_item(policy: Policy, reading: Reading, targets: Sequence[Target], orphans: float) -> int:
    """How many pods, running or new, can still get an item, and the spare ones that are to wait for one."""
    readings = sure_readings(policy, reading)
    return max(_with_an_item(policy, each, targets, orphans) for each in readings) + policy.spare


def _with_an_item(policy: Policy, reading: Reading, targets: Sequence[Target], orphans: float) -> int:
    since = reading.sampled_at
    items = reading.depth + max((reading.in_flight or 0) - orphans, 0)
    for target in targets:
        workers = target.workers
        done = [end for end in workers.finishes if end.succeeded] if is_one_item(policy, target) else []
        if reading.in_flight is not None:
            items -= sum(1 for end in done if end.at > since)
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


def abandoned_items(holders: Holders, reading: Reading) -> Finding | None:
    if holders.abandoned_at is None or reading.sampled_at - holders.abandoned_at < ABANDONED_AFTER:
        return None
    return Finding(Reason.ITEMS_ABANDONED, _about(holders))


def cut_surplus(wanted: int, allowed: int, holders: Holders, reading: Reading) -> Stage:
    if holders.abandoned_at is not None and not reading.depth and not allowed:
        return Stage(Step.SURPLUS, allowed, Reason.ITEMS_ABANDONED, _about(holders))
    cause = f"the reading is {reading.read_at - reading.sampled_at:.0f}s old"
    if holders.orphans:
        cause += f", and has {holders.orphans:g} more in flight than the pods hold"
    message = f"{wanted} wanted, but only {allowed} would find an item ({cause})"
    return Stage(Step.SURPLUS, allowed, Reason.ITEMS_TAKEN, message)


def _about(holders: Holders) -> str:
    return (
        f"{holders.orphans:g} items are in flight with no worker, and a new one would not get them; "
        "if a dead worker left them, requeue or remove them"
    )
