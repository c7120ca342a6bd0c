"""One template's unfinished and lately ended Jobs, with the pods of them all in one set."""

import math

from msgspec.structs import replace

from autoscaler.controller.cluster.pod_cache import PodCache
from autoscaler.controller.cluster.pod_set import REMEMBER_FINISHES, PodSet
from autoscaler.core.ways.launched.model import WorkerJob

_PRUNE_EVERY = 32


class LaunchedWorkers:
    """The Jobs that may still bear on a decision, and running totals of them."""

    __slots__ = ("_cache", "_ends", "_lag", "_outlived", "failed", "jobs", "last_exit", "launched", "pods")

    def __init__(self, cache: PodCache) -> None:
        self.pods = PodSet()
        self.jobs: dict[str, WorkerJob] = {}
        self.last_exit = -math.inf
        self.launched = self.failed = self._ends = 0
        self._cache = cache
        self._outlived: set[str] = set()  # The ended Jobs that had a pod at the last look.
        self._lag = 0.0

    @property
    def unfinished(self) -> int:
        return sum(job.ended_at is None for job in self.jobs.values())

    def update(self, job: WorkerJob, now: float, *, is_news: bool) -> None:
        horizon, old = now - REMEMBER_FINISHES - self._lag, self.jobs.get(job.uid)
        if old is not None and old.ended_at is not None:
            return
        if job.ended_at is not None:
            self.last_exit = max(self.last_exit, job.ended_at)
        if old is None:
            if job.ended_at is not None and job.ended_at < horizon:
                return
            self._cache.pool(job.uid, self.pods)
            self.launched += is_news and job.revision is not None
        self.jobs[job.uid] = job
        if job.ended_at is not None:
            self.failed += is_news and not (job.succeeded or job.withdrawn or self.pods.was_evicted(job.uid))
            self._ends += 1
            if self._ends % _PRUNE_EVERY == 0:  # Nobody observes a standby's Jobs.
                self.follow_exits(now, self._lag)

    def follow_exits(self, now: float, lag: float) -> float:
        """`lag` is that of the policy's queue. Returns the time before which exits are forgotten.

        A deleted Job's pod works on, so its exit is dated by when that pod was last there.
        """
        self._lag, horizon = lag, now - REMEMBER_FINISHES - lag
        owners = {pod.owner for pod in self.pods.living.values()}
        before, self._outlived = self._outlived, set()
        for uid, job in list(self.jobs.items()):
            if job.ended_at is None:
                continue
            if uid in owners:
                self._outlived.add(uid)
            elif uid in before:
                self.jobs[uid], self.last_exit = replace(job, ended_at=now), now
            elif job.ended_at < horizon:
                self._cache.unpool(self.jobs.pop(uid).uid, self.pods)
        return horizon

    def release(self) -> None:
        for uid in self.jobs:
            self._cache.unpool(uid, self.pods)
