"""How long a target's oldest item has waited, beside its goal. Times are seconds since the epoch."""

import math
from typing import NamedTuple

from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import JobPhase
from autoscaler.core.model.oldest import AgeSource, OldestItem
from autoscaler.core.model.readings import Reading, whole


class Wait(NamedTuple):
    """The age when the queue was sampled. A reading that stays the same prompts no decision."""

    sampled_age: float
    ages_from: float  # From then on the readings have stayed the same, and so has the oldest item.
    source: AgeSource
    goal: float | None

    def age(self, now: float) -> float:
        return self.sampled_age + max(now - self.ages_from, 0.0)

    def passes(self, goal: float) -> float:
        return -math.inf if self.sampled_age > goal else self.ages_from + goal - self.sampled_age


_NO_WAIT = {source: Wait(0.0, math.inf, source, None) for source in AgeSource}


def wait_of(decision: Decision) -> Wait | None:
    """None without data, or for a finished Job. Of several queues, the one worst against its own goal."""
    queue, policy = whole(decision.queue), decision.policy
    if queue is None or decision.oldest is None or decision.target.job.phase is JobPhase.FINISHED:
        return None
    if not queue.parts:
        return _wait(decision, decision.oldest, queue, policy.goal.max_wait)
    goals, each = {q.name: q.goal.max_wait for q in policy.queues}, decision.oldest_of_each or {}
    waits = [
        _wait(decision, each[name], part, goals[name])
        for name, part in queue.parts
        if goals.get(name) and name in each and isinstance(part, Reading)
    ]
    if waits:
        return max(waits, key=lambda wait: wait.sampled_age / (wait.goal or 1))
    return _wait(decision, decision.oldest, queue, policy.goal.max_wait)


def _wait(decision: Decision, oldest: OldestItem, reading: Reading, goal: float | None) -> Wait:
    if oldest.arrived_at is None and goal is None:
        return _NO_WAIT[oldest.source]
    # The broker's figure changes the reading as it grows.
    stands = oldest.arrived_at is None or oldest.source is AgeSource.MEASURED
    next_reading = math.inf if stands else reading.read_at + decision.policy.interval + decision.wall_offset
    return Wait(oldest.age(reading.sampled_at), next_reading, oldest.source, goal)
