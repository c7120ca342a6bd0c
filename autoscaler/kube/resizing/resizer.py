"""One way to read and change a target's size, whatever its kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from autoscaler.kube.connection.client import KubeClient
from autoscaler.kube.connection.limiter import Priority
from autoscaler.kube.connection.replies import Guard
from autoscaler.kube.errors import Invalid
from autoscaler.kube.model.objects import Job, KubeObject, selector_string
from autoscaler.kube.model.resources import JOBS, PODS, ObjectRef
from autoscaler.kube.model.scale_versions import Scale
from autoscaler.kube.resizing.scale_client import ScaleClient
from autoscaler.limits import MAX_SIZE

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


@dataclass(frozen=True, slots=True)
class Size:
    """A target's size, and the version at which it was read."""

    replicas: int
    """What the spec asks for: a Job's parallelism."""
    resource_version: str
    uid: str
    selector: str | None
    """Of the target's pods, in kubectl's syntax, if it publishes one."""
    job: Job | None = None
    observed: int = 0
    """The pods that its own status counts."""


class Resizer(Protocol):
    """A way to read and change the size of one kind of target."""

    async def read(self, target: ObjectRef, *, priority: Priority = Priority.NORMAL) -> Size: ...

    async def resize(
        self,
        target: ObjectRef,
        replicas: int,
        *,
        resource_version: str,
        priority: Priority = Priority.NORMAL,
        guard: Guard | None = None,
    ) -> Size:
        """One attempt. Raises `Conflict` if the target has changed since `resource_version`.

        After `Transient` the write may have been applied: observe, and decide again.
        """


def check_resize(replicas: int, resource_version: str) -> None:
    if not 0 <= replicas <= MAX_SIZE:
        raise Invalid(f"a size is between 0 and {MAX_SIZE}, not {replicas}")
    # The server takes either as "whatever the version is now".
    if not resource_version.strip("0"):
        raise Invalid("a resize needs the resource version that it was decided on")


class JobResizer:
    """The resizer of Jobs, which sets `spec.parallelism`."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client

    async def read(self, target: ObjectRef, *, priority: Priority = Priority.NORMAL) -> Size:
        return _job_size(await self._client.get(JOBS, Job, target.namespace, target.name, priority=priority))

    async def resize(
        self,
        target: ObjectRef,
        replicas: int,
        *,
        resource_version: str,
        priority: Priority = Priority.NORMAL,
        guard: Guard | None = None,
        elastic: bool = False,
    ) -> Size:
        """`elastic` sets an Indexed Job's `completions` to the same number."""
        check_resize(replicas, resource_version)
        spec = {"parallelism": replicas, **({"completions": replicas} if elastic else {})}
        patch = {"metadata": {"resourceVersion": resource_version}, "spec": spec}
        job = await self._client.patch(
            JOBS, Job, target.namespace, target.name, patch, priority=priority, guard=guard
        )
        return _job_size(job)

    async def label(
        self,
        target: ObjectRef,
        labels: Mapping[str, str | None],
        annotations: Mapping[str, str | None] | None = None,
        *,
        resource_version: str | None = None,
        guard: Guard | None = None,
    ) -> Size:
        """None removes a key."""
        fields = {"labels": labels, "annotations": annotations, "resourceVersion": resource_version}
        patch = {"metadata": {name: value for name, value in fields.items() if value}}
        return _job_size(
            await self._client.patch(JOBS, Job, target.namespace, target.name, patch, guard=guard)
        )


def _job_size(job: Job) -> Size:
    metadata = job.metadata
    selector = selector_string(job.spec.selector) if job.spec.selector else None
    return Size(
        job.spec.parallelism,
        metadata.resource_version,
        metadata.uid,
        selector or None,
        job,
        job.status.active,
    )


class ScaleResizer:
    """The resizer of anything with `/scale`."""

    def __init__(self, scales: ScaleClient) -> None:
        self._scales = scales

    async def read(self, target: ObjectRef, *, priority: Priority = Priority.NORMAL) -> Size:
        kind = target.resource
        scale = await self._scales.get(
            kind.group, kind.plural, target.namespace, target.name, version=kind.version, priority=priority
        )
        return _scale_size(scale)

    async def resize(
        self,
        target: ObjectRef,
        replicas: int,
        *,
        resource_version: str,
        priority: Priority = Priority.NORMAL,
        guard: Guard | None = None,
    ) -> Size:
        check_resize(replicas, resource_version)
        kind, wanted = target.resource, Scale(target.namespace, target.name, replicas, resource_version)
        scale = await self._scales.update(
            kind.group, kind.plural, wanted, version=kind.version, priority=priority, guard=guard
        )
        return _scale_size(scale)


def _scale_size(scale: Scale) -> Size:
    return Size(
        scale.replicas,
        scale.resource_version,
        scale.uid,
        scale.selector or None,
        observed=scale.observed_replicas,
    )


async def set_deletion_cost(
    client: KubeClient, namespace: str, pod: str, cost: int | None, *, guard: Guard | None = None
) -> KubeObject:
    """A ReplicaSet removes its cheapest pods first. None removes the annotation."""
    patch = {"metadata": {"annotations": {DELETION_COST: None if cost is None else str(cost)}}}
    return await client.patch(PODS, KubeObject, namespace, pod, patch, guard=guard)


async def remove_gate(
    client: KubeClient, namespace: str, pod: str, gate: str, *, guard: Guard | None = None
) -> None:
    """It leaves other gates alone, and may be repeated."""
    patch = {"spec": {"schedulingGates": [{"name": gate, "$patch": "delete"}]}}
    await client.patch(PODS, KubeObject, namespace, pod, patch, strategic=True, guard=guard)
