"""Starting no worker for an item that another has taken, or will take.

A surplus worker blocks for ever, burns a completion, or exits and seals a work-queue Job. The queue's reading
is as old as its scrape, so it is corrected by what the workers have done since.
"""

import math

from autoscaler.core.budget.fairness import Claim, fair_shares
from autoscaler.core.goals.estimates.holders import Holders, items_held
from autoscaler.core.goals.ratio import least_per_worker
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, is_one_item
from autoscaler.core.model.readings import Missing, Reading, sure_readings
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# An exporter can be this late with the news that an item is done.
ABANDONED_AFTER = 30.0
FIRST_RECLAIM_PAUSE, LONGEST_RECLAIM_PAUSE = 10.0, 300.0


def avoid_surplus(
    policy: Policy, observation: Observation, holders: Holders, drafts: list[Draft], now: Now
) -> None:
    queue, live = observation.queue, [draft for draft in drafts if not draft.left_alone]
    reclaims = isinstance(queue, Reading) and _attend_to_abandoned_items(holders, queue, drafts, live, now)
    live = [draft for draft in live if draft.count.in_use is not None]
    if isinstance(queue, Missing):
        for draft in live:
            if draft.workers > draft.count.current:
                message = "no new workers while it is unknown whether they would find items"
                draft.add(Stage(Step.SURPLUS, draft.count.current, queue.reason, message))
    if not isinstance(queue, Reading):
        return
    in_use = [draft.count.current if queue.gap else draft.count.in_use or 0 for draft in live]
    if all(draft.workers <= kept for draft, kept in zip(live, in_use, strict=True)):
        return
    known_since = max(draft.count.exits_known_since for draft in drafts)
    with_an_item = [
        workers_with_an_item(policy, observation, holders, reading)
        for reading in sure_readings(policy, queue)
        if now.sampled_since(reading, known_since)
    ]
    useful = max([int(reclaims), *with_an_item]) + policy.spare
    useful -= sum(draft.count.in_use or 0 for draft in drafts if draft.left_alone)
    claims = []
    for draft, kept in zip(live, in_use, strict=True):
        wanted = min(draft.workers, draft.bounds.ceiling)
        claims.append(Claim(min(kept, wanted), wanted, holds=draft.count.current))
        # Places that stay empty take no item from the other targets. Workers that have yet to leave do.
        takers = min(kept, draft.target.workers.started) if draft.stuck and len(live) > 1 else kept
        takers = max(takers - draft.inert, 0)
        useful += min(kept, wanted) - takers
    for draft, claim, allowed in zip(live, claims, fair_shares(useful, claims), strict=True):
        if allowed < claim.high:
            draft.add(_cut_surplus(draft.workers, allowed, holders, queue))


def workers_with_an_item(policy: Policy, observation: Observation, holders: Holders, reading: Reading) -> int:
    """How many workers, running or new, have an item or can still get one."""
    targets = (*observation.targets, *observation.departed)
    items = reading.depth + items_held(holders, reading, targets)
    for target in targets:
        # Each that has ended since is taken to have had one, even if it failed: the next sample will tell.
        ended = target.workers.ended_since(reading.sampled_at)
        items -= len(ended) if is_one_item(policy, target) else sum(not end.succeeded for end in ended)
    # A policy may ask for several workers an item.
    return max(math.ceil(items / least_per_worker(policy, reading)), 0)


def _attend_to_abandoned_items(
    holders: Holders, queue: Reading, drafts: list[Draft], live: list[Draft], now: Now
) -> bool:
    """Reports them, and returns whether it is time for a worker to look for them.

    Many brokers free a dead worker's items only when another worker looks. The pauses double.
    """
    since = holders.abandoned_at
    if since is None:
        return False
    if now.sampled_since(queue, since + ABANDONED_AFTER):
        for draft in live:
            draft.conditions.append(Finding(Reason.ITEMS_ABANDONED, _about(holders)))
    tried_at = max((d.count.last_start for d in drafts if d.count.last_start is not None), default=None)
    if tried_at is None:
        return False
    pause = min(max(tried_at - since, FIRST_RECLAIM_PAUSE), LONGEST_RECLAIM_PAUSE)
    if not now.sampled_since(queue, max(tried_at, since) + pause):
        return False
    if not any(draft.workers or draft.count.current for draft in drafts):  # A wait goal sees no item waiting.
        live[0].add(Stage(Step.SURPLUS, 1, Reason.ITEMS_ABANDONED, "a worker may reclaim what is in flight"))
    return True


def _cut_surplus(wanted: int, allowed: int, holders: Holders, reading: Reading) -> Stage:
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
