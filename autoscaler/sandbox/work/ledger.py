"""What really happened to every item and pod. Times are `time.time()`, as the node saw them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate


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

    def worker_seconds(self, now: float) -> float:
        """From being bound to exiting: start-up and the grace period are paid for."""
        return 0.0 if self.bound is None else (self.exited or self.gone or now) - self.bound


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
    def started(self) -> list[WorkItem]:
        return [item for item in self.items if item.attempts]

    @property
    def finished(self) -> list[WorkItem]:
        return [item for item in self.items if item.finished is not None]

    @property
    def interrupted(self) -> list[WorkItem]:
        """Cut short at least once."""
        return [item for item in self.items if item.interrupted]

    @property
    def uncounted(self) -> list[WorkItem]:
        """Finished in the grace period of a deleted pod: consumed, but no completion of a Job."""
        return [item for item in self.finished if item.attempts[-1].pod_deleted]

    @property
    def disturbed(self) -> list[WorkItem]:
        """Interrupted, or on a pod that was deleted meanwhile. A lossless shrink leaves this empty."""
        return [item for item in self.items if item.interrupted or item.pod_deleted]

    @property
    def deleted_after_success(self) -> list[PodHistory]:
        """A Job controller that has yet to see a pod's success may delete the pod, and never count it.

        Deleting a Job puts its pods here too, so read this first.
        """
        return [
            pod for pod in self.pods if pod.exit_code == 0 and pod.deleted and not pod.removed_after_start
        ]

    def pods_of(self, **labels: str) -> list[PodHistory]:
        return [pod for pod in self.pods if labels.items() <= pod.labels.items()]

    def occupancy(self, **labels: str) -> list[tuple[float, int]]:
        """The time of each change in the number of pods that hold a place on the node, and that number."""
        spans = [(pod.bound, pod.released) for pod in self.pods_of(**labels) if pod.bound is not None]
        steps = sorted(
            [(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans if end is not None]
        )
        return list(zip((when for when, _ in steps), accumulate(step for _, step in steps), strict=True))

    def peak(self, *, since: float = 0.0, **labels: str) -> int:
        """The most pods that held a place at once, counting those that held one at `since`."""
        changes = self.occupancy(**labels)
        before = [count for when, count in changes if when <= since]
        return max([*before[-1:], *(count for when, count in changes if when > since)], default=0)

    def worker_seconds(self, **labels: str) -> float:
        now = time.time()
        return sum(pod.worker_seconds(now) for pod in self.pods_of(**labels))
