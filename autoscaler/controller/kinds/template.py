"""CronJobs that Jobs are launched from. A template's size is the number of its unfinished Jobs."""

import asyncio
import itertools
from typing import Any

from autoscaler import kube
from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_cache import PodScope
from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.controller.kinds.adapter import Adapter, Claims, Workload
from autoscaler.controller.kinds.crew import Crew
from autoscaler.controller.kinds.job_template import KEEP_SUCCEEDED, Blueprint, first_number, job_name
from autoscaler.controller.kinds.launch_requests import create_job, expire_job, list_launched
from autoscaler.controller.kinds.template_jobs import Brood, TemplateJobs, WorkerJob
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.history import RATE_PERIOD
from autoscaler.core.model.launching import Template
from autoscaler.core.model.observation import Target
from autoscaler.core.model.traits import TEMPLATE
from autoscaler.kube import Guard, Priority
from autoscaler.kube.model.templates import CronJob
from autoscaler.policy import Policy

_EXPIRE_AT_ONCE = 10


class TemplateWorkload(Workload):
    """A CronJob, with its Jobs while it is followed.

    Its Jobs are numbered, and created one after another. So whoever has missed one, after a lost reply, with
    a slow cache or as a new leader, asks for that very name and gets a 409.
    """

    __slots__ = ("_adapter", "_brood", "_crew", "_jobs", "_listed_in", "blueprint")

    def __init__(self, adapter: "TemplateAdapter", cron_job: CronJob) -> None:
        super().__init__(kube.CRON_JOBS, cron_job.metadata, TEMPLATE)
        self._adapter = adapter
        self._jobs: TemplateJobs | None = None
        self._brood = Brood()
        self._crew: Crew | None = None
        self._listed_in: float | None = None  # The term as leader in which its Jobs were last listed.
        self.blueprint = Blueprint(bytes(cron_job.spec.job_template))

    @property
    def is_readable(self) -> bool:
        return self._adapter.holds(self) and not self._adapter.informer.refused

    @property
    def ever_resized(self) -> bool:
        return True  # Whatever Jobs it has, we launched.

    def serves(self, policy: Policy) -> bool:
        return policy.target.launch

    def observe(self, policy: Policy, now: float) -> Target:
        assert self._crew is not None
        assert self._jobs is not None
        blueprint, brood = self.blueprint, self._brood
        template = Template(
            blueprint.revision,
            blueprint.problem,
            brood.launched_at,
            self._jobs.opened_at - (KEEP_SUCCEEDED if blueprint.ttl is None else blueprint.ttl),
            to_expire=len(brood.to_expire) if blueprint.ttl is None else 0,
        )
        self.size, workers, template = self._crew.observe(
            template, now, policy.lag, known=self.pods_are_known
        )
        return Target(
            self.ref.uid,
            self.traits,
            self.ref.name,
            self.size,
            workers,
            annotations=self.annotations,
            created_at=self.created_at,
            ever_resized=now - brood.launched_at < RATE_PERIOD,
            deleting=self.deleting,
            template=template,
        )

    async def resize(self, action: Resize, version: str, priority: Priority, guard: Guard) -> None:
        services, jobs, brood = self._adapter.services, self._jobs, self._brood
        blueprint, annotations = self.blueprint, self.annotations
        if self._listed_in != services.role.took_over_at:
            await self.reread(priority)

        def as_decided() -> bool:
            same = (self.blueprint, self.annotations, self.version) == (blueprint, annotations, version)
            return same and not self.deleting and guard()

        for _ in range(action.size - action.before):
            number = first_number(services.clock.now() + services.clock.wall_offset())
            number = number if brood.highest is None else brood.highest + 1
            body = blueprint.job(self.ref, job_name(self.ref.name, number))
            try:
                job = await create_job(services, self.ref.namespace, body, priority, as_decided)
            except kube.Conflict:
                # If it is not among ours either, the name is taken by a stranger.
                await self.reread(priority)
                brood.highest = max(number, brood.highest or 0)
                raise
            if jobs is not None:
                jobs.absorb(job)
            brood.highest = max(number, brood.highest or 0)
            version = str(int(version) + 1)

    async def reread(self, priority: Priority) -> None:
        services, jobs = self._adapter.services, self._jobs
        term = services.role.took_over_at
        async for job in list_launched(services, self.ref, priority):
            if jobs is not None:
                jobs.absorb(job)
        self._listed_in = term

    async def expire(self, guard: Guard) -> None:
        waiting = self._brood.to_expire

        async def expire_one(name: str) -> None:
            if (uid := waiting.get(name)) is not None:
                await expire_job(self._adapter.services, self.ref.namespace, name, uid, KEEP_SUCCEEDED, guard)
                waiting.pop(name, None)

        # To the end, not a few for each pass, or a fast stream would leave ever more behind.
        while names := list(itertools.islice(waiting, _EXPIRE_AT_ONCE)):
            for outcome in await asyncio.gather(*map(expire_one, names), return_exceptions=True):
                if outcome is not None:
                    raise outcome

    def update_metadata(self, metadata: kube.Metadata) -> tuple[bool, bool]:
        changes = super().update_metadata(metadata)
        self._set_version()
        return changes

    def unfollow(self) -> None:
        if self._crew is not None and self._jobs is not None:
            self._jobs.unfollow(self.ref.name, self._job_changed)
            self._crew.disband()
        self._crew = self._jobs = self._listed_in = None
        super().unfollow()

    def _set_version(self) -> None:
        """A launch holds while no other Job has appeared, whatever happens to the CronJob's status."""
        self.version = str(self._brood.appeared)

    def _connect(self) -> None:
        if self._crew is not None:
            return
        cache, now = self._adapter.pods(PodScope.OF_JOBS), self._adapter.services.clock.now()
        self._jobs, self._crew = self._adapter.jobs(), Crew(cache)
        self._brood = self._jobs.follow(self.ref.name, self._job_changed)
        for uid, job in self._brood.jobs.items():
            self._crew.update(uid, job, now, is_news=False)
        self.size = self._crew.unfinished
        self._set_version()
        self._attach_pods(cache, self._crew.pods)

    def _job_changed(self, uid: str, job: WorkerJob) -> None:
        if self._crew is not None and self._jobs is not None:
            now = self._adapter.services.clock.now()
            self._crew.update(uid, job, now, is_news=self._jobs.informer.synced)
            self.size = self._crew.unfinished
            self._set_version()
            self.pods_changed(now)

    def _may_be_shed(self, pod: PodRecord) -> bool:
        return False


class TemplateAdapter(Adapter[TemplateWorkload]):
    """The CronJobs of one namespace, for policies with `target.launch`."""

    def __init__(self, services: Services, caches: Caches, claims: Claims) -> None:
        super().__init__(services, caches, kube.CRON_JOBS, CronJob, claims)

    def informers_for(self, policy: Policy) -> tuple[Informer[Any], ...]:
        return self.informer, self.jobs().informer, self.pods(PodScope.OF_JOBS).informer

    def jobs(self) -> TemplateJobs:
        return self._caches.open(TemplateJobs, lambda: TemplateJobs(self.services, self._caches))

    def _changed(self, item: CronJob) -> None:
        if (workload := self.by_uid.get(item.metadata.uid)) is None:
            workload = self.by_uid[item.metadata.uid] = TemplateWorkload(self, item)
        relabelled, changed = workload.update_metadata(item.metadata)
        blueprint = Blueprint(bytes(item.spec.job_template))
        if blueprint.revision != workload.blueprint.revision:
            workload.blueprint, changed = blueprint, True
        self._announce(workload, relabelled=relabelled, changed=changed)
