"""Finding out whether Jobs can be gated on demand, and giving such a Job back to Kubernetes."""

import asyncio

from autoscaler import kube
from autoscaler.controller.actions.gates import UNFINISHED_PODS
from autoscaler.controller.actions.pod_refusals import explain_refusal
from autoscaler.controller.kinds.job_facts import is_gated, is_labelled
from autoscaler.controller.runtime.clock import Clock
from autoscaler.core.ways.gated.model import GATE
from autoscaler.core.ways.gated_on_demand.label import LABEL, LENT_UNTIL, TAKES_EFFECT_WITHIN
from autoscaler.kube import PODS, Discovery, Guard, JobResizer, KubeClient, ObjectRef, Size

_POLICIES = "mutatingadmissionpolicies.admissionregistration.k8s.io"
_POLL = 0.2
# With no Job controller at work, no answer comes and no pod is deleted either.
_ANSWERED_WITHIN = 15.0


async def can_gate(client: KubeClient, namespaces: tuple[str, ...]) -> bool:
    """Whether the cluster could have the admission policy, and we could open its gates. Raises Transient."""
    try:
        await Discovery(client).resolve_kind(_POLICIES)
        return all([await kube.may(client, "patch", PODS, each) for each in namespaces or (None,)])
    except kube.Transient:
        raise
    except kube.KubeError:
        return False


async def ungate(
    client: KubeClient, clock: Clock, job: ObjectRef, guard: Guard | None = None, *, lent: bool = False
) -> int:
    """Takes the label off, and lets every pod through. Returns how many waited. Raises KubeError.

    `lent` also removes the claim of a `scale` command. A gate in the Job's own template stays.
    """
    resizer, started = JobResizer(client), clock.now()
    opened: set[str] = set()
    unlabelled_at = None
    while True:
        size = await resizer.read(job)
        if job.uid not in ("", size.uid):
            raise kube.NotFound(f"job/{job.name} was deleted and created again")
        pods = await _unfinished_pods(client, job, size)
        assert size.job is not None
        # Until the Job controller has dealt with a lowering, it may delete a pod that we let through.
        if max(size.observed, len(pods)) <= size.replicas or clock.now() > started + _ANSWERED_WITHIN:
            if unlabelled_at is None:
                if is_labelled(size.job.metadata.labels):
                    await resizer.label(job, {LABEL: None}, guard=guard)
                unlabelled_at = clock.now()
            shut = (
                [] if is_gated(size.job) else [pod.metadata.name for pod in pods if pod.spec.has_gate(GATE)]
            )
            await asyncio.gather(*(_open(client, job, name, guard) for name in shut))
            opened.update(shut)
            if not shut and clock.now() > unlabelled_at + TAKES_EFFECT_WITHIN:
                break
        await clock.sleep(_POLL)
    if lent and LENT_UNTIL in size.job.metadata.annotations:
        await resizer.label(job, {}, {LENT_UNTIL: None})
    return len(opened)


async def _unfinished_pods(client: KubeClient, job: ObjectRef, size: Size) -> list[kube.Pod]:
    pods = await client.list_all(
        PODS, kube.Pod, job.namespace, label_selector=size.selector, field_selector=UNFINISHED_PODS
    )
    living = (pod for pod in pods if pod.metadata.deletion_timestamp is None)
    return [pod for pod in living if (owner := pod.metadata.controller) and owner.uid == size.uid]


async def _open(client: KubeClient, job: ObjectRef, pod: str, guard: Guard | None) -> None:
    try:
        await kube.remove_gate(client, job.namespace, pod, GATE, guard=guard)
    except kube.NotFound:
        pass
    except kube.KubeError as error:
        raise explain_refusal(error, "open a gate") from None
