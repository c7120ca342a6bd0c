"""What a decision is made from. Times are seconds since the epoch, on the observer's clock."""

from enum import StrEnum

from msgspec import Struct

from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import NO_ANNOTATIONS, Annotations, Lifetime, Policy


class Finding(Struct, frozen=True, gc=False):
    reason: Reason
    message: str


class JobPhase(StrEnum):
    RUNNING = "running"
    SUSPENDED = "suspended"
    FINISHING = "finishing"
    FINISHED = "finished"


class JobFacts(Struct, frozen=True, gc=False):
    completions: int | None = None
    # Only what the Job controller has recorded, so that a cap made from it is never ahead of its view.
    succeeded: int = 0
    failed_indexes: int = 0
    active: int = 0
    indexed: bool = False
    phase: JobPhase = JobPhase.RUNNING
    started_at: float | None = None
    finished_at: float | None = None
    active_deadline: float | None = None  # spec.activeDeadlineSeconds
    from_cron: bool = False
    replaces_terminating: bool = True  # False with podReplacementPolicy: Failed
    manager: str | None = None  # Kueue, or spec.managedBy
    ready: int = 0

    @property
    def remaining(self) -> int | None:
        if self.completions is None:
            return None
        return max(self.completions - self.succeeded - self.failed_indexes, 0)


class Finish(Struct, frozen=True, gc=False):
    """A pod that ended by itself, lately."""

    at: float
    began: float | None = None
    succeeded: bool = True
    acknowledged: bool = True  # The Job controller has seen it end.
    opens_batch: bool = False  # The Job had been calm, so its controller waits a whole batch period.


class PodStage(StrEnum):
    """In the order in which Kubernetes removes pods."""

    UNSCHEDULED = "unscheduled"
    STARTING = "starting"
    RUNNING = "running"
    READY = "ready"


class PodFacts(Struct, frozen=True, gc=False):
    name: str
    stage: PodStage
    running_since: float | None = None
    revision: str = ""  # The controlling owner: a Deployment in mid-rollout has several.


class Workers(Struct, frozen=True, gc=False):
    """A target's pods. Terminating ones are in no other count."""

    unscheduled: int = 0
    starting: int = 0  # Bound to a node, not yet seen running.
    running_since: tuple[float, ...] = ()  # One for each running pod.
    ready: int = 0
    terminating: int = 0
    unschedulable: int = 0  # Those of the unscheduled that the scheduler has refused.
    queued_since: tuple[float, ...] = ()  # When each of the other unscheduled pods appeared.
    finishes: tuple[Finish, ...] = ()  # Oldest first.
    last_failure: float | None = None  # Unless a pod has succeeded since, which ends a back-off.
    # Measured since the last decision: seconds from creation to running, and from running to success.
    startups: tuple[float, ...] = ()
    runs: tuple[float, ...] = ()
    pods: tuple[PodFacts, ...] = ()  # Only in mode idle.
    known: bool = True  # False while the pods cannot be listed, or the view of them may be out of date.

    @property
    def running(self) -> int:
        return len(self.running_since)

    @property
    def started(self) -> int:
        # A kubelet reports late, so a bound pod may already be at work.
        return self.starting + len(self.running_since)

    @property
    def active(self) -> int:
        return self.unscheduled + self.starting + len(self.running_since)


NO_WORKERS = Workers()


class Timing(Struct, frozen=True, gc=False):
    """What a drain step is timed by, besides the Job controller's lag."""

    lag_doubt: float = 0.0  # How much greater than measured that lag may be. Infinite at first.
    syncs: tuple[float, ...] = ()  # When the Job controller has just synced this Job, or is about to.
    round_trip: float = 0.0  # Of a write to the API server.
    resumed_at: float | None = None  # When our watch of pods came back, unless it has since seen a pod too.


PUNCTUAL = Timing()


class Target(Struct, frozen=True, gc=False):
    uid: str
    kind: str
    name: str
    current: int  # spec.parallelism or spec.replicas
    workers: Workers = NO_WORKERS
    job: JobFacts | None = None
    annotations: Annotations = NO_ANNOTATIONS
    created_at: float = 0.0
    obstacle: Finding | None = None  # Something outside the object itself that keeps us from scaling it.
    timing: Timing = PUNCTUAL


class Observation(Struct, frozen=True, gc=False):
    """One queue and the targets that work on it."""

    queue: Reading | Missing | None  # None for a policy without queries.
    targets: tuple[Target, ...]
    controller_lag: float = 0.0  # How far the Job controller's view of pods is behind ours.


def is_one_item(policy: Policy, target: Target) -> bool:
    if policy.worker.lifetime is not None:
        return policy.worker.lifetime is Lifetime.ONE_ITEM
    return target.job is not None and target.job.completions is not None and not policy.target.elastic
