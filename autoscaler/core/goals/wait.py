"""goal.maxWait: the fewest workers that start every waiting item in time."""

import math

from msgspec import Struct

from autoscaler.core.goals.estimates.durations import normal_quantile
from autoscaler.core.goals.estimates.flow import Flow, rate_window
from autoscaler.core.goals.estimates.learning import Learned, startup_time
from autoscaler.core.goals.goal import Goal
from autoscaler.core.goals.staffing import standing_workers
from autoscaler.core.goals.wording import pace, span
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, is_one_item
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Mode, Policy

# The Job controller's delay in replacing a finished pod.
REPLACEMENT = 1.0
# The part of maxWait within which items are planned to start. The rest absorbs errors in their ages.
AIM = 0.9
AIM_ON_A_HINT = 0.6
# Progress has stopped when nothing finishes for this many items' time, by the clock and in work done.
STALL_ITEMS = 4
STALL_WORK = 10
STALL_AT_LEAST = 90.0
STALL_STARTING = 600.0
STALL_WITHOUT_EVIDENCE = 900.0

_EMPTY = Goal(0, Reason.QUEUE_EMPTY, "the queue is empty")


class _Places(Struct, gc=False):
    """The places in which items run: workers times their concurrency."""

    turn: float  # Seconds from one item's start in a place to the next one's.
    startup: float
    delay: float  # From a place falling free to its next item.
    running: float
    starting: float
    credit: float  # Items that the running places have taken, or will at once, beyond the sample.
    age: float  # Of the sample.
    caution: float  # Standard deviations.
    reaction: float
    discount: float  # The share of the expected finishes not to count on at the last moment.

    def places_for(self, items: float, within: float) -> float:
        """How many places start that many of the sample's waiting items within that time from now."""
        items -= self.credit
        if items <= 0:
            return 0.0
        turns = max(within + self.age - self.delay, 0.0) / self.turn
        # Places fall free by chance, so count on fewer than the mean: the more so, the less time is left
        # to make up for bad luck.
        urgency = min(self.reaction / within, 1.0)
        caution, expected = self.caution * urgency, self.running * turns
        sure = max(expected * (1 - self.discount * urgency) - caution * math.sqrt(expected), 0.0)
        if items <= sure:
            return min((items + caution * math.sqrt(items)) / turns, self.running)
        # A new place takes an item the moment it is up.
        sooner = 1 + (within - self.startup / 2) / self.turn
        if items - sure <= self.starting * sooner:
            return self.running + (items - sure) / sooner
        later = 1 + (within - self.startup) / self.turn
        return self.running + self.starting + (items - sure - self.starting * sooner) / later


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

    concurrency = 1 if one_item else policy.worker.concurrency
    startup = startup_time(policy, learned) + learned.startup_spread
    stall = _stall(policy, flow, startup)
    if learned.first_asked_at is not None:
        startup = max(startup, min(now.read() - learned.first_asked_at, limit))
    reaction = startup + flow.period + policy.interval + (policy.queue.lag if policy.queue else 0.0)
    reaction += policy.scale_up.stabilize
    duration = learned.item_duration
    standing = 0.0
    if duration is not None and not one_item and limit < 1.5 * reaction:
        # No worker can be fetched in time for an item, so enough must be there already.
        rising = max(2 * flow.recent_rate - flow.arrival_rate, flow.arrival_rate)
        standing = standing_workers(rising * duration, duration, limit, policy.goal.percentile)
    if not queue.depth and not flow.busy and not standing:
        return _EMPTY

    # Until an item finishes, all that is known is that they take longer than they have so far.
    at, assumed = now.read(), duration or max(flow.busy_for, limit / 10)
    pool = _places(policy, observation, flow, assumed, startup, at, one_item)
    unchecked = not one_item and queue.throughput is None
    aim = limit * (AIM_ON_A_HINT if unchecked else AIM)
    places, cause = _for_backlog(flow, pool, aim, at, known=duration is not None)
    if standing > places:
        places, cause = standing, "to stand by, as none could start in time"
    in_use = min(flow.busy, current * concurrency)
    if (policy.mode is Mode.IMMEDIATE or duration is None) and in_use > places:
        places, cause = in_use, "for the items in flight"  # An interrupted item has waited in vain.
    workers = max(math.ceil(places / concurrency - 1e-9), 1)

    if workers >= current and stall:
        return _reporting(max(current, 1), Reason.NO_PROGRESS, stall)
    facts = f"{queue.depth:g} waiting"
    if flow.cohorts:
        facts += f", the oldest for about {span(at - flow.cohorts[0][0])} of {span(limit)}"
    took = f"{span(duration)} an item" if duration else "none has finished yet"
    message = (
        f"{facts}; {pace(flow.arrival_rate)} arrive, {took}, {span(startup)} to start: {workers} {cause}"
    )
    if blocked and workers > current > 0:
        workers, message = current, f"{message}, but pods already asked for have not come"
    reason = Reason.NO_EVIDENCE if duration is None else Reason.MAX_WAIT
    return Goal(workers, reason, message, urgent=True)


