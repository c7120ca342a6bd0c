"""The workers of one template: its Jobs and their pods, which two watches report in no order."""

import math
from collections import OrderedDict
from typing import NamedTuple

from msgspec.structs import replace

from autoscaler.controller.cluster.pod_cache import PodCache
from autoscaler.controller.cluster.pod_set import REMEMBER_FINISHES, PodSet
from autoscaler.controller.kinds.template_jobs import WorkerJob
from autoscaler.core.model.launching import Template
from autoscaler.core.model.observation import Finish, Workers

_NO_PODS = PodSet()


class _Exit(NamedTuple):
    """A Job's end. `stand_in` takes the place of its last pod's, until more than `pods_ended` are seen."""

    at: float
    stand_in: Finish | None
    pods_ended: int


class Crew:
    """A template's unfinished and lately finished Jobs, with the pods of them all in one set.

    A Job stops counting as a worker in the same step in which its exit is noted, whichever watch tells first.
    """

    __slots__ = ("_cache", "_exits", "_failed", "_lag", "_last_exit", "_launched", "_open", "pods")

    def __init__(self, cache: PodCache) -> None:
        self.pods = PodSet()
        self._cache = cache
        self._open: dict[str, WorkerJob] = {}
        self._exits: OrderedDict[str, _Exit] = OrderedDict()
        self._last_exit = -math.inf
        self._lag = 0.0
        self._launched = self._failed = 0

    @property
    def unfinished(self) -> int:
        return len(self._open)

    def update(self, uid: str, job: WorkerJob, now: float, *, is_news: bool) -> None:
        horizon = self._forget(now)
        if uid in self._exits:
            return
        if uid not in self._open:
            if job.ended_at is not None and job.ended_at < horizon:
                self._last_exit = max(self._last_exit, job.ended_at)
                return
            self._cache.pool(uid, self.pods)
            self._launched += is_news and job.revision is not None
        self._open[uid] = job
        if job.ended_at is not None:
            self._failed += is_news and not job.succeeded
            pods = self._pods_of(uid)
            seen = pods.has_succeeded if job.succeeded else pods.ended and not pods.living
            self._close(uid, job.ended_at, None if seen else Finish(job.ended_at, None, job.succeeded))

    def observe(
        self, template: Template, now: float, lag: float, *, known: bool
    ) -> tuple[int, Workers, Template]:
        """Its size, its pods, and `template` with what the Jobs add to it."""
        self._lag = lag
        horizon = self._forget(now)
        retrying = suspended = 0
        written_off = set()
        for uid, job in list(self._open.items()):
            pods = self._pods_of(uid)
            if pods.has_succeeded:  # The Job says so only a second or two later.
                self._close(uid, now, None)
                continue
            between_pods = job.has_failed_pod and not pods.living
            trouble = any(pod.trouble for pod in pods.living.values())
            if job.revision not in (None, template.revision) and (between_pods or trouble):
                written_off.add(uid)  # Or it would keep a mended template's Jobs from starting.
                continue
            retrying += between_pods
            suspended += job.suspended
        # A deleted Job's pods are on their way out, and hold their units beside its successor's.
        lost = {uid for uid, end in self._exits.items() if end.stand_in and not end.stand_in.succeeded}
        leaving = written_off | lost
        workers = self.pods.observe(now, known=known, with_pods=False, lag=lag, written_off=leaving)
        finishes = workers.finishes
        if unseen := [
            end.stand_in
            for uid, end in self._exits.items()
            if end.stand_in and self._pods_of(uid).ended <= end.pods_ended
        ]:
            finishes = tuple(sorted((*finishes, *unseen), key=lambda end: end.at))
        if finishes:
            self._last_exit = max(self._last_exit, finishes[-1].at)
        if finishes is not workers.finishes or workers.last_failure is not None:
            # One Job's back-off holds up no other.
            workers = replace(workers, finishes=finishes, last_failure=None)
        template = replace(
            template,
            exits_known_since=max(template.exits_known_since, min(self._last_exit, horizon)),
            retrying=retrying,
            suspended=suspended,
            launched=self._launched,
            failed=self._failed,
            pods_created=self.pods.created,
        )
        return len(self._open) - len(written_off), workers, template

    def disband(self) -> None:
        for uid in (*self._open, *self._exits):
            self._cache.unpool(uid, self.pods)

    def _pods_of(self, uid: str) -> PodSet:
        return self._cache.find_owned_by(uid) or _NO_PODS

    def _close(self, uid: str, at: float, stand_in: Finish | None) -> None:
        del self._open[uid]
        self._exits[uid] = _Exit(at, stand_in, self._pods_of(uid).ended)
        self._last_exit = max(self._last_exit, at)

    def _forget(self, now: float) -> float:
        """Returns the time before which exits are forgotten."""
        horizon = now - REMEMBER_FINISHES - self._lag
        while self._exits and next(iter(self._exits.values())).at < horizon:
            self._cache.unpool(self._exits.popitem(last=False)[0], self.pods)
        return horizon
