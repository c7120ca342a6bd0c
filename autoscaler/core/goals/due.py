"""When a Job is due. All times here are the wall clock's."""

import datetime
from functools import lru_cache

from autoscaler.core.model.observation import Target
from autoscaler.policy import Policy


def start_of(target: Target, now: float) -> float:
    started = target.job.started_at
    return started if started is not None else target.created_at or now


def deadline_of(policy: Policy, target: Target, now: float) -> float | None:
    """The annotation or else the policy's, unless Kubernetes would end the Job before that."""
    job, goal = target.job, policy.goal
    start, stated = start_of(target, now), target.annotations.deadline
    if stated is None and goal.finish_within is not None:
        stated = start + goal.finish_within
    elif stated is None and goal.finish_by is not None:
        stated = next_time_of_day(goal.finish_by.time, goal.finish_by.timezone, start)
    if job.active_deadline is None:
        return stated
    killed = start + job.active_deadline
    return killed if stated is None else min(stated, killed)


@lru_cache(maxsize=4096)
def next_time_of_day(time: datetime.time, zone: datetime.tzinfo, after: float) -> float:
    """When the clocks next show `time`. One that they skip is due as they jump past it."""
    today = datetime.datetime.fromtimestamp(after, zone).date()
    moments = []
    for days in range(3):
        wall = datetime.datetime.combine(today + datetime.timedelta(days), time, zone)
        first, second = wall.timestamp(), wall.replace(fold=1).timestamp()
        moments += [first, second] if first <= second else [_jump(zone, second, first)]
    return min(moment for moment in moments if moment > after)


def _jump(zone: datetime.tzinfo, before: float, after: float) -> float:
    offset = datetime.datetime.fromtimestamp(after, zone).utcoffset()
    low, high = int(before), int(after)
    while high - low > 1:
        middle = (low + high) // 2
        if datetime.datetime.fromtimestamp(middle, zone).utcoffset() == offset:
            high = middle
        else:
            low = middle
    return float(high)
