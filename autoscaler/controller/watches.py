"""The watches of one namespace: only those that its policies need."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from autoscaler.controller.claims import kind_of
from autoscaler.controller.feed import Feed
from autoscaler.controller.neighbours import CronJobs, Hpas
from autoscaler.controller.pod_feed import PodFeed, Pods
from autoscaler.controller.runner import Runner
from autoscaler.controller.runtime import Runtime
from autoscaler.controller.workloads import Jobs, Scalables, Workload, WorkloadListener, Workloads
from autoscaler.kube import CRON_JOBS, JOBS, Resource
from autoscaler.policy.ownership import Kind

# The Job controller counts a change to a pod about a second after it sees it.
_COUNTED_WITHIN = 2.0


class Watches:
    def __init__(
        self,
        runtime: Runtime,
        namespace: str,
        listener: WorkloadListener,
        on_neighbour: Callable[[], None],
        on_health: Callable[[], None],
    ) -> None:
        self._runtime = runtime
        self._namespace = namespace
        self._listener = listener
        self._on_neighbour = on_neighbour
        self._on_health = on_health
        self.workloads: dict[Kind, Workloads] = {}
        self.hpas: Hpas | None = None
        self._cron_jobs: CronJobs | None = None
        self._pods: dict[Pods, PodFeed] = {}

    def pods(self, which: Pods) -> PodFeed:
        if which not in self._pods:
            self._pods[which] = PodFeed(self._runtime, self._namespace, self._on_health, which)
        return self._pods[which]

    def cron_job_labels(self, name: str) -> Mapping[str, str] | None:
        return None if self._cron_jobs is None else self._cron_jobs.labels.get(name)

    def open_for(self, runner: Runner) -> tuple[Feed[Any], ...]:
        resource, policy = runner.resource, runner.policy
        if resource is None or policy is None:
            return ()
        shared = (self._runtime, self._namespace, self._on_neighbour, self._on_health)
        if resource not in (JOBS, CRON_JOBS):
            # The HPA cannot scale a Job, so only other kinds need to look out for it.
            self.hpas = self.hpas or Hpas(*shared)
            return self._workloads(resource).feed, self.pods(Pods.OF_OTHER_KINDS).feed, self.hpas.feed
        feeds: tuple[Feed[Any], ...] = (self._workloads(JOBS).feed, self.pods(Pods.OF_JOBS).feed)
        if resource == CRON_JOBS and policy.target.selector is not None:
            self._cron_jobs = self._cron_jobs or CronJobs(*shared)
            feeds += (self._cron_jobs.feed,)
        return feeds

    def close_all_but(self, needed: Iterable[Feed[Any]]) -> None:
        keep = set(needed)
        for kind, workloads in list(self.workloads.items()):
            if workloads.feed not in keep:
                self.workloads.pop(kind).close()
        for which, pods in list(self._pods.items()):
            if pods.feed not in keep:
                self._pods.pop(which).feed.release()
        if self.hpas is not None and self.hpas.feed not in keep:
            self.hpas.feed.release()
            self.hpas = None
        if self._cron_jobs is not None and self._cron_jobs.feed not in keep:
            self._cron_jobs.feed.release()
            self._cron_jobs = None

    def _expect_pod_change(self, job: Workload) -> None:
        """Finds a silent watch of pods long before its timeout, and costs nothing while all is quiet."""
        if (pods := self._pods.get(Pods.of(job))) is not None:
            pods.feed.expect_change(_COUNTED_WITHIN + self._runtime.lag.lag)

    def _workloads(self, resource: Resource) -> Workloads:
        kind = kind_of(resource)
        if kind not in self.workloads:
            shared = (self._namespace, self._listener, self._on_health)
            self.workloads[kind] = (
                Jobs(self._runtime, *shared, self._expect_pod_change)
                if resource == JOBS
                else Scalables(self._runtime, resource, *shared)
            )
        return self.workloads[kind]
