"""Taking a queue's next sample into its flow."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from autoscaler.core.goals.estimates import ages
from autoscaler.core.goals.estimates.flow import (
    EMPTY,
    USUAL_HORIZON,
    USUAL_RATE_WINDOW,
    USUAL_TICKS_A_SAMPLE,
    Flow,
    by_broker,
    pods_between,
    rate_window,
    redated,
)
from autoscaler.core.goals.estimates.flow_ages import follow_ages, is_dated, on_the_other_clock
from autoscaler.core.goals.estimates.startup import SAME_SAMPLE, Startup
from autoscaler.core.goals.estimates.waiting import pods_with_an_item
from autoscaler.core.model.observation import Observation, is_one_item
from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE, Reading, whole
from autoscaler.policy import NamedQueueSpec, Policy

# Seconds over which measurements fade.
MEMORY = 150.0
SHORT_MEMORY = 45.0
ITEMS_REMEMBERED = 60


def _longest_window(policy: Policy) -> float:
    return max((rate_window(queue.throughput) for queue in policy.all_queues), default=USUAL_RATE_WINDOW)


def follow(
    policy: Policy,
    flow: Flow | None,
    observation: Observation,
    duration: float | None,
    startup: Startup,
    *,
    one_item: bool,
    plans: bool,
) -> Flow | None:
    """Take in the observation's reading, unless it has been seen. Without `plans`, only the ages matter."""
    queue = whole(observation.queue)
    if queue is None:
        return flow
    if not (plans or queue.depth or queue.in_flight or (flow and flow.finished)):
        return EMPTY
    horizon = policy.goal.max_wait or USUAL_HORIZON
    if flow is None or queue.sampled_at < flow.at - horizon:  # Or the source's was set back.
        return _first(policy, queue, observation, duration, startup, one_item)
    if not plans and flow.is_dated != is_dated(policy, queue):
        flow = on_the_other_clock(policy, flow)
    if queue.sampled_at < flow.at + SAME_SAMPLE:
        if queue.depth == flow.depth:
            return flow
        # A reading is dated by its oldest series, so the date can stand still while the depth moves.
        queue = replace(queue, sampled_at=flow.at + SAME_SAMPLE)

    unpaced_at = queue.sampled_at if _is_unpaced(policy, queue, observation, duration) else flow.unpaced_at
    if not plans:
        return follow_ages(policy, flow, queue, observation, duration, startup, one_item, unpaced_at)
    elapsed = queue.sampled_at - flow.at
    # Nobody looks at an idle queue until it changes, so what it holds now has only just come.
    step = elapsed if flow.depth or flow.busy else min(elapsed, max(flow.period, policy.interval))
    window, memory = _longest_window(policy), max(horizon / 2, MEMORY)
    if one_item:
        busy, done = pods_between(observation, flow.at, queue.sampled_at, startup)
        busy = pods_with_an_item(queue, busy)
        latest = (end for target in observation.targets for end in reversed(target.workers.finishes))
        work = _Work(done, any(end.succeeded and end.at > flow.at for end in latest))
    else:
        # Workers' own series vanish with them. Otherwise a failed query is no news.
        busy = queue.in_flight if queue.in_flight is not None else min(flow.busy, _slots(policy, observation))
        work = _work_done(flow, queue.throughput, (flow.busy + busy) / 2, step, window, memory, duration)

    arrived = queue.depth + busy - flow.depth - flow.busy + work.items
    owed = flow.early * math.exp(-step / (2 * window))
    repaid = min(owed, work.items)
    early = owed - repaid + max(repaid - arrived, 0.0)
    arrived = max(arrived - repaid, 0.0)
    rate = arrived / elapsed
    pods = [target.workers for target in observation.targets]
    # A pod that has had the time to load is expected to work.
    due_by = max(startup.loaded_by, queue.sampled_at - startup.loading(policy))
    running = sum(workers.running_by(min(due_by, queue.sampled_at)) for workers in pods)
    starting = not running and queue.depth > 0 and any(workers.starting for workers in pods)
    fewer = queue.depth + busy < flow.depth + flow.busy
    stalled = not work.progress and not fewer and queue.depth > 0 and running > 0
    period = min(step, 2 * flow.period) if flow.depth or flow.busy else flow.period
    cohorts = ages.advance(
        redated(flow, period, flow.period), (queue.sampled_at - step / 2, arrived), queue.depth, ages.MANY
    )
    cohorts = by_broker(cohorts, queue, flow.first_at)
    return Flow(
        at=queue.sampled_at,
        depth=queue.depth,
        busy=busy,
        period=period,
        cohorts=cohorts,
        first_at=flow.first_at if cohorts and cohorts[0][0] <= flow.first_at else -math.inf,
        unpaced_at=unpaced_at,
        arrival_rate=rate + (flow.arrival_rate - rate) * math.exp(-elapsed / memory),
        recent_rate=rate + (flow.recent_rate - rate) * math.exp(-elapsed / SHORT_MEMORY),
        # More than this was purged or has expired.
        early=min(early, busy + flow.busy + work.items / step * window),
        work=work.seconds,
        finished=work.finished,
        lagged_busy=work.lagged_busy,
        busy_for=flow.busy_for + (step if busy or flow.busy else 0.0),
        is_first=flow.is_first,
        stalled_for=flow.stalled_for + step if stalled else 0.0,
        stalled_work=flow.stalled_work + step * running if stalled else 0.0,
        starting_for=flow.starting_for + step if starting else 0.0,
        duration_before_stall=flow.duration_before_stall if stalled else duration,
    )


