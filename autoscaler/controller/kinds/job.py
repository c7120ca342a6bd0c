"""Jobs, named directly or through their CronJob. The watch carries their size."""

import math
from collections.abc import Mapping
from typing import Any

from autoscaler import kube
from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.cron_jobs import CronJobCache
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_cache import PodScope
from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.controller.cluster.pod_set import PodSet
from autoscaler.controller.kinds.adapter import Adapter, Claims, Resizable
from autoscaler.controller.kinds.job_facts import (
    cron_job_of,
    facts_of,
    is_gated,
    is_labelled,
    lent_until,
    why_ungateable,
)
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.observation import JobPhase, Observed, Target
from autoscaler.core.model.workers import Finish
from autoscaler.core.ways.gated_on_demand.label import LABEL, Gateable
from autoscaler.core.ways.launched.model import TEMPLATE_LABEL
from autoscaler.core.ways.timed.timer import JobTimer
from autoscaler.kube import Guard, JobResizer, Metadata, Priority, Size, is_older
from autoscaler.policy import Mode, Policy
from autoscaler.policy.ownership import CRON_JOB_KIND, Claimable

# The Job controller counts a change to a pod about a second after it sees it.
_COUNTED_WITHIN = 2.0


class JobWorkload(Resizable):
    """A Job, with the timer that follows its controller's work on it."""

    __slots__ = ("_adapter", "_timer", "cron_job", "lent_until", "obstacle", "pod_counts", "pod_scope")

    def __init__(self, adapter: "JobAdapter", metadata: Metadata) -> None:
        super().__init__(kube.JOBS, metadata)
        self._adapter = adapter
        self._timer: JobTimer | None = None
        self.cron_job: str | None = None
        self.obstacle: str | None = None  # To gating its pods on demand.
        self.lent_until: float | None = None
        self.pod_scope = PodScope.OF_JOBS
        self.pod_counts: int | None = None  # A hash of the status's counts.

    @property
    def is_readable(self) -> bool:
        return self._adapter.holds(self) and not self._adapter.informer.refused

    def claimed_as(self) -> tuple[Claimable, Claimable | None]:
        name = self.cron_job
        cron_job = (
            None if name is None else Claimable(CRON_JOB_KIND, name, self._adapter.cron_job_labels(name))
        )
        return super().claimed_as()[0], cron_job

    def queue_name(self, policy: Policy) -> str:
        return self.cron_job if self.cron_job and policy.target.kind == "CronJob" else self.ref.name

    def observe(self, policy: Policy, now: float) -> Target:
        assert self.pods is not None
        return Target(
            self.ref.uid,
            self._observe_way(self.pods, now),
            self.ref.name,
            self.size or 0,
            self._workers(self.pods, policy, now),
            self.job,
            self.annotations,
            self.created_at,
            ever_resized=self.ever_resized,
            deleting=self.deleting,
        )

    def _observe_way(self, pods: PodSet, now: float) -> Observed:
        if self.gated:
            return pods.gates()
        assert self._timer is not None
        timing, is_on = self._timer.timing(now), self._adapter.services.auto_gate.is_on
        if not (is_on or self.may_hold_gates):
            return timing
        obstacle = self.obstacle if is_on else "autoGate is off"
        return Gateable(
            timing, pods.gates(), self._is_labelled, obstacle, pods.gated_at, pods.ungated_at, self.lent_until
        )

    @property
    def may_hold_gates(self) -> bool:
        """Whether a gate that its owner never asked for may be on its pods, or on its next ones."""
        was_gated = self.pods is not None and self.pods.gated_at > -math.inf
        return not self.gated and (self._is_labelled or was_gated)

    @property
    def _is_labelled(self) -> bool:
        return is_labelled(self.labels)

    async def put_label_on(self, guard: Guard) -> None:
        self._adapter.absorb(self, await self._adapter.resizer.label(self.ref, {LABEL: "true"}, guard=guard))

    async def take_label_off(self, version: str, guard: Guard) -> None:
        """With the version, a request without a reply cannot land in the midst of a later shrink."""
        size = await self._adapter.resizer.label(
            self.ref, {LABEL: None}, resource_version=version, guard=guard
        )
        self._adapter.absorb(self, size)

    def metadata_changed(self, now: float) -> None:
        if self._timer is not None:
            self._timer.job_touched(now)

    async def resize(self, action: Resize, version: str, priority: Priority, guard: Guard) -> None:
        clock, timer = self._adapter.services.clock, self._timer
        assert timer is not None

        def sending() -> bool:
            if allowed := guard():
                timer.write_sent(clock.now())
            return allowed

        elastic = action.decision.policy.target.elastic
        size = await self._adapter.resizer.resize(
            self.ref, action.size, resource_version=version, priority=priority, guard=sending, elastic=elastic
        )
        timer.write_applied(clock.now())
        self._adapter.absorb(self, size)

    async def reread(self, priority: Priority) -> None:
        try:
            self._adapter.absorb(self, await self._adapter.resizer.read(self.ref, priority=priority))
        except kube.NotFound:
            self._adapter.remove(self.ref.uid)

    def note_removal(self, pod: PodRecord, mode: Mode) -> None:
        # A finished pod that is removed has lost its finalizer unseen, which passed for a quick answer.
        if pod.ended_at is not None or (mode is Mode.DRAIN and pod.running_since is not None):
            self._adapter.lag.distrust()

    def pods_changed(self, now: float) -> None:
        if self._timer is not None:
            self._timer.pods_changed(now, live=self.pods_are_known)
            self._timer.job_changed(self.job, now)
        super().pods_changed(now)

    def pod_touched(self, now: float) -> None:
        if self._timer is not None:
            self._timer.pods_changed(now, live=True)

    def finish_acknowledged(self, finish: Finish, now: float) -> None:
        if self._timer is not None and self.pods_are_known:
            self._timer.finish_acknowledged(finish, now)

    def _connect(self) -> None:
        services = self._adapter.services
        if self.pods is None or self._timer is None:
            cache = self._adapter.pods(self.pod_scope)
            pods = cache.owned_by(self.ref.uid)
            self._attach_pods(cache, pods)
            if self.gated or self._is_labelled or self.job.quota_queue is not None:
                pods.forget_startups()  # A list does not show when a gate opened.
            self._timer = JobTimer(self._adapter.lag, pods, self.job)
        self._timer.job_changed(self.job, services.clock.now())

    def _may_be_shed(self, pod: PodRecord) -> bool:
        # When it scales down, and only then, the Job controller takes its finalizer off first.
        return super()._may_be_shed(pod) and not pod.tracked and self.job.phase is JobPhase.RUNNING


