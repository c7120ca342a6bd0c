"""One template's unfinished and lately ended Jobs, with the pods of them all in one set."""

import math
from collections import deque

from autoscaler.controller.cluster.pod_cache import PodCache
from autoscaler.controller.cluster.pod_set import REMEMBER_FINISHES, PodSet
from autoscaler.core.ways.launched.model import WorkerJob


class LaunchedWorkers:
    """The Jobs that may still bear on a decision, and running totals of them."""

    __slots__ = ("_cache", "_ended", "_lag", "failed", "jobs", "last_exit", "launched", "pods")

    def __init__(self, cache: PodCache) -> None:
        self.pods = PodSet()
        self.jobs: dict[str, WorkerJob] = {}
        self.last_exit = -math.inf
        self.launched = self.failed = 0
        self._cache = cache
        self._ended: deque[tuple[float, str]] = deque()
        self._lag = 0.0

    @property
    def unfinished(self) -> int:
        return len(self.jobs) - len(self._ended)

    def update(self, job: WorkerJob, now: float, *, is_news: bool) -> None:
        horizon, old = self.forget_exits(now, self._lag), self.jobs.get(job.uid)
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
            self.failed += is_news and not job.succeeded
            self._ended.append((job.ended_at, job.uid))

    def forget_exits(self, now: float, lag: float) -> float:
        """`lag` is that of the policy's queue. Returns the time before which exits are forgotten."""
        self._lag, horizon = lag, now - REMEMBER_FINISHES - lag
        while self._ended and self._ended[0][0] < horizon:
            self._cache.unpool(self.jobs.pop(self._ended.popleft()[1]).uid, self.pods)
        return horizon

    def release(self) -> None:
        for uid in self.jobs:
            self._cache.unpool(uid, self.pods)