class _Work(NamedTuple):
    """What the workers did between two samples."""

    items: float  # Finished between two samples.
    progress: bool
    seconds: float = 0.0
    finished: float = 0.0
    lagged_busy: float = 0.0


def _work_done(
    flow: Flow,
    throughput: float | None,
    busy: float,
    step: float,
    window: float,
    memory: float,
    duration: float | None,
) -> _Work:
    """Of long-lived workers, `busy` on average."""
    if throughput is None:
        return _Work(busy * step / duration if duration else 0.0, busy > 0, flow.work, flow.finished, busy)
    lagged = busy + (flow.lagged_busy - busy) * math.exp(-step / (window / 3))
    shown = throughput * step
    expected = lagged * step / duration if duration else 0.0
    # The throughput is an average over its window, so it has yet to show what added workers have done.
    unshown = (busy - lagged) * step / duration if duration and shown else 0.0
    # Evidence fades with time, but no faster than new evidence replaces it.
    kept = math.exp(-min(step / max(memory, 2 * (duration or 0)), max(shown, expected) / ITEMS_REMEMBERED))
    seconds, finished = flow.work * kept + lagged * step, flow.finished * kept + shown
    return _Work(max(shown + unshown, 0.0), shown > 0, seconds, finished, lagged)


def _first(
    policy: Policy,
    queue: Reading,
    observation: Observation,
    duration: float | None,
    startup: Startup,
    one_item: bool,
) -> Flow:
    """After a restart the system may be in full swing: take it to have been steady."""
    at, horizon = queue.sampled_at, policy.goal.max_wait or USUAL_HORIZON
    busy = (
        pods_with_an_item(queue, pods_between(observation, at, at, startup)[0])
        if one_item
        else queue.in_flight or 0.0
    )
    rate = (None if one_item else queue.throughput) or (busy / duration if duration else 0.0)
    oldest = min(queue.depth / rate, horizon / 2) if rate else (horizon / 2 if busy else 0.0)
    if queue.oldest_age is not None and busy:
        oldest = min(queue.depth / rate, queue.oldest_age) if rate else queue.oldest_age
    window = _longest_window(policy)
    measured = bool(busy and queue.throughput and not one_item)
    return Flow(
        at,
        queue.depth,
        busy,
        period=min(ASSUMED_SAMPLE_AGE, USUAL_TICKS_A_SAMPLE * policy.interval),
        cohorts=by_broker(ages.spread(queue.depth, at, oldest), queue, at),
        first_at=at,
        unpaced_at=at if _is_unpaced(policy, queue, observation, duration) else -math.inf,
        is_dated=is_dated(policy, queue),
        arrival_rate=rate,
        recent_rate=rate,
        work=busy * window if measured else 0.0,
        finished=rate * window if measured else 0.0,
        lagged_busy=busy,
        busy_for=busy / rate if measured else 0.0,
        is_first=not measured,
        duration_before_stall=busy / rate if measured else duration,
    )


def _is_unpaced(policy: Policy, queue: Reading, observation: Observation, duration: float | None) -> bool:
    """Whether workers run whose pace nothing gives. Arrivals are then too few, and so ages too high."""
    spec = policy.queue
    if spec is not None and (spec.throughput or (spec.in_flight and duration)):
        return False
    # A one-item pod's end is counted, but does not say which of `queues` it served.
    ends_count = not isinstance(spec, NamedQueueSpec) or bool(spec.in_flight)
    for target in observation.targets:
        if (queue.in_flight or target.workers.running) and not (ends_count and is_one_item(policy, target)):
            return True
    return False


def _slots(policy: Policy, observation: Observation) -> int:
    return policy.worker.concurrency * sum(target.workers.running for target in observation.targets)