class JobAdapter(Adapter[JobWorkload]):
    """The Jobs of one namespace. The HPA cannot scale a Job, so there is none to look out for."""

    def __init__(self, services: Services, caches: Caches, claims: Claims) -> None:
        super().__init__(services, caches, kube.JOBS, kube.Job, claims)
        self.lag = caches.lag
        self.resizer = JobResizer(services.client)

    def informers_for(self, policy: Policy) -> tuple[Informer[Any], ...]:
        informers = (self.informer, self.pods(PodScope.OF_JOBS).informer)
        if policy.target.kind != "CronJob" or policy.target.selector is None:
            return informers
        cron_jobs = self._caches.open(
            CronJobCache, lambda: CronJobCache(self.services, self._caches, self._claims.rematch_soon)
        )
        return *informers, cron_jobs.informer

    def cron_job_labels(self, name: str) -> Mapping[str, str] | None:
        cron_jobs = self._caches.by_key.get(CronJobCache)
        return cron_jobs.labels.get(name) if isinstance(cron_jobs, CronJobCache) else None

    def absorb(self, workload: JobWorkload, size: Size) -> None:
        """Take in a reply, which may be ahead of the watch."""
        if size.uid != workload.ref.uid:
            self.remove(workload.ref.uid)
        elif self.holds(workload) and size.job and not is_older(size.resource_version, workload.version):
            self._store(workload, size.job)

    def _changed(self, item: kube.Job) -> None:
        metadata = item.metadata
        if TEMPLATE_LABEL in metadata.labels:  # It is one worker of its template, and no target.
            self.remove(metadata.uid)
            return
        if (workload := self.by_uid.get(metadata.uid)) is None:
            workload = self.by_uid[metadata.uid] = JobWorkload(self, metadata)
        # A new list is believed whatever its versions, as they start over when etcd is restored.
        if not self.informer.current or not is_older(metadata.resource_version, workload.version):
            self._store(workload, item)

    def _store(self, workload: JobWorkload, item: kube.Job) -> None:
        relabelled, changed = workload.update_metadata(item.metadata)
        if relabelled:
            workload.metadata_changed(self.services.clock.now())
        lent, workload.lent_until = workload.lent_until, lent_until(item.metadata)
        workload.obstacle = why_ungateable(item)
        state, cron_job, gated = (item.spec.parallelism, facts_of(item)), cron_job_of(item), is_gated(item)
        changed = changed or state != (workload.size, workload.job) or lent != workload.lent_until
        # The template of a suspended Job can gain or lose the gate, and with that a stand-in's care.
        relabelled = relabelled or (cron_job, gated) != (workload.cron_job, workload.gated)
        workload.size, workload.job = state
        workload.generation, workload.cron_job, workload.gated = item.metadata.generation, cron_job, gated
        if item.spec.selector and (workload.gated or workload.may_hold_gates):
            workload.pod_selector = kube.selector_string(item.spec.selector)
        workload.pod_scope = PodScope.ALL if item.spec.manual_selector else PodScope.OF_JOBS
        self._expect_pod_change(workload, item)
        self._announce(workload, relabelled=relabelled, changed=changed)

    def _expect_pod_change(self, workload: JobWorkload, item: kube.Job) -> None:
        """Finds a silent watch of pods long before its timeout, and costs nothing while all is quiet."""
        status, before = item.status, workload.pod_counts
        workload.pod_counts = hash((status.active, status.ready or 0, status.succeeded, status.failed))
        pods = self._caches.by_key.get(workload.pod_scope)
        # A Job that is managed elsewhere may have its pods in another cluster.
        is_local = workload.job.manager is None
        if pods and before not in (None, workload.pod_counts) and is_local and self.informer.current:
            pods.informer.expect_change(_COUNTED_WITHIN + self.lag.estimate.seconds)
