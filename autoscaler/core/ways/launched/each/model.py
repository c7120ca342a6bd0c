"""What is remembered and shown of each queue. One with no items and no recent Jobs has no record."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.service import Service
from autoscaler.core.model.decision import Decision, Stage, Summary
from autoscaler.core.model.history import Memory
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Finish, PodFacts
from autoscaler.core.plan import History
from autoscaler.core.ways.launched.model import WorkerJob
from autoscaler.policy import Policy


class QueueWorkers(NamedTuple):
    """One queue's part of a template's Jobs and pods."""

    jobs: list[WorkerJob]
    pods: list[PodFacts]
    leaving: list[PodFacts]
    finishes: list[Finish]


class QueuePlan(Struct, frozen=True, gc=False, eq=False):
    """What one queue would get if it had the template to itself, and what that was decided from."""

    reading: Reading | Missing
    workers: QueueWorkers
    decision: Decision
    history: History
    look_again_at: float | None
    is_settled: bool
    launched_at: float
    unserved_since: float | None  # Since when it has wanted a worker, and had none.

    @property
    def size(self) -> int:
        return self.decision.current

    @property
    def wanted(self) -> int:
        return self.decision.wanted


class QueuesMemory(Memory, frozen=True, gc=False):
    """What one pass over a template's queues hands to the next."""

    premises: tuple[object, ...] = ()  # What all the plans rest on.
    policy: Policy | None = None  # For one queue.
    plans: Mapping[str, QueuePlan] = {}
    services: Mapping[str, Service] = {}
    longest_life: float | None = None  # Of the workers that ended last.


class QueuesSummary(Summary, frozen=True, gc=False):
    """That of a template, with its queues by name."""

    plans: Mapping[str, QueuePlan] = {}
    granted: Mapping[str, int] = {}  # The size of each that may grow now.


def stages_of(plan: QueuePlan, policy: Policy) -> list[Stage]:
    """Those that led to what it wants, in the words of the whole `policy`."""
    stages: list[Stage] = []
    most = plan.decision.bounds.max
    for stage in plan.decision.stages:
        if stage.reason is Reason.AT_MAX and most == policy.max_per_queue:
            message = f"{stages[-1].workers} wanted; maxPerQueue is {most}"
            stage = replace(stage, reason=Reason.AT_MAX_PER_QUEUE, message=message)
        if stage.reason is not Reason.DRAINING:
            stages.append(stage)
    return stages
