"""Idle workers under maxWait: none if another can start in time, and otherwise enough for random arrivals."""

import math

from autoscaler.core.goals.estimates.learning import Learned, startup_time
from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE
from autoscaler.policy import Mode, Policy

# Below this load the queue is taken to have fallen silent.
NEGLIGIBLE_LOAD = 0.01


def can_start_in_time(policy: Policy, learned: Learned, startup: float) -> bool:
    """Whether there is time to see an item and to start a worker for it, with some to spare."""
    period = learned.flow.period if learned.flow else ASSUMED_SAMPLE_AGE
    reaction = startup + period + policy.interval + policy.lag + policy.scale_up.stabilize
    to_spare = min(reaction / 2, max(2 * (learned.item_duration or math.inf), period))
    return (policy.goal.max_wait or 0.0) >= reaction + to_spare


def idle_workers_leave(policy: Policy, learned: Learned, observation: Observation) -> bool:
    """Whether they go at once, in place of after the default `scaleDown.stabilize`.

    If items may gather for longer than a start takes, staying costs more than starting again, however soon
    the next item comes.
    """
    return (
        policy.goal.max_wait is not None
        and policy.mode is Mode.IDLE
        and not policy.lag  # A late sample may show a worker as idle that has long been busy.
        and "stabilize" not in policy.scale_down.model_fields_set
        and learned.item_duration is not None
        and learned.startup.slow is not None
        and not any(target.observed.workers_exit for target in observation.targets)
        and can_start_in_time(policy, learned, startup_time(policy, learned) + learned.startup.spread)
    )


def standing_workers(load: float, duration: float, limit: float, percentile: float) -> float:
    """Erlang C in Halfin and Whitt's approximation. `load` is the mean number of items in flight."""
    if load < NEGLIGIBLE_LOAD:
        return 0.0
    allowed, root = max(1 - percentile / 100, 1e-4), math.sqrt(load)
    low, high = 0.0, 5.0
    for _ in range(12):
        beta = (low + high) / 2
        below = 1 - math.erfc(beta / math.sqrt(2)) / 2
        waits = 1 / (1 + beta * below * math.sqrt(2 * math.pi) * math.exp(beta * beta / 2))
        if waits * math.exp(-beta * root * limit / duration) > allowed:
            low = beta
        else:
            high = beta
    # The second term corrects for small loads, whose Poisson tail is longer than the normal one.
    return load + high * root + high * high / 6
