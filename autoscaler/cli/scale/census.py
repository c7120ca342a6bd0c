"""What a target's pods are doing, read once, for a change made by hand."""

from dataclasses import dataclass

from autoscaler.controller.cluster.pod_record import TRACKING_FINALIZER
from autoscaler.controller.kinds.job_facts import facts_of
from autoscaler.core.model.observation import JobPhase
from autoscaler.core.ways.gated.model import GATE
from autoscaler.kube import PODS, Forbidden, Job, KubeClient, Pod, Size


@dataclass(frozen=True)
class Census:
    """A count of a target's pods. Terminating and finished ones are in none of the first three counts."""

    active: int
    started: int
    ready: int
    uncounted: int = 0
    """Pods that have succeeded, and that the Job's status does not show yet."""
    from_pods: bool = True
    """False if the target's own status had to do, which lags and says less."""
    gated: int = 0
    """Those of the active pods that wait behind our scheduling gate."""


async def take_census(client: KubeClient, namespace: str, size: Size) -> Census:
    job = size.job
    pods = await _pods(client, namespace, size)
    if pods is None:
        ready = size.observed if job is None or job.status.ready is None else job.status.ready
        return Census(size.observed, size.observed, ready, from_pods=False)
    live = [pod for pod in pods if pod.metadata.deletion_timestamp is None]
    active = [pod for pod in live if pod.status.phase not in ("Succeeded", "Failed")]
    # A kubelet reports late, so a bound pod may already be at work.
    started = sum(bool(pod.spec.node_name) for pod in active)
    ready = sum(pod.status.is_true("Ready") for pod in active)
    if job is None:
        # Its selector may match strangers too, so the target's own count of pods decides.
        return Census(size.observed, started, min(ready, size.observed))
    uncounted = sum(
        pod.status.phase == "Succeeded"
        and TRACKING_FINALIZER in pod.metadata.finalizers
        and pod.metadata.uid not in job.status.uncounted_terminated_pods.succeeded
        for pod in live
    )
    gated = sum(pod.spec.has_gate(GATE) for pod in active)
    return Census(len(active), started, ready, uncounted, gated=gated)


async def _pods(client: KubeClient, namespace: str, size: Size) -> list[Pod] | None:
    # Another controller may run a Job's pods in another cluster.
    if size.selector is None or (size.job is not None and _managed_by_another(size.job)):
        return None
    try:
        pods = await client.list_all(PODS, Pod, namespace, label_selector=size.selector)
    except Forbidden:
        return None
    if size.job is None:
        return pods
    return [pod for pod in pods if (owner := pod.metadata.controller) and owner.uid == size.uid]


def _managed_by_another(job: Job) -> bool:
    return job.spec.managed_by is not None and facts_of(job).manager == job.spec.managed_by


def why_inert(size: Size, census: Census) -> str | None:
    """Why no pod would be started or removed, whatever the parallelism."""
    if size.job is None:
        return None
    job = facts_of(size.job)
    if job.phase is JobPhase.FINISHED:
        return "the Job has finished, so the change has no effect"
    if job.phase is JobPhase.FINISHING or job.remaining == 0:
        return "the Job is about to finish, so the change has no effect"
    if job.phase is JobPhase.SUSPENDED:
        return "the Job is suspended, so the change has no effect until it is resumed"
    if job.is_sealed(census.uncounted):
        return "the Job is sealed: it has no completions and a pod has succeeded, so the change has no effect"
    return None


def reachable(size: Size) -> int:
    """A Job runs no more pods than it has completions left."""
    remaining = None if size.job is None else facts_of(size.job).remaining
    return size.replicas if remaining is None else min(size.replicas, remaining)