def _reporting(workers: int, reason: Reason, message: str) -> Goal:
    return Goal(workers, reason, message, conditions=(Finding(reason, message),))


def _places(
    policy: Policy,
    observation: Observation,
    flow: Flow,
    duration: float,
    startup: float,
    now: float,
    one_item: bool,
) -> _Places:
    running = starting = began = 0
    for target in observation.targets:
        workers = target.workers
        running += workers.running
        starting += workers.active - workers.running
        if one_item:
            began += workers.running - workers.running_by(flow.at)
            for end in reversed(workers.finishes):
                if end.at <= flow.at:
                    break
                began += end.began is not None and end.began > flow.at
    caution = normal_quantile(min(max(policy.goal.percentile / 100, 0.5), 0.9999))
    reaction = startup + flow.period
    # Long items that began together end together, and a worker too many costs little beside them.
    discount = min(0.1 + 0.25 * duration / (policy.goal.max_wait or duration), 0.6)
    if one_item:
        delay = startup + REPLACEMENT
        return _Places(
            duration + delay, startup, delay, running, starting, began, 0.0, caution, reaction, discount
        )
    each = policy.worker.concurrency
    free = max(running * each - flow.busy, 0.0)
    return _Places(
        duration,
        startup,
        0.0,
        running * each,
        starting * each,
        free,
        now - flow.at,
        caution,
        reaction,
        discount,
    )


def _for_backlog(flow: Flow, pool: _Places, aim: float, now: float, *, known: bool) -> tuple[float, str]:
    """The places that the most pressing of the waiting items need, and which those are."""
    # Items that are late already get new workers' first moments, not a worker each.
    soonest = pool.startup + min(aim / 9, pool.turn)
    places, items, within, ahead = 0.0, 0.0, 0.0, 0.0
    for arrived, count in flow.cohorts:
        ahead += count
        left = max(arrived + aim - now, soonest)
        needed = pool.places_for(ahead, left)
        if not known and left < soonest + flow.period:
            needed = max(needed, pool.running + ahead - pool.credit)  # No place may ever fall free.
        if needed > places:
            places, items, within = needed, ahead, left
    return places, f"to start {math.ceil(items - 1e-6)} within {span(within)}" if items else "is enough"


def _stall(policy: Policy, flow: Flow, startup: float) -> str | None:
    if flow.starting_for > max(STALL_STARTING, STALL_ITEMS * startup):
        return f"no pod has got past starting in {span(flow.starting_for)}; read the pods' Events"
    if flow.stalled_for < max(rate_window(policy.queue and policy.queue.throughput), STALL_AT_LEAST):
        return None
    silence = span(flow.stalled_for)
    if not flow.busy:
        return f"{flow.depth:g} items wait and no worker has taken one for {silence}; check the workers' logs"
    duration = flow.duration_before_stall
    if duration is None:
        if flow.stalled_for < STALL_WITHOUT_EVIDENCE:
            return None
        return f"no item has finished in {silence}; if they take that long, set worker.itemDuration"
    if flow.stalled_for < STALL_ITEMS * duration or flow.stalled_work < STALL_WORK * duration:
        return None
    return f"no item has finished for {silence}, though they took {span(duration)}; check the workers' logs"
