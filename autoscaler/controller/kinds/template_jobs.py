"""The Jobs that come from each CronJob of a namespace, whether launched or scheduled."""

import math
import sys
from collections.abc import Callable

from msgspec.structs import replace

from autoscaler import kube
from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.kinds.job_facts import cron_job_of
from autoscaler.controller.kinds.job_template import KEEP_FAILED, REVISION_ANNOTATION, number_of
from autoscaler.controller.runtime.services import Services
from autoscaler.core.ways.launched.model import TEMPLATE_LABEL, WorkerJob
from autoscaler.kube.model.objects import is_older
from autoscaler.kube.model.templates import ExpiringJob

_SUCCESS, _FAILURE = ("SuccessCriteriaMet", "Complete"), ("FailureTarget", "Failed")


JobListener = Callable[[WorkerJob], None]


class JobsOfTemplate:
    """The Jobs of one CronJob's name, by UID."""

    __slots__ = ("appeared", "highest", "jobs", "launched_at", "on_change", "to_expire")

    def __init__(self) -> None:
        self.jobs: dict[str, WorkerJob] = {}
        self.to_expire: dict[str, str] = {}  # UIDs, by name.
        self.highest: int | None = None  # The number in a launched Job's name.
        self.launched_at = -math.inf
        self.appeared = 0
        self.on_change: JobListener | None = None

    def store(self, job: WorkerJob) -> None:
        self.jobs[job.uid] = job
        if self.on_change is not None:
            self.on_change(job)


class TemplateJobs(Cache):
    """The Jobs of each CronJob. A scheduled Job has no label to select it by, so all Jobs are watched."""

    def __init__(self, services: Services, caches: Caches) -> None:
        self._clock = services.clock
        self._by_template: dict[str, JobsOfTemplate] = {}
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

    def follow(self, template: str, on_change: JobListener) -> JobsOfTemplate:
        known = self._jobs_of(template)
        known.on_change = on_change
        return known

    def unfollow(self, template: str, on_change: JobListener) -> None:
        # A name's new owner may be followed before its old one is let go.
        if (known := self._by_template.get(template)) and known.on_change == on_change:
            known.on_change = None
            self._drop_if_unused(template)

    def absorb(self, job: ExpiringJob) -> bool:
        """Take in a Job from a reply. Returns whether the watch had yet to show it."""
        seen, version = self.informer.version, job.metadata.resource_version
        if job.metadata.uid in self._template_of or (seen and (seen == version or is_older(version, seen))):
            return False
        self._changed(job)
        return True

    def _jobs_of(self, template: str) -> JobsOfTemplate:
        if template not in self._by_template:
            self._by_template[template] = JobsOfTemplate()
        return self._by_template[template]

    def _changed(self, job: ExpiringJob) -> None:
        metadata, uid = job.metadata, job.metadata.uid
        label = metadata.labels.get(TEMPLATE_LABEL)
        template = label or cron_job_of(job)
        if self._template_of.get(uid, template) != template:
            self._deleted(uid, None)
        if template is None:
            return
        self._template_of[uid] = sys.intern(template)
        known = self._jobs_of(template)
        old = known.jobs.get(uid)
        if old is None:
            known.appeared += 1
            created = metadata.creation_timestamp
            known.launched_at = max(known.launched_at, self._when(created.timestamp() if created else None))
            if (number := number_of(template, metadata.name)) is not None:
                known.highest = max(number, known.highest or 0)
        expires_late = job.spec.ttl_seconds_after_finished == KEEP_FAILED
        expires = bool(label) and expires_late and job.status.is_true("Complete")
        if expires:
            known.to_expire[metadata.name] = uid
        else:
            known.to_expire.pop(metadata.name, None)
        new = old if old is not None and old.ended_at is not None else self._record(job)
        if new != old or expires:
            known.store(new)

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
            metadata.uid,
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
        known = self._by_template[template]
        job = known.jobs[uid]
        if job.ended_at is None:
            known.store(replace(job, ended_at=self._clock.now()))
        del known.jobs[uid]
        if known.to_expire.get(job.name) == uid:
            del known.to_expire[job.name]
        self._drop_if_unused(template)

    def _drop_if_unused(self, template: str) -> None:
        known = self._by_template[template]
        if not known.jobs and known.on_change is None:
            del self._by_template[template]
