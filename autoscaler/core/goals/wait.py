"""goal.maxWait: the fewest workers that start every waiting item in time, each started as late as is safe."""

import math
from typing import NamedTuple

from autoscaler.core.goals.estimates.flow import Flow
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.estimates.startup import Startup
from autoscaler.core.goals.goal import Goal
from autoscaler.core.goals.places import Places, count_places
from autoscaler.core.goals.staffing import can_start_in_time, standing_workers
from autoscaler.core.goals.stalls import may_be_loading, why_stalled
from autoscaler.core.goals.wording import pace, span
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, is_one_item
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Mode, Policy

# For errors in their ages, items are to start a scrape before their time is up, or at this part of it.
AIM = 0.9
AIM_ON_A_HINT = 0.6
# A start is put off only so far that a new leader, after a crash, could still ask for it in time.
FAILOVER = 20.0
# The part of the workers that a guess at the items' duration calls for, which is started to time them.
FIRST_ROUND = 0.4

_EMPTY = Goal(0, Reason.QUEUE_EMPTY, "the queue is empty")


class _Need(NamedTuple):
    """A number of places, and what they are for."""

    places: float
    cause: str
    is_put_off: bool = False  # More will be needed, but not yet.


def wait_goal(
    policy: Policy,
    learned: Learned,
    observation: Observation,
    queue: Reading,
    now: Now,
    *,
    current: int,
    blocked: bool,
) -> Goal:
    """Workers for the whole queue. `current` is how many its targets have, or are to get."""
    limit, flow, targets = policy.goal.max_wait, learned.flow, observation.targets
    assert limit is not None
    assert flow is not None
    one_item = all(is_one_item(policy, target) for target in targets)
    if not one_item and (lacking := policy.lacking_for_long_lived()):
        message = f"maxWait cannot tell how fast long-lived workers get through items; add {lacking}"
        held = max(current, int(queue.depth > 0))
        return _reporting(held, Reason.GOAL_UNSUPPORTED, message)

    known, duration = learned.startup, learned.item_duration
    startup = known.seconds(policy) + known.spread
    stall = why_stalled(policy, flow, startup)
    if known.first_asked_at is not None or known.loading_for:
        startup = max(startup, min(known.so_far(now.read()), limit))
    standing = 0.0
    if duration is not None and not one_item and not can_start_in_time(policy, learned, startup):
        rising = max(2 * flow.recent_rate - flow.arrival_rate, flow.arrival_rate)
        standing = standing_workers(rising * duration, duration, limit, policy.goal.percentile)
    if not queue.depth and not flow.busy and not standing:
        return _EMPTY

    # Until an item finishes, all that is known is that they take longer than they have so far.
    at, assumed = now.read(), duration or max(flow.busy_for, limit / 10)
    unchecked = not one_item and queue.throughput is None and flow.finished < 1
    aim = limit * AIM_ON_A_HINT if unchecked else max(limit * AIM, limit - flow.period)
    pool = count_places(
        policy, observation, flow, known, at, duration=assumed, startup=startup, one_item=one_item
    )
    asked = current * pool.each
    if duration is not None:
        up_later = None if one_item or standing else _up_later(policy, learned, limit - aim - flow.period / 2)
        need = _for_backlog(flow, pool, aim - at, min(aim / 9, pool.turn), up_later=up_later)
    else:
        need = _without_evidence(policy, known, flow, pool, aim, at, one_item=one_item)
    if need.is_put_off:  # A worker that has just been asked for may have no pod yet.
        need = need._replace(places=max(need.places, min(asked, pool.there + pool.each)))
    keeps_busy = policy.mode is Mode.IMMEDIATE or duration is None  # An interrupted item has waited in vain.
    keeps_coming = queue.depth and pool.coming and not one_item and not blocked
    for other in (
        _Need(standing, "to stand by, as none could start in time"),
        _Need(min(flow.busy, asked) if keeps_busy else 0.0, "for the items in flight"),
        _Need(min(pool.there, asked) if keeps_coming else 0.0, "with those that are starting"),
    ):
        need = other if other.places > need.places else need
    workers = max(math.ceil(need.places / pool.each - 1e-9), int(not need.is_put_off))

    if stall and (workers >= current or not flow.busy):
        if not may_be_loading(policy, known, flow):
            return _reporting(max(current, 1), Reason.NO_PROGRESS, stall)
        message = f"{queue.depth:g} waiting, and no worker has taken one yet; they may still be loading"
        return Goal(max(current, 1), Reason.NO_EVIDENCE, message)
    facts = f"{queue.depth:g} waiting"
    if flow.cohorts:
        facts += f", the oldest for about {span(at - flow.cohorts[0][0])} of {span(limit)}"
    took = f"{span(duration)} an item" if duration else "none has finished yet"
    message = (
        f"{facts}; {pace(flow.arrival_rate)} arrive, {took}, {span(startup)} to start: {workers} {need.cause}"
    )
    if blocked and workers > current > 0:
        workers, message = current, f"{message}, but pods already asked for have not come"
    reason = Reason.NO_EVIDENCE if duration is None else Reason.MAX_WAIT
    return Goal(workers, reason, message, urgent=True)


