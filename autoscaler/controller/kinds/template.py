"""CronJobs that Jobs are launched from. A template's size is the number of its unfinished Jobs."""

import asyncio
import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from autoscaler import kube
from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_cache import PodScope
from autoscaler.controller.kinds.adapter import Adapter, Claims, Workload
from autoscaler.controller.kinds.job_template import KEEP_SUCCEEDED, Blueprint, first_number, job_name
from autoscaler.controller.kinds.launch_requests import create_job, expire_job, list_launched, withdraw_job
from autoscaler.controller.kinds.launched_workers import LaunchedWorkers
from autoscaler.controller.kinds.template_jobs import JobsOfTemplate, TemplateJobs
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.observation import Target
from autoscaler.core.ways.launched.model import Template, WithdrawJobs, WorkerJob
from autoscaler.kube import Guard, Priority
from autoscaler.kube.model.templates import CronJob
from autoscaler.policy import Policy

_EXPIRE_AT_ONCE = 10


class TemplateWorkload(Workload):
    """A CronJob, with its Jobs while it is followed.

    Its Jobs are numbered, and created one after another. So whoever has missed one, after a lost reply, with
    a slow cache or as a new leader, asks for that very name and gets a 409.
    """

    __slots__ = ("_adapter", "_jobs", "_kept_since", "_known", "_listed_in", "_pool", "blueprint")

    def __init__(self, adapter: "TemplateAdapter", cron_job: CronJob) -> None:
        super().__init__(kube.CRON_JOBS, cron_job.metadata)
        self._adapter = adapter
        self._jobs: TemplateJobs | None = None
        self._known = JobsOfTemplate()
        self._pool: LaunchedWorkers | None = None
        self._listed_in: float | None = None  # The term as leader in which its Jobs were last listed.
        self._kept_since: float | None = None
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
        assert self._pool is not None
        assert self._jobs is not None
        blueprint, known, pool = self.blueprint, self._known, self._pool
        horizon, workers = pool.follow_exits(now, policy.lag), self._workers(pool.pods, policy, now)
        last_exit = max(pool.last_exit, workers.finishes[-1].at) if workers.finishes else pool.last_exit
        # A new process finds earlier exits only in the Jobs that are left.
        oldest_kept = self._jobs.opened_at - (KEEP_SUCCEEDED if blueprint.ttl is None else blueprint.ttl)
        if self._kept_since is None:
            self._kept_since = min(known.kept_since(), self._jobs.opened_at)
        template = Template(
            blueprint.revision,
            blueprint.problem,
            known.launched_at,
            max(oldest_kept, self._kept_since, min(last_exit, horizon)),
            tuple(pool.jobs.values()),
            pool.launched,
            pool.failed,
            pool.pods.created,
            len(known.to_delete) + (len(known.to_expire) if blueprint.ttl is None else 0),
            blueprint.queue,
        )
        return Target(
            self.ref.uid,
            template,
            self.ref.name,
            pool.unfinished,
            workers,
            annotations=self.annotations,
            created_at=self.created_at,
            ever_resized=self.ever_resized,
            deleting=self.deleting,
        )

    async def launch(self, count: int, version: str, guard: Guard, queues: Sequence[str] = ()) -> None:
        """`queues` has one for each Job, or none. Raises KubeError."""
        services, jobs, known = self._adapter.services, self._jobs, self._known
        blueprint, annotations = self.blueprint, self.annotations
        if self._listed_in != services.role.took_over_at:
            await self.reread(Priority.NORMAL)

        def as_decided() -> bool:
            same = (self.blueprint, self.annotations, self.version) == (blueprint, annotations, version)
            return same and not self.deleting and guard()

        for index in range(count):
            number = first_number(services.clock.now() + services.clock.wall_offset())
            number = number if known.highest is None else known.highest + 1
            queue = queues[index] if queues else None
            body = blueprint.job(self.ref, job_name(self.ref.name, number), queue)
            try:
                job = await create_job(services, self.ref.namespace, body, as_decided)
            except kube.Conflict:
                # If it is not among ours either, the name is taken by a stranger.
                await self.reread(Priority.NORMAL)
                known.highest = max(number, known.highest or 0)
                raise
            except kube.KubeError as error:
                if jobs is not None and "exceeded quota" in str(error) and "count/jobs.batch" in str(error):
                    jobs.make_room()
                raise
            if jobs is not None:
                jobs.absorb(job)
            known.highest = max(number, known.highest or 0)
            version = str(int(version) + 1)

    async def reread(self, priority: Priority) -> None:
        services, jobs = self._adapter.services, self._jobs
        term = services.role.took_over_at
        async for job in list_launched(services, self.ref, priority):
            if jobs is not None:
                jobs.absorb(job)
        self._listed_in = term

    async def withdraw(self, action: WithdrawJobs, guard: Guard) -> None:
        """Raises KubeError."""
        jobs, decided = self._jobs, action.decision.target.workers.pods

        def is_as_decided(uid: str) -> bool:
            pods = self.pods.living.values() if self.pods else ()
            same_pods = all(pod.terminating or pod in decided for pod in pods if pod.owner == uid)
            return same_pods and self.pods_are_known and guard()

        for job in action.jobs:
            reply = await withdraw_job(
                self._adapter.services, self.ref.namespace, job, partial(is_as_decided, job.uid)
            )
            if jobs is not None and reply is not None:
                jobs.absorb_change(reply)

    async def expire(self, guard: Guard) -> None:
        """Have its finished Jobs deleted in time. Raises KubeError."""
        known = self._known

        async def expire_one(waiting: dict[str, str], after: int, name: str) -> None:
            if (uid := waiting.get(name)) is not None:
                await expire_job(self._adapter.services, self.ref.namespace, name, uid, after, guard)
                waiting.pop(name, None)
                known.to_expire.pop(name, None)

        # To the end, not a few for each pass, or a fast stream would leave ever more behind.
        while waiting := known.to_delete or (known.to_expire if self.blueprint.ttl is None else {}):
            after = 0 if waiting is known.to_delete else KEEP_SUCCEEDED
            batch = [expire_one(waiting, after, name) for name in itertools.islice(waiting, _EXPIRE_AT_ONCE)]
            for outcome in await asyncio.gather(*batch, return_exceptions=True):
                if outcome is not None:
                    raise outcome

    def update_metadata(self, metadata: kube.Metadata) -> tuple[bool, bool]:
        changes = super().update_metadata(metadata)
        self._set_version()
        return changes

    def unfollow(self) -> None:
        if self._pool is not None and self._jobs is not None:
            self._jobs.unfollow(self.ref.name, self._job_changed)
            self._pool.release()
        self._pool = self._jobs = self._listed_in = None
        super().unfollow()

    def _set_version(self) -> None:
        """A launch holds while no other Job has appeared, whatever happens to the CronJob's status."""
        self.version = str(self._known.appeared)

    def _connect(self) -> None:
        if self._pool is not None:
            return
        cache, now = self._adapter.pods(PodScope.OF_JOBS), self._adapter.services.clock.now()
        self._jobs, self._pool = self._adapter.jobs(), LaunchedWorkers(cache)
        self._known = self._jobs.follow(self.ref.name, self._job_changed)
        for job in self._known.jobs.values():
            self._pool.update(job, now, is_news=False)
        self.size = self._pool.unfinished
        self._set_version()
        self._attach_pods(cache, self._pool.pods)

    def _job_changed(self, job: WorkerJob) -> None:
        if self._pool is not None and self._jobs is not None:
            now = self._adapter.services.clock.now()
            self._pool.update(job, now, is_news=self._jobs.informer.synced)
            self.size = self._pool.unfinished
            self._set_version()
            self.pods_changed(now)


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
