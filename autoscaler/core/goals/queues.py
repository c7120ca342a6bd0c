"""The goal of one queue, and that of several."""

from collections.abc import Mapping

from autoscaler.core.goals.estimates.division import divide
from autoscaler.core.goals.estimates.learning import Learned, learned_of
from autoscaler.core.goals.goal import Goal
from autoscaler.core.goals.ratio import ratio_goal
from autoscaler.core.goals.wait import wait_goal
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation
from autoscaler.core.model.readings import Reading
from autoscaler.policy import Combine, Policy


def queue_goal(
    policy: Policy,
    learned: Learned,
    observation: Observation,
    queue: Reading,
    now: Now,
    *,
    current: int,
    blocked: bool,
) -> Goal:
    if policy.goal.items_per_worker is not None:
        return ratio_goal(policy.goal.items_per_worker, queue)
    return wait_goal(policy, learned, observation, queue, now, current=current, blocked=blocked)


def goal_of_each(
    policy: Policy, learned: Learned, observation: Observation, now: Now, *, current: int, blocked: bool
) -> dict[str, Goal]:
    """For those of `queues` that have data, by name."""
    return {
        part.name: queue_goal(
            part.policy,
            learned_of(part, learned),
            part.observation,
            part.reading,
            now,
            current=part.current,
            blocked=blocked,
        )
        for part in divide(policy, observation, current)
    }


def combine_goals(combine: Combine, goals: Mapping[str, Goal]) -> Goal:
    """Its reason is that of the queue which needs most."""
    each = goals.values()
    most = max(each, key=lambda goal: goal.workers)
    listed = ", ".join(f"{goal.workers} for {name}" for name, goal in goals.items())
    return Goal(
        sum(goal.workers for goal in each) if combine is Combine.SUM else most.workers,
        most.reason,
        f"the {'sum' if combine is Combine.SUM else 'highest'} of {listed}",
        urgent=any(goal.urgent for goal in each),
        conditions=tuple(
            Finding(condition.reason, f"{name}: {condition.message}")
            for name, goal in goals.items()
            for condition in goal.conditions
        ),
    )
