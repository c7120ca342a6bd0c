"""A lower bound on the worker time that starts every item in time, for a scaler that knew the future.

It is the sum of three things that no schedule of a first-in, first-out queue can avoid: the work, a start-up
for each worker at the peak, and for each lull the cheaper of idling through it and starting again.
"""

import heapq
import math
from collections.abc import Sequence

from autoscaler.policy import Policy
from autoscaler.simulator.engine import shape_of
from autoscaler.simulator.settings import Item, Settings


def bound_for(
    items: Sequence[Item], policy: Policy, settings: Settings, max_wait: float | None
) -> float | None:
    """For the policy's kind of worker. None for a deadline, or for several queues with their own waits."""
    if max_wait is None or policy.queues:
        return None
    shape = shape_of(policy, len(items))
    return least_worker_seconds(
        items,
        startup=settings.startup,
        max_wait=max_wait,
        concurrency=shape.concurrency,
        one_item=shape.one_item,
    )


def least_worker_seconds(
    items: Sequence[Item], *, startup: float, max_wait: float, concurrency: int = 1, one_item: bool = False
) -> float:
    work = sum(item.duration for item in items)
    if one_item:
        return work + startup * len(items)
    items = sorted(items, key=lambda item: item.arrival)
    peak = math.ceil(_fewest_places(items, max_wait) / concurrency)
    return work / concurrency + _staying_or_starting(items, startup, max_wait) + startup * (peak - 1)


def _staying_or_starting(items: Sequence[Item], startup: float, max_wait: float) -> float:
    """The seconds of start-ups, and with no item in flight, that it takes to have any worker when one is due.

    A plan is its cost so far, and the moment until which it can keep a worker busy by doing each item as late
    as allowed.
    """
    plans: list[tuple[float, float]] = []
    for arrival, duration in items:
        due = arrival + max_wait
        afresh = ((plans[0][0] if plans else 0.0) + startup, due + duration)
        staying = (
            (cost + max(arrival - until, 0.0), max(min(max(until, arrival), due) + duration, until))
            for cost, until in plans
        )
        candidates, plans = sorted([afresh, *staying]), []
        for cost, until in candidates:
            # A cheaper plan can always idle until the same moment.
            if not plans or until - cost > plans[-1][1] - plans[-1][0] + 1e-9:
                plans.append((cost, until))
    return plans[0][0]


def _fewest_places(items: Sequence[Item], max_wait: float) -> int:
    """That would start every item in time, if they were always there."""

    def suffice(places: int) -> bool:
        free = [0.0] * places
        for arrival, duration in items:
            if free[0] > arrival + max_wait:
                return False
            heapq.heapreplace(free, max(free[0], arrival) + duration)
        return True

    low, high = 0, 1
    while not suffice(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if suffice(middle) else (middle, high)
    return high
