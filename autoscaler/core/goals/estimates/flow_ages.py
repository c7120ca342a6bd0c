"""Following only the ages of a queue's items, for a goal that plans with no rates."""

import math

from msgspec.structs import replace

from autoscaler.core.goals.estimates import ages
from autoscaler.core.goals.estimates.flow import (
    USUAL_HORIZON,
    USUAL_TICKS_A_SAMPLE,
    Flow,
    by_broker,
    pods_between,
    redated,
)
from autoscaler.core.goals.estimates.startup import Startup
from autoscaler.core.goals.estimates.waiting import pods_with_an_item
from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE, Reading
from autoscaler.policy import Policy


def follow_ages(
    policy: Policy,
    flow: Flow,
    queue: Reading,
    observation: Observation,
    duration: float | None,
    startup: Startup,
    one_item: bool,
    unpaced_at: float,
) -> Flow:
    """It is done for every queue of a fleet, so it keeps little. Nobody looks at these until they change."""
    step = queue.sampled_at - flow.at
    period = min(step, flow.period) if flow.depth or flow.busy else flow.period
    if one_item:
        busy, done = pods_between(observation, flow.at, queue.sampled_at, startup)
        busy = pods_with_an_item(queue, busy)
    else:
        busy = queue.in_flight or 0.0
        pace = busy / duration if queue.throughput is None and duration else queue.throughput or 0.0
        done = pace * min(step, USUAL_HORIZON)
    # What seemed to leave early in one sample, through noise, must not count as arriving in the next.
    arrived = queue.depth + busy - flow.depth - flow.busy + done - flow.early
    guess = min(ASSUMED_SAMPLE_AGE, USUAL_TICKS_A_SAMPLE * policy.interval)
    newest = (queue.sampled_at - (guess if flow.at == -math.inf else period) / 2, max(arrived, 0.0))
    return replace(
        flow,
        at=queue.sampled_at,
        depth=queue.depth,
        busy=busy,
        period=period,
        cohorts=by_broker(
            ages.advance(redated(flow, period, guess), newest, queue.depth, ages.FEW), queue, flow.first_at
        ),
        early=min(max(-arrived, 0.0), busy + done),
        unpaced_at=unpaced_at,
    )


def is_dated(policy: Policy, queue: Reading) -> bool:
    return abs(queue.read_at - queue.sampled_at - policy.lag - ASSUMED_SAMPLE_AGE) > 1e-4


def on_the_other_clock(policy: Policy, flow: Flow) -> Flow:
    """Samples are dated only while pods change. A new one is in truth no older than an interval."""
    shift = max(ASSUMED_SAMPLE_AGE - policy.interval / 2, 0.0) * (-1 if flow.is_dated else 1)
    return replace(
        flow,
        cohorts=tuple((at + shift, count) for at, count in flow.cohorts),
        first_at=flow.first_at + shift,
        unpaced_at=flow.unpaced_at + shift,
        is_dated=not flow.is_dated,
    )