def _reporting(workers: int, reason: Reason, message: str) -> Goal:
    return Goal(workers, reason, message, conditions=(Finding(reason, message),))


def _up_later(policy: Policy, learned: Learned, to_spare: float) -> float | None:
    """By when a worker is surely up, if it is left to the next decision. None until one has been timed."""
    if (slow := learned.startup.slow) is None:
        return None
    return slow + policy.interval + policy.scale_up.stabilize + max(FAILOVER - to_spare, 0.0)


def _for_backlog(
    flow: Flow,
    pool: Places,
    offset: float,
    grace: float,
    *,
    up_later: float | None = None,
    stuck: bool = False,
) -> _Need:
    """The places that the most pressing of the waiting items need, and which those are.

    An item's arrival plus `offset` is the time that it has left. Those that are late already get new workers'
    first `grace` seconds, not a worker each. `stuck` is for places that may never fall free.
    """
    soonest = pool.startup + grace
    places, items, within, ahead, latest = 0.0, 0.0, 0.0, 0.0, math.inf
    for arrived, count in flow.cohorts:
        ahead, due = ahead + count, arrived + offset
        left = max(due, soonest)
        needed = pool.needed_for(ahead, left, pool.startup)
        if stuck and left < soonest + flow.period:
            needed = max(needed, pool.running + ahead - pool.credit)
        # Items that were there at our first look may have been gathering under the leader before us.
        if up_later is not None and due > up_later and needed > pool.there and arrived > flow.first_at:
            later = pool.needed_for(ahead, due, up_later, warily=not pool.there)
            if later <= math.ceil(needed / pool.each) * pool.each:  # The same workers will do then.
                needed, latest = pool.there, min(latest, due - up_later)
        if needed > places:
            places, items, within = needed, ahead, left
    if latest < math.inf and places <= pool.there:
        return _Need(places, f"while items gather, for up to {span(latest)} more", is_put_off=True)
    return _Need(
        places, f"to start {math.ceil(items - 1e-6)} within {span(within)}" if items else "is enough"
    )


def _without_evidence(
    policy: Policy, known: Startup, flow: Flow, pool: Places, aim: float, now: float, *, one_item: bool
) -> _Need:
    """No item has been timed. A worker too many costs a start-up, unless each item pays for one anyway."""
    seem_long = one_item or flow.busy_for >= pool.turn
    first_news = pool.up_in if pool.there else pool.startup
    first_news += 0.0 if pool.running else 2 * flow.period
    has_time = bool(flow.cohorts) and first_news + pool.startup < flow.cohorts[0][0] + aim - now
    # While the first workers are overdue, more would only be as slow.
    is_overdue = known.loading_for > known.loading(policy) and not flow.busy_for
    if seem_long or not (has_time or is_overdue):
        return _for_backlog(flow, pool, aim - now, min(aim / 9, pool.turn), stuck=seem_long)
    guess = flow.depth / (1 + max(aim - known.seconds(policy), 0.0) / pool.turn)
    return _Need(max(math.sqrt(guess * pool.each), FIRST_ROUND * guess), "to time the first items")
