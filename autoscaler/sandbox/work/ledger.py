"""What really happened to every item and pod. Times are `time.time()`, as the node saw them."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(eq=False)
class PodHistory:
    """The time of each step in one pod's life."""

    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str]
    created: float
    ungated: float | None = None
    """When its last scheduling gate was removed. For a pod that had none, when it was created."""
    bound: float | None = None
    started: float | None = None
    ready: float | None = None
    deleted: float | None = None
    """When its deletion was asked for."""
    exited: float | None = None
    """When its container ended."""
    exit_code: int | None = None
    ended: float | None = None
    """When its phase became Succeeded or Failed, which is a little later."""
    gone: float | None = None

    @property
    def gated(self) -> bool:
        return self.ungated is None

    @property
    def live(self) -> bool:
        return self.deleted is None and self.exited is None

    @property
    def released(self) -> float | None:
        """When it stopped holding a place on the node."""
        return min(filter(None, (self.ended, self.gone)), default=None)

    @property
    def removed_after_start(self) -> bool:
        """Deleted between being bound and being reported as ended."""
        if self.bound is None or self.deleted is None:
            return False
        return self.ended is None or self.deleted <= self.ended


@dataclass(eq=False)
class Attempt:
    """One pod's go at an item."""

    item: "WorkItem" = field(repr=False)
    pod: PodHistory
    started: float
    finished: float | None = None
    interrupted: float | None = None
    pod_deleted: bool = False
    """The pod was deleted before it could report this work, so a Job counts no completion for it."""


@dataclass(eq=False)
class WorkItem:
    """One piece of work, with every attempt at it."""

    queue: str
    arrival: float
    duration: float
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def started(self) -> float | None:
        return self.attempts[0].started if self.attempts else None

    @property
    def wait(self) -> float | None:
        return self.attempts[0].started - self.arrival if self.attempts else None

    @property
    def finished(self) -> float | None:
        return self.attempts[-1].finished if self.attempts else None

    @property
    def pod(self) -> PodHistory | None:
        return self.attempts[-1].pod if self.attempts else None

    @property
    def interrupted(self) -> bool:
        return any(attempt.interrupted is not None for attempt in self.attempts)

    @property
    def pod_deleted(self) -> bool:
        return any(attempt.pod_deleted for attempt in self.attempts)


@dataclass
class WorkLedger:
    """The record of all items and pods. It is only ever appended to, so any thread may read it."""

    items: list[WorkItem] = field(default_factory=list)
    pods: list[PodHistory] = field(default_factory=list)

    @property
    def finished(self) -> list[WorkItem]:
        return [item for item in self.items if item.finished is not None]

    @property
    def disturbed(self) -> list[WorkItem]:
        """Interrupted, or on a pod that was deleted meanwhile. A lossless shrink leaves this empty."""
        return [item for item in self.items if item.interrupted or item.pod_deleted]

    def pods_of(self, **labels: str) -> list[PodHistory]:
        return [pod for pod in self.pods if labels.items() <= pod.labels.items()]
