"""The brake: starting workers ever more rarely while they end and their queue does not move.

An exit code does not say whether an item was consumed, so each exit is set against the next sample. The
queue has moved when it holds fewer items, or its throughput has kept up. Arrivals can hide both, so a
worker that succeeds is believed if the queue changes at all, or if it took its time and no query says that
nothing is being done.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from autoscaler.core.model.now import Now
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.workers import Finish
from autoscaler.core.ways.launched.model import Brake

# One round can be an arrival that hid a departure, and one a kubelet that reported late.
STRIKES = 3
FIRST_PAUSE, LONGEST_PAUSE = 10.0, 300.0
# A worker that ends so soon has not waited for an item.
BRIEF = 3.0
# The time of one sample differs a little from reading to reading.
_SAME_SAMPLE = 0.5


def judge(
    brake: Brake, queue: Reading | None, exits: Sequence[Finish], running_since: Sequence[float], now: Now
) -> Brake:
    """Take in the queue's latest sample, or that there is none, with its workers' exits."""
    exits = [end for end in exits if not end.evicted]
    if brake.strikes and any(
        brake.since < began and now.reached(began + 2 * brake.longest_run + FIRST_PAUSE)
        for began in running_since
    ):
        brake = _released(brake, now.stamp)  # This one has got much further than those before it.
    depth, in_flight, throughput = (queue.depth, queue.in_flight, queue.throughput) if queue else (None,) * 3
    changed = (depth, in_flight) != (brake.depth, brake.in_flight)
    has_news = bool(exits and exits[-1].at > brake.sampled_at) or (brake.strikes and throughput)
    if not changed and not has_news and throughput == brake.throughput:
        return brake
    at = now.read() if queue is None else queue.sampled_at
    if not changed and at < brake.sampled_at + _SAME_SAMPLE:
        now.read()  # The next sample will tell.
        return brake
    ended = [end for end in exits if brake.sampled_at < end.at <= at]
    if _has_moved(brake, queue, ended, changed=changed):
        if brake.in_doubt and _has_fallen(brake, queue):
            brake = replace(brake, false_alarms=min(brake.false_alarms + 1, 2), in_doubt=False)
        elif is_on(brake) and brake.depth and not brake.failed:
            brake = replace(brake, in_doubt=True)
        brake = _released(brake, at)
    elif in_vain := [end for end in ended if _is_in_vain(end, queue) and _began(end) > brake.since]:
        brake = replace(
            brake,
            strikes=brake.strikes + 1,
            since=at,
            failed=not any(end.succeeded for end in in_vain),
            longest_run=max(brake.longest_run, *(end.at - _began(end) for end in in_vain)),
        )
    return replace(brake, sampled_at=at, depth=depth, in_flight=in_flight, throughput=throughput)


def is_on(brake: Brake) -> bool:
    return brake.strikes >= _allowed_strikes(brake)


def _allowed_strikes(brake: Brake) -> int:
    """Items that arrive like clockwork make every sample look the same, until the brake lets them pile up."""
    return STRIKES if brake.failed else STRIKES << 2 * brake.false_alarms


def pause(brake: Brake) -> float:
    """From one try to the next."""
    if brake.depth is None and not brake.failed:
        return FIRST_PAUSE  # Without data, quick workers may well be getting through items.
    return min(FIRST_PAUSE * 2.0 ** min(brake.strikes - _allowed_strikes(brake), 10), LONGEST_PAUSE)


def _released(brake: Brake, at: float) -> Brake:
    return replace(brake, strikes=0, since=at, failed=False, longest_run=0.0)


def _began(end: Finish) -> float:
    return end.at if end.began is None else end.began


def _has_fallen(brake: Brake, queue: Reading | None) -> bool:
    if queue is None or brake.depth is None:
        return False
    return queue.depth + (queue.in_flight or 0) < brake.depth + (brake.in_flight or 0)


def _has_moved(brake: Brake, queue: Reading | None, ended: Sequence[Finish], *, changed: bool) -> bool:
    if any(not _is_in_vain(end, queue) for end in ended):
        return True
    if queue is None or brake.sampled_at == -math.inf:
        return False
    if _has_fallen(brake, queue):
        return True
    if brake.depth == 0 and not brake.in_flight and queue.depth:
        return True  # Workers that had nothing to take prove nothing about this item.
    # A rate goes on falling for minutes after the last item.
    if queue.throughput and queue.throughput >= (brake.throughput or 0):
        return True
    succeeding = any(end.succeeded for end in ended) if ended else not brake.failed
    known_to_stand = queue.throughput == 0 and bool(brake.depth)
    return changed and succeeding and not known_to_stand


def _is_in_vain(end: Finish, queue: Reading | None) -> bool:
    """Whether the exit is suspect, if the queue turns out not to have moved."""
    if not end.succeeded:
        return True
    # A producer may keep a busy queue topped up, so a depth that stands still proves nothing by itself.
    if queue is not None and queue.depth and (queue.in_flight is not None or queue.throughput == 0):
        return not queue.in_flight
    # It may have had an item that no sample shows.
    return end.at - _began(end) < BRIEF
