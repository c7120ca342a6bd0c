"""Mode drain: the lowest parallelism at which the Job controller would delete no started pod."""

import math

from msgspec import Struct

from autoscaler.core.model.job_controller import BATCH_PERIOD
from autoscaler.core.model.observation import Target
from autoscaler.core.model.workers import Finish
from autoscaler.core.ways.timed.model import Timing

# Time allowed, beyond the lag, for it to see a pod end. Each moment of it is a chance to replace the pod.
MARGIN = 0.04
# A due step waits for a gap this wide between finishes, but not for long.
GAP = 2 * MARGIN
LONGEST_DEFERRAL = 0.4
# Around a sync, a place that it may be filling is kept. Both sides grow with the API server's round trip.
BEFORE_SYNC = 0.02
AFTER_SYNC = 0.15
LONGEST_ROUND_TRIP = 0.2  # With more, no part of a batch period would be left for a step.
# A success that is unacknowledged this long after it was due shows that the lag has risen.
OVERDUE_AFTER = 0.3
# A failure goes unacknowledged for the whole back-off, so after this long it is taken as seen.
FAILURE_SEEN_AFTER = 5.0
# What broke our watch of pods may have broken its own, and this is client-go's longest back-off.
RECONNECTS_WITHIN = 60.0


class Floor(Struct, frozen=True, gc=False):
    """The lowest size that is safe now."""

    workers: int
    falls_at: float | None = None  # When it drops with no further event.


def drain_floor(target: Target, timing: Timing, lag: float, now: float) -> Floor:
    workers = target.workers
    unacknowledged = workers.unacknowledged
    reconnecting = timing.resumed_at is not None and now - timing.resumed_at < RECONNECTS_WITHIN
    failures_seen_by = -math.inf if reconnecting else now - lag - FAILURE_SEEN_AFTER
    unseen = [end for end in unacknowledged if end.succeeded or end.at > failures_seen_by]
    if unseen and workers.started + len(unseen) > target.size:
        # The last step is unanswered. If the lag has risen, this keeps the harm to that one step.
        return Floor(target.size)
    free_at = [math.inf] * len(unseen) if reconnecting else _seen_by(unseen, lag, timing, now)
    if (sync := _sync_under_way(timing, now)) is not None:
        over, visible = sync + _length(timing), sync + _lead(timing) - lag
        free_at = [max(at, over) if end.at < visible else at for end, at in zip(unseen, free_at, strict=True)]
    uncertain = [at for at in (*free_at, *settled_by(target, lag)) if at > now]
    unheard_of = max(target.job.active - workers.active - workers.held - len(unacknowledged), 0)
    falls_at = min(uncertain, default=math.inf)
    floor = min(workers.started + len(uncertain) + unheard_of, target.size)
    return Floor(floor, falls_at if falls_at < math.inf else None)


def settled_by(target: Target, lag: float) -> list[float]:
    """A new pod is bound within moments, and would be at work before a late controller deleted it.

    So is one behind another's gate, as long as that controller may be about to release it.
    """
    workers = target.workers
    return [at + lag + BATCH_PERIOD for at in (*workers.queued_since, *workers.held_since)]


def _lead(timing: Timing) -> float:
    """How long before a sync a patch must leave to be sure of coming first."""
    return BEFORE_SYNC + min(timing.round_trip, LONGEST_ROUND_TRIP)


def _length(timing: Timing) -> float:
    """How long after a sync began its pods may still be news to us."""
    return AFTER_SYNC + 2 * min(timing.round_trip, LONGEST_ROUND_TRIP)


def _sync_under_way(timing: Timing, now: float) -> float | None:
    earliest, latest = now - _length(timing), now + _lead(timing)
    return max((at for at in timing.syncs if earliest < at <= latest), default=None)


def _seen_by(unseen: list[Finish], lag: float, timing: Timing, now: float) -> list[float]:
    """When the Job controller can be taken to have seen each of these."""
    if not unseen:
        return []
    oldest, excess = unseen[0], timing.lag_margin
    if now > oldest.at + lag + min(excess, BATCH_PERIOD) + BATCH_PERIOD + OVERDUE_AFTER:
        return [math.inf] * len(unseen)
    wait = lag + excess + MARGIN
    first = oldest.at + wait
    if now < first:
        return [first] * len(unseen)
    seen_by = [end.at + wait for end in unseen]
    # Our patch makes the Job controller look, and it would replace a pod that ended just too late.
    too_fresh = [at for at in seen_by if now < at <= now + GAP]
    last_chance = min((at - _lead(timing) for at in timing.syncs if at > now), default=math.inf)
    if too_fresh and too_fresh[-1] < min(first + LONGEST_DEFERRAL, last_chance):
        return [max(at, too_fresh[-1]) for at in seen_by]
    return seen_by
