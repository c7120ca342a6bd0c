"""The part of `/status` that tells of a policy's `queue.each`. Its size does not grow with the queues."""

import heapq
import math

from msgspec import Struct

from autoscaler.core.model.decision import Decision, Stage, Step
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.launched.each.model import QueuePlan, QueuesSummary, stages_of

LISTED = 10


class QueueRemark(Struct, gc=False):
    """A stage of one queue's decision or, without `stage` and `workers`, a condition."""

    reason: str
    message: str
    stage: str | None = None
    workers: int | None = None


class OneQueueStatus(Struct, gc=False):
    """One value of `queue.each`. Times are seconds since the epoch."""

    name: str
    reason: str
    depth: float | None = None
    in_flight: float | None = None
    workers: int = 0
    wanted: int = 0
    oldest_item_at: float | None = None
    oldest_item_source: str | None = None
    unserved_since: float | None = None  # Since when it has wanted a worker, and had none.
    stages: list[QueueRemark] = []
    conditions: list[QueueRemark] = []


class EachStatus(Struct, gc=False):
    """A template's queues. They are listed only when one target's name is asked for."""

    label: str
    queues: int | None  # Null without data.
    busy: int | None
    unserved: int
    longest_waiting: list[OneQueueStatus] = []
    queue: OneQueueStatus | None = None  # The one that was asked for, if it exists.


def each_status(decision: Decision, *, listed: bool, asked: str | None = None) -> EachStatus | None:
    summary, reading = decision.summary, decision.queue
    if not isinstance(summary, QueuesSummary) or decision.policy.each is None:
        return None
    plans = summary.plans
    unserved = sum(
        plan.unserved_since is not None and name not in summary.granted for name, plan in plans.items()
    )
    status = EachStatus(decision.policy.each, None, None, unserved)
    if isinstance(reading, Reading):
        status.busy = len(reading.busy_queues or ())
        status.queues = status.busy + len(reading.empty_queues)
    if listed:
        waiting = ((_oldest_at(plan), plan.size, name) for name, plan in plans.items())
        first = heapq.nsmallest(LISTED, (each for each in waiting if each[0] < math.inf))
        status.longest_waiting = [_one(name, decision, summary) for *_, name in first]
    if asked is not None and asked in plans:
        status.queue = _one(asked, decision, summary)
    elif asked is not None and isinstance(reading, Reading):
        if isinstance(found := (reading.busy_queues or {}).get(asked), Reading):  # The target is left alone.
            status.queue = OneQueueStatus(asked, decision.reason, found.depth, found.in_flight)
        elif asked in reading.empty_queues:
            status.queue = OneQueueStatus(asked, Reason.QUEUE_EMPTY, 0.0)
    return status


def _oldest_at(plan: QueuePlan) -> float:
    oldest = plan.decision.oldest
    return math.inf if oldest is None or oldest.arrived_at is None else oldest.arrived_at


def _one(name: str, whole: Decision, summary: QueuesSummary) -> OneQueueStatus:
    plan, offset = summary.plans[name], whole.wall_offset
    stages, reading = stages_of(plan, whole.policy), plan.reading
    size = summary.granted.get(name, plan.size)
    if size < plan.wanted:
        places = f"all queues together may have {whole.desired} ({whole.reason})"
        stages.append(Stage(Step.SHARE, size, Reason.AWAITING_TURN, f"{plan.wanted} wanted; {places}"))
    return OneQueueStatus(
        name,
        stages[-1].reason,
        reading.depth if isinstance(reading, Reading) else None,
        reading.in_flight if isinstance(reading, Reading) else None,
        size,
        plan.wanted,
        _oldest_at(plan) + offset if _oldest_at(plan) < math.inf else None,
        None if plan.decision.oldest is None else plan.decision.oldest.source,
        None if size or plan.unserved_since is None else plan.unserved_since + offset,
        [QueueRemark(stage.reason, stage.message, stage.step, stage.workers) for stage in stages],
        [QueueRemark(each.reason, each.message) for each in plan.decision.conditions],
    )
