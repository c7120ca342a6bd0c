"""A target's pods, as the rules see them. Times are on the observer's monotonic clock."""

from bisect import bisect_right
from collections.abc import Sequence
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

END_TIME = attrgetter("at")


class Requests(NamedTuple):
    """What a pod takes of its node: cores, bytes and devices."""

    cpu: float = 0.0
    memory: float = 0.0
    gpus: float = 0.0


NO_REQUESTS = Requests()


class Setback(Struct, frozen=True, gc=False):
    """A worker that has failed, or that the cluster has taken away."""

    number: int  # Higher for each one that is noticed.
    at: float
    pod: str
    owner: str
    eviction: str | None  # Kubernetes' reason for it.
    gone_at: float = 0.0  # Of an evicted pod, once its grace period is over.


class Finish(Struct, frozen=True, gc=False):
    """A pod that ended by itself, lately."""

    at: float
    began: float | None = None
    succeeded: bool = True
    acknowledged: bool = True  # The Job controller has seen it end.
    pod: str = ""
    owner: str = ""
    evicted: bool = False  # Its end says nothing of the worker.
    placed_at: float | None = None
    requests: Requests = NO_REQUESTS


class PodStage(StrEnum):
    """How far a pod has got, in the order in which Kubernetes removes pods."""

    UNSCHEDULED = "unscheduled"
    STARTING = "starting"
    RUNNING = "running"
    READY = "ready"


class ContainerExit(Struct, frozen=True, gc=False):
    """The end of a container that may be the worker, in a pod that another container keeps running."""

    at: float
    container: str
    succeeded: bool
    survivor: str


class PodFacts(Struct, frozen=True, gc=False):
    """One pod that has not ended."""

    name: str
    stage: PodStage
    running_since: float | None = None
    owner: str = ""  # The UID of its controller: a Deployment in mid-rollout has several.
    crashed: bool = False  # It has run, and now none of its containers does.
    created_at: float = 0.0  # Or when it was let through to the scheduler.
    unschedulable: bool = False
    trouble: str | None = None  # Why a container cannot run.
    restarted_at: float | None = None  # After its last crash.
    bound_at: float | None = None  # Since when it has waited for its node, while no init container runs.
    refusal: str | None = None  # The node's reason for leaving it Pending.
    exit: ContainerExit | None = None
    gone_by: float | None = None  # The end of its grace period, if it is terminating.
    placed_at: float | None = None  # When it got its node.
    was_ready: bool = False
    requests: Requests = NO_REQUESTS


class Workers(Struct, frozen=True, gc=False):
    """The pods that may work. Terminating ones are in no other count."""

    unscheduled: int = 0
    starting: int = 0  # Bound to a node, not yet seen running.
    running_since: tuple[float, ...] = ()  # One for each running pod, oldest first.
    ready: int = 0
    terminating: int = 0
    unschedulable: int = 0  # Those of the unscheduled that the scheduler has refused.
    queued_since: tuple[float, ...] = ()  # When each of the other unscheduled pods appeared.
    coming_since: tuple[float, ...] = ()  # When each unscheduled or starting pod appeared, if that is known.
    held_since: tuple[float, ...] = ()  # Likewise for those behind others' gates, which are not active.
    finishes: tuple[Finish, ...] = ()  # Oldest first.
    last_failure: float | None = None  # Unless a pod has succeeded since, which ends a back-off.
    # Measured since the last decision: seconds from creation to running, and from running to success.
    startups: tuple[float, ...] = ()
    runs: tuple[float, ...] = ()
    names: tuple[str, ...] = ()  # Terminating ones too. Empty for a kind whose pods cannot be found.
    pods: tuple[PodFacts, ...] = ()  # The active ones, if they can be found.
    leaving: tuple[PodFacts, ...] = ()  # The terminating ones.
    known: bool = True  # False while the pods cannot be listed, or the view of them may be out of date.
    setbacks: tuple[Setback, ...] = ()  # The recent ones.

    @property
    def running(self) -> int:
        return len(self.running_since)

    @property
    def held(self) -> int:
        return len(self.held_since)

    @property
    def started(self) -> int:
        # A kubelet reports late, so a bound pod may already be at work.
        return self.starting + len(self.running_since)

    @property
    def active(self) -> int:
        return self.unscheduled + self.starting + len(self.running_since)

    @property
    def unacknowledged(self) -> list[Finish]:
        return [end for end in self.finishes if not end.acknowledged]

    @property
    def uncounted_successes(self) -> int:
        return len([end for end in self.finishes if not end.acknowledged and end.succeeded])

    def running_by(self, moment: float) -> int:
        return bisect_right(self.running_since, moment)

    def ended_since(self, moment: float) -> tuple[Finish, ...]:
        return self.finishes[bisect_right(self.finishes, moment, key=END_TIME) :]

    def with_pods(self, active: Sequence[PodFacts], terminating: int) -> "Workers":
        """With every count made from these pods."""
        unscheduled = [pod for pod in active if pod.stage is PodStage.UNSCHEDULED]
        running_since = tuple(sorted([pod.running_since for pod in active if pod.running_since is not None]))
        queued_since = tuple([pod.created_at for pod in unscheduled if not pod.unschedulable])
        return replace(
            self,
            unscheduled=len(unscheduled),
            starting=max(len(active) - len(unscheduled) - len(running_since), 0),
            running_since=running_since,
            ready=len([pod for pod in active if pod.stage is PodStage.READY]),
            terminating=terminating,
            unschedulable=len(unscheduled) - len(queued_since),
            queued_since=queued_since,
            coming_since=tuple([pod.created_at for pod in active if pod.running_since is None]),
            pods=tuple(active),
        )


NO_WORKERS = Workers()
