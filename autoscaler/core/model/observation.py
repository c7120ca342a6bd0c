"""What a decision is made from.

Times are seconds on the observer's monotonic clock. The exceptions are those that a server or a person
stated, which are marked "wall": a rule sets them against `Observation.wall(now)`.
"""

import math
from enum import StrEnum

from msgspec import Struct

from autoscaler.core.model.gates import Gates
from autoscaler.core.model.launching import Template
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.traits import Traits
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
    gated: bool = False  # Its pod template has our gate.

    @property
    def remaining(self) -> int | None:
        if self.completions is None:
            return None
        return max(self.completions - self.succeeded - self.failed_indexes, 0)

    def is_sealed(self, uncounted_successes: int = 0) -> bool:
        """A Job without completions starts no pod after its first success, whatever its parallelism."""
        ends_at_first_success = self.completions is None and self.phase is not JobPhase.ENDLESS
        return ends_at_first_success and self.succeeded + uncounted_successes > 0


ENDLESS = JobFacts(phase=JobPhase.ENDLESS)


class Finish(Struct, frozen=True, gc=False):
    """A pod that ended by itself, lately."""

    at: float
    began: float | None = None
    succeeded: bool = True
    acknowledged: bool = True  # The Job controller has seen it end.
    pod: str = ""


class PodStage(StrEnum):
    """How far a pod has got, in the order in which Kubernetes removes pods."""

    UNSCHEDULED = "unscheduled"
    STARTING = "starting"
    RUNNING = "running"
    READY = "ready"


class PodFacts(Struct, frozen=True, gc=False):
    """One pod, for the rules that choose among pods."""

    name: str
    stage: PodStage
    running_since: float | None = None
    revision: str = ""  # The controlling owner: a Deployment in mid-rollout has several.
    crashed: bool = False  # It has run, and now none of its containers does.


class Workers(Struct, frozen=True, gc=False):
    """A target's pods. Terminating ones, and those behind our gate, are in no other count."""

    unscheduled: int = 0
    starting: int = 0  # Bound to a node, not yet seen running.
    running_since: tuple[float, ...] = ()  # One for each running pod.
    ready: int = 0
    terminating: int = 0
    gated: int = 0
    unschedulable: int = 0  # Those of the unscheduled that the scheduler has refused.
    queued_since: tuple[float, ...] = ()  # When each of the other unscheduled pods appeared.
    finishes: tuple[Finish, ...] = ()  # Oldest first.
    last_failure: float | None = None  # Unless a pod has succeeded since, which ends a back-off.
    # Measured since the last decision: seconds from creation to running, and from running to success.
    startups: tuple[float, ...] = ()
    runs: tuple[float, ...] = ()
    troubled: tuple[tuple[str, str], ...] = ()  # Pods with a container that cannot run, each with the cause.
    names: tuple[str, ...] = ()  # Terminating ones too. Empty for a kind whose pods cannot be found.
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

    @property
    def uncounted_successes(self) -> int:
        return sum(end.succeeded for end in self.finishes if not end.acknowledged)


NO_WORKERS = Workers()


class Timing(Struct, frozen=True, gc=False):
    """What a drain step is timed by, besides the Job controller's lag."""

    lag_doubt: float = 0.0  # How much greater than measured that lag may be. Infinite at first.
    syncs: tuple[float, ...] = ()  # When the Job controller has just synced this Job, or is about to.
    round_trip: float = 0.0  # Of a write to the API server.
    resumed_at: float | None = None  # When our watch of pods came back, unless it has since seen a pod too.
    creates_slowly: bool = False  # Pods are made one request at a time, as by any real Job controller.


PUNCTUAL = Timing()


class Pending(Struct, frozen=True, gc=False):
    """What is unresolved about our writes to a target."""

    size: int = 0  # The largest in a write that is on its way, or whose reply was lost.
    failed: bool = False  # The last one did not go through.
    retry_at: float = -math.inf
    lost_at: float | None = None  # When one without a reply can no longer land.


NOTHING_PENDING = Pending()


class Target(Struct, frozen=True, gc=False):
    """One object that a policy scales, with its pods."""

    uid: str
    traits: Traits
    name: str
    current: int  # spec.parallelism, spec.replicas, or a template's unfinished Jobs
    workers: Workers = NO_WORKERS
    job: JobFacts = ENDLESS
    annotations: Annotations = NO_ANNOTATIONS
    created_at: float = 0.0  # Wall.
    timing: Timing = PUNCTUAL
    ever_resized: bool = False
    deleting: bool = False
    hpa: str | None = None  # One that scales it too.
    unreadable: str | None = None  # Why its size cannot be read.
    pending: Pending = NOTHING_PENDING
    # A write or a read of its size is under way. It takes its part of the queue, and gets no decision.
    in_flux: bool = False
    gates: Gates | None = None  # With them, `decide` may put the number of admitted pods in `current`.
    first_ordinal: int = 0
    template: Template | None = None

    @property
    def spec_size(self) -> int:
        return self.current if self.gates is None else self.gates.parallelism

    @property
    def runs_jobs(self) -> bool:
        """Whether its workers are meant to exit: it is a Job, or a template of Jobs."""
        return self.traits.runs_to_completion or self.template is not None

    @property
    def sized_by_gate(self) -> bool:
        return self.gates is not None and self.gates.sizes_the_job

    @property
    def sealed(self) -> bool:
        return self.job.is_sealed(any(end.succeeded for end in self.workers.finishes))


class Observation(Struct, frozen=True, gc=False):
    """One queue and the targets that work on it."""

    queue: Reading | Missing | None  # None for a policy without queries.
    targets: tuple[Target, ...]
    controller_lag: float = 0.0  # How far the Job controller's view of pods is behind ours.
    departed: tuple[Target, ...] = ()  # They have left the queue, but the reading may count their items.
    hold: Finding | None = None  # Why the policy may change none of its targets.
    took_over_at: float | None = None  # When this process began to lead.
    on_tick: bool = True  # False when only a pod, a target or a timer prompted it.
    wall_offset: float = 0.0
    read_only: bool = False  # The whole process is a dry run, perhaps beside one that is not.

    def wall(self, moment: float) -> float:
        """In seconds since the epoch."""
        return moment + self.wall_offset


def counts_completions(policy: Policy, target: Target) -> bool:
    return target.job.completions is not None and not policy.target.elastic


def is_one_item(policy: Policy, target: Target) -> bool:
    if policy.worker.lifetime is not None:
        return policy.worker.lifetime is Lifetime.ONE_ITEM
    return target.template is not None or counts_completions(policy, target)
