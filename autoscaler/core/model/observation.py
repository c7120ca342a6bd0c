"""What a decision is made from.

Times are seconds on the observer's monotonic clock. The exceptions are those that a server or a person
stated, which are marked "wall".
"""

import math
from enum import StrEnum
from typing import ClassVar

from msgspec import Struct

from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import NO_WORKERS, Workers
from autoscaler.policy import NO_ANNOTATIONS, Annotations, Lifetime, Policy


class Finding(Struct, frozen=True, gc=False):
    """Something that a person should know, with its reason code."""

    reason: Reason
    message: str


class JobPhase(StrEnum):
    """Where a target is on its way to completion."""

    ENDLESS = "endless"
    RUNNING = "running"
    SUSPENDED = "suspended"
    FINISHING = "finishing"
    FINISHED = "finished"


class JobFacts(Struct, frozen=True, gc=False):
    """What a Job's spec and status say about its work. Other kinds have `ENDLESS`."""

    completions: int | None = None
    # Only what the Job controller has recorded, so that a cap made from it is never ahead of its view.
    succeeded: int = 0
    failed_indexes: int = 0
    active: int = 0
    indexed: bool = False
    phase: JobPhase = JobPhase.RUNNING
    started_at: float | None = None  # Wall.
    finished_at: float | None = None  # Wall.
    active_deadline: float | None = None  # spec.activeDeadlineSeconds
    from_cron: bool = False
    replaces_terminating: bool = True  # False with podReplacementPolicy: Failed
    manager: str | None = None  # Kueue, JobSet, or spec.managedBy
    ready: int = 0
    quota_queue: str | None = None  # Kueue's, if it admits this Job's growth. Empty if no label names it.
    has_failed: bool = False

    @property
    def is_queued(self) -> bool:
        """Kueue has suspended it, and will resume it once its size fits the quota."""
        return self.phase is JobPhase.SUSPENDED and self.quota_queue is not None

    @property
    def runs_to_completion(self) -> bool:
        return self.phase is not JobPhase.ENDLESS

    @property
    def remaining(self) -> int | None:
        if self.completions is None:
            return None
        return max(self.completions - self.succeeded - self.failed_indexes, 0)

    def is_sealed(self, uncounted_successes: int = 0) -> bool:
        """A Job without completions starts no pod after its first success, whatever its parallelism."""
        ends_at_first_success = self.completions is None and self.runs_to_completion
        return ends_at_first_success and self.succeeded + uncounted_successes > 0


ENDLESS = JobFacts(phase=JobPhase.ENDLESS)


class Pending(Struct, frozen=True, gc=False):
    """What is unresolved about our writes to a target."""

    size: int = 0  # The largest in a write that is on its way, or whose reply was lost.
    failed: bool = False  # The last one did not go through.
    retry_at: float = -math.inf
    lost_at: float | None = None  # When one without a reply can no longer land.
    pods_retry_at: float = -math.inf  # After a request about its pods has failed.
    is_reported: bool = False  # A Warning stands for a write that failed.


NOTHING_PENDING = Pending()


class Observed(Struct, frozen=True, gc=False):
    """What one way of running workers needs to know of a target. Each has a type of its own."""

    workers_exit: ClassVar[bool] = True  # By themselves, when their work is done.
    one_item: ClassVar[bool] = False  # After one item, unless the policy says otherwise.


class Target(Struct, frozen=True, gc=False):
    """One object that a policy scales, with its pods."""

    uid: str
    observed: Observed
    name: str
    size: int  # As kubectl would show it. The rules go by `Count.current`.
    workers: Workers = NO_WORKERS
    job: JobFacts = ENDLESS
    annotations: Annotations = NO_ANNOTATIONS
    created_at: float = 0.0  # Wall.
    ever_resized: bool = False
    deleting: bool = False
    pending: Pending = NOTHING_PENDING
    # A write or a read of its size is under way. It takes its part of the queue, and gets no decision.
    in_flux: bool = False

    @property
    def sealed(self) -> bool:
        job = self.job
        return job.is_sealed(1) and job.is_sealed(any(end.succeeded for end in self.workers.finishes))


class Observation(Struct, frozen=True, gc=False):
    """One queue and the targets that work on it."""

    queue: Reading | Missing | None  # None for a policy without queries.
    targets: tuple[Target, ...]
    controller_lag: float = 0.0  # How far the Job controller's view of this namespace's pods is behind ours.
    departed: tuple[Target, ...] = ()  # They have left the queue, but the reading may count their items.
    hold: Finding | None = None  # Why the policy may change none of its targets.
    took_over_at: float | None = None  # When this process began to lead.
    on_tick: bool = True  # False when only a pod, a target or a timer prompted it.
    wall_offset: float = 0.0  # What to add to a time for the seconds since the epoch.
    read_only: bool = False  # The whole process is a dry run, perhaps beside one that is not.
    creates_slowly: bool = False  # Pods are made one request at a time, as by any real Job controller.
    shows_eta: bool = True  # Otherwise a Job's end is forecast only for a deadline.


def counts_completions(policy: Policy, target: Target) -> bool:
    return target.job.completions is not None and not policy.target.elastic


def is_one_item(policy: Policy, target: Target) -> bool:
    if policy.worker.lifetime is not None:
        return policy.worker.lifetime is Lifetime.ONE_ITEM
    return target.observed.one_item or counts_completions(policy, target)
