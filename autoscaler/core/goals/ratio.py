"""goal.itemsPerWorker."""

import math

from autoscaler.core.goals.goal import Goal
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

_EMPTY = Goal(0, Reason.QUEUE_EMPTY, "the queue is empty")


def ratio_goal(items_per_worker: float, queue: Reading) -> Goal:
    items = queue.depth + (queue.in_flight or 0)
    if not items:
        return _EMPTY
    busy = "" if queue.in_flight is None else f" and {queue.in_flight:g} in flight"
    message = f"{queue.depth:g} waiting{busy}, at {items_per_worker:g} a worker"
    # Rounding first keeps 0.3 / 0.1 from asking for a fourth worker.
    return Goal(max(math.ceil(round(items / items_per_worker, 9)), 1), Reason.ITEMS_PER_WORKER, message)


def least_per_worker(policy: Policy, reading: Reading) -> float:
    filled = {
        name for name, part in reading.parts if isinstance(part, Reading) and (part.depth or part.in_flight)
    }
    goals = (policy.goal, *(queue.goal for queue in policy.queues if queue.name in filled))
    return min(1, *(goal.items_per_worker or 1 for goal in goals))
