"""The Jobs that come from each CronJob of a namespace, whether launched or scheduled."""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

from autoscaler import kube
from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.kinds.job_facts import cron_job_of
from autoscaler.controller.kinds.job_template import KEEP_FAILED, REVISION_ANNOTATION, number_of
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.launching import TEMPLATE_LABEL
from autoscaler.kube.model.objects import is_older
from autoscaler.kube.model.templates import ExpiringJob

_SUCCESS, _FAILURE = ("SuccessCriteriaMet", "Complete"), ("FailureTarget", "Failed")


class WorkerJob(NamedTuple):
    """The little that is kept of one worker's Job. Its times are on our own monotonic clock."""

    name: str
    revision: str | None  # None unless it was launched.
    suspended: bool
    has_failed_pod: bool
    ended_at: float | None = None  # When its outcome was settled, or it was deleted.
    succeeded: bool = False


JobListener = Callable[[str, WorkerJob], None]


class Brood:
    """The Jobs of one CronJob's name, by UID."""

    __slots__ = ("appeared", "highest", "jobs", "launched_at", "on_change", "to_expire")

    def __init__(self) -> None:
        self.jobs: dict[str, WorkerJob] = {}
        self.to_expire: dict[str, str] = {}  # UIDs, by name.
        self.highest: int | None = None  # The number in a launched Job's name.
        self.launched_at = -math.inf
        self.appeared = 0
        self.on_change: JobListener | None = None

    def store(self, uid: str, job: WorkerJob) -> None:
        self.jobs[uid] = job
        if self.on_change is not None:
            self.on_change(uid, job)


class TemplateJobs(Cache):
    """Each CronJob's `Brood`. A scheduled Job has no label to select it by, so all Jobs are watched."""

    def __init__(self, services: Services, caches: Caches) -> None:
        self._clock = services.clock
        self._broods: dict[str, Brood] = {}
        self._template_of: dict[str, str] = {}
        self.opened_at = services.clock.now()
        self.informer = Informer(
            services,
            kube.JOBS,
            ExpiringJob,
            caches.namespace,
            on_change=self._changed,
            on_delete=self._deleted,
            known_uids=self._template_of.keys,
            on_health=caches.on_health,
        )

    def follow(self, template: str, on_change: JobListener) -> Brood:
        brood = self._brood(template)
        brood.on_change = on_change
        return brood

    def unfollow(self, template: str, on_change: JobListener) -> None:
        # A name's new owner may be followed before its old one is let go.
        if (brood := self._broods.get(template)) and brood.on_change == on_change:
            brood.on_change = None
            self._drop_if_unused(template)

    def absorb(self, job: ExpiringJob) -> bool:
        """Take in a Job from a reply. Returns whether the watch had yet to show it."""
        seen, version = self.informer.version, job.metadata.resource_version
        if job.metadata.uid in self._template_of or (seen and (seen == version or is_older(version, seen))):
            return False
        self._changed(job)
        return True

    def _brood(self, template: str) -> Brood:
        if template not in self._broods:
            self._broods[template] = Brood()
        return self._broods[template]

    def _changed(self, job: ExpiringJob) -> None:
        metadata, uid = job.metadata, job.metadata.uid
        label = metadata.labels.get(TEMPLATE_LABEL)
        template = label or cron_job_of(job)
        if self._template_of.get(uid, template) != template:
            self._deleted(uid, None)
        if template is None:
            return
        self._template_of[uid] = sys.intern(template)
        brood = self._brood(template)
        old = brood.jobs.get(uid)
        if old is None:
            brood.appeared += 1
            created = metadata.creation_timestamp
            brood.launched_at = max(brood.launched_at, self._when(created.timestamp() if created else None))
            if (number := number_of(template, metadata.name)) is not None:
                brood.highest = max(number, brood.highest or 0)
        expires_late = job.spec.ttl_seconds_after_finished == KEEP_FAILED
        expires = bool(label) and expires_late and job.status.is_true("Complete")
        if expires:
            brood.to_expire[metadata.name] = uid
        else:
            brood.to_expire.pop(metadata.name, None)
        new = old if old is not None and old.ended_at is not None else self._record(job)
        if new != old or expires:
            brood.store(uid, new)

    def _record(self, job: ExpiringJob) -> WorkerJob:
        metadata, status = job.metadata, job.status
        ending = next(
            (c for c in status.conditions if c.type in _SUCCESS + _FAILURE and c.status == "True"), None
        )
        ended_at = None
        if ending is not None or metadata.deletion_timestamp is not None:
            stated = ending and ending.last_transition_time
            ended_at = self._when(stated.timestamp() + 1 if stated else None)  # It is rounded down.
        revision = metadata.annotations.get(REVISION_ANNOTATION)
        return WorkerJob(
            metadata.name,
            revision and sys.intern(revision),
            job.spec.suspend,
            status.failed > 0,
            ended_at,
            ending is not None and ending.type in _SUCCESS,
        )

    def _when(self, wall: float | None) -> float:
        now = self._clock.now()
        return now if self.informer.current or wall is None else min(wall - self._clock.wall_offset(), now)

    def _deleted(self, uid: str, _final: object) -> None:
        if (template := self._template_of.pop(uid, None)) is None:
            return
        brood = self._broods[template]
        job = brood.jobs[uid]
        if job.ended_at is None:
            brood.store(uid, job._replace(ended_at=self._clock.now()))
        del brood.jobs[uid]
        if brood.to_expire.get(job.name) == uid:
            del brood.to_expire[job.name]
        self._drop_if_unused(template)

    def _drop_if_unused(self, template: str) -> None:
        brood = self._broods[template]
        if not brood.jobs and brood.on_change is None:
            del self._broods[template]
