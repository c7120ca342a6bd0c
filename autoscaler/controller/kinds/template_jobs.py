"""The Jobs that come from each CronJob of a namespace, whether launched or scheduled."""

import math
import sys
from collections.abc import Callable

from msgspec.structs import replace

from autoscaler import kube
from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.kinds.job_facts import KUEUE_QUEUE, cron_job_of
from autoscaler.controller.kinds.job_template import (
    KEEP_FAILED,
    QUEUE_ANNOTATION,
    REVISION_ANNOTATION,
    number_of,
)
from autoscaler.controller.runtime.services import Services
from autoscaler.core.ways.launched.model import TEMPLATE_LABEL, WorkerJob
from autoscaler.kube.model.objects import is_older
from autoscaler.kube.model.templates import ExpiringJob

_SUCCESS, _FAILURE = ("SuccessCriteriaMet", "Complete"), ("FailureTarget", "Failed")
# Of one template's Jobs that have succeeded, and again of those that have failed.
MOST_FINISHED = 100


JobListener = Callable[[WorkerJob], None]


class JobsOfTemplate:
    """The Jobs of one CronJob's name, by UID."""

    __slots__ = (
        "appeared",
        "finished",
        "highest",
        "jobs",
        "launched_at",
        "on_change",
        "to_delete",
        "to_expire",
    )

    def __init__(self) -> None:
        self.jobs: dict[str, WorkerJob] = {}
        self.to_expire: dict[str, str] = {}  # UIDs, by name.
        self.to_delete: dict[str, str] = {}
        self.finished: dict[str, WorkerJob] = {}  # The launched ones that are to be kept for now, by UID.
        self.highest: int | None = None  # The number in a launched Job's name.
        self.launched_at = -math.inf
        self.appeared = 0
        self.on_change: JobListener | None = None

    def store(self, job: WorkerJob) -> None:
        self.jobs[job.uid] = job
        if self.on_change is not None:
            self.on_change(job)

    def keep_newest(self, count: int) -> bool:
        """Of the succeeded Jobs, and of the failed. Returns whether that leaves any to delete."""
        surplus = [job for jobs in self._finished_by_outcome() for job in jobs[: max(len(jobs) - count, 0)]]
        for job in surplus:
            self.to_delete[self.finished.pop(job.uid).name] = job.uid
        if surplus and self.on_change is not None:
            self.on_change(surplus[0])
        return bool(surplus)

    def kept_since(self) -> float:
        """The oldest are deleted first, so no Job that has ended since then is gone for want of room."""
        return max(
            (jobs[0].ended_at or 0.0 for jobs in self._finished_by_outcome() if jobs), default=-math.inf
        )

    def _finished_by_outcome(self) -> list[list[WorkerJob]]:
        jobs = sorted(self.finished.values(), key=lambda job: job.ended_at or 0.0)
        return [[job for job in jobs if job.succeeded is outcome] for outcome in (True, False)]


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

    def absorb_change(self, job: ExpiringJob) -> None:
        if job.metadata.uid in self._template_of:
            self._changed(job)

    def make_room(self) -> None:
        """A quota on the namespace's Jobs is used up. The newest finished ones go last."""
        followed = [known for known in self._by_template.values() if known.on_change is not None]
        for count in (1, 0):
            if any([known.keep_newest(count) or known.to_delete for known in followed]):  # noqa: C419
                return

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
        new = old if old is not None and old.ended_at is not None else self._record(job, old)
        if new != old or expires:
            known.store(new)
        is_finished = bool(label) and (job.status.is_true("Complete") or job.status.is_true("Failed"))
        if job.spec.ttl_seconds_after_finished == 0 or metadata.deletion_timestamp is not None:
            known.finished.pop(uid, None)
        elif is_finished and uid not in known.finished and metadata.name not in known.to_delete:
            known.finished[uid] = new
            if len(known.finished) > MOST_FINISHED:
                known.keep_newest(MOST_FINISHED)

    def _record(self, job: ExpiringJob, old: WorkerJob | None) -> WorkerJob:
        metadata, status = job.metadata, job.status
        ending = next(
            (c for c in status.conditions if c.type in _SUCCESS + _FAILURE and c.status == "True"), None
        )
        ended_at = podless_since = None
        withdrawn, created = job.spec.parallelism == 0, metadata.creation_timestamp
        if status.start_time is not None and not (status.active or status.terminating or job.spec.suspend):
            podless_since = old.podless_since if old and old.podless_since else self._clock.now()
        if ending is not None or withdrawn or metadata.deletion_timestamp is not None:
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
            old.created_at if old else self._when(created.timestamp() if created else None),
            podless_since,
            metadata.labels.get(KUEUE_QUEUE),
            withdrawn,
            metadata.annotations.get(QUEUE_ANNOTATION),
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
        known.finished.pop(uid, None)
        for waiting in (known.to_expire, known.to_delete):
            if waiting.get(job.name) == uid:
                del waiting[job.name]
        self._drop_if_unused(template)

    def _drop_if_unused(self, template: str) -> None:
        known = self._by_template[template]
        if not known.jobs and known.on_change is None:
            del self._by_template[template]
