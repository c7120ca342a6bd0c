"""What busy workers add to a goal, beyond what the queue's gauges count."""

from msgspec.structs import replace

from autoscaler.core.goals.estimates.division import deal
from autoscaler.core.goals.estimates.holders import Holders, items_held
from autoscaler.core.goals.goal import Goal
from autoscaler.core.goals.wording import pace
from autoscaler.core.model.observation import Observation, is_one_item
from autoscaler.core.model.readings import Reading, each_reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Combine, Policy

# An item a day. A moving average never quite reaches 0.
_NEGLIGIBLE_THROUGHPUT = 1 / 86400


def lacks_in_flight(policy: Policy, observation: Observation, queue: Reading) -> bool:
    """Whether an `itemsPerWorker` goal has only the pods to tell it what is in flight."""
    if queue.in_flight is not None or None not in [part.in_flight for part in each_reading(queue)]:
        return False
    for target in observation.targets:
        if not (is_one_item(policy, target) and target.observed.workers_exit):
            return False
    return bool(observation.targets) and any(goal.items_per_worker for goal in policy.goals)


def with_pods_in_flight(
    policy: Policy, holders: Holders, observation: Observation, queue: Reading
) -> Reading:
    """The reading with an item in flight for each one-item pod at work that no query counts.

    Only waiting items show that a pod is at work. On an empty queue it may be idle, and the scale-down mode
    decides whether it stays.
    """
    busy = int(items_held(holders, replace(queue, in_flight=None), observation.targets))
    if not queue.parts:
        return replace(queue, in_flight=busy) if queue.depth and busy else queue
    needs = {
        name: part.depth / spec.goal.items_per_worker
        for spec, (name, part) in zip(policy.queues, queue.parts, strict=True)
        if isinstance(part, Reading) and part.in_flight is None and part.depth and spec.goal.items_per_worker
    }
    if not needs:
        return queue
    held = dict.fromkeys(needs, busy)
    if policy.combine is Combine.SUM:
        others = round(sum(part.in_flight or 0 for part in each_reading(queue)))
        held = dict(zip(needs, map(len, deal(max(busy - others, 0), list(needs.values()))), strict=True))
    parts = tuple(
        (name, replace(part, in_flight=held[name]) if held.get(name) else part) for name, part in queue.parts
    )
    return replace(queue, parts=parts)


def would_strand_items(policy: Policy, observation: Observation, queue: Reading) -> bool:
    """Whether every worker already holds all that `itemsPerWorker` gives it, so that any more must wait."""
    in_flight = sum(part.in_flight or 0 for part in each_reading(queue))
    if not in_flight:
        return False
    running = sum([target.workers.running_by(queue.sampled_at) for target in observation.targets])
    parts = [part for _, part in queue.parts] or [queue]
    return running > 0 and any(
        goal.items_per_worker is not None and round(goal.items_per_worker * running, 9) <= in_flight
        for goal, part in zip(policy.goals, parts, strict=True)
        if isinstance(part, Reading) and (part.depth or part.in_flight)
    )


def keep_one_while_items_flow(goal: Goal, queue: Reading, current: int) -> Goal:
    """Workers that keep up leave nothing for a scrape to see. A rate outlasts its items, so it wakes none."""
    if goal.workers or not current:
        return goal
    throughput = sum(part.throughput or 0 for part in each_reading(queue))
    if throughput < _NEGLIGIBLE_THROUGHPUT:
        return goal
    message = f"no item waits or is in flight at a scrape, but {pace(throughput)} are finished"
    return replace(goal, workers=1, reason=Reason.ITEMS_FLOWING, message=message)
