"""Opening pods' gates, and making sure that our view of a gated Job is not out of date."""

import asyncio
from dataclasses import dataclass, field

from autoscaler.controller.actions.pod_refusals import explain_refusal
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.runtime.services import Services
from autoscaler.core.ways.gated.model import GATE
from autoscaler.kube import (
    PODS,
    Guard,
    KubeError,
    KubeObject,
    NotFound,
    Priority,
    Transient,
    WriteRefused,
    is_older,
    remove_gate,
)

UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"
_POLL, _CAUGHT_UP_WITHIN = 0.01, 10.0


@dataclass
class GateReplies:
    """The pods of one batch by their outcome, and the error that matters most."""

    opened: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    unsure: set[str] = field(default_factory=set)
    error: Exception | None = None


async def open_gates(services: Services, namespace: str, pods: tuple[str, ...], guard: Guard) -> GateReplies:
    replies = GateReplies()

    async def open_one(name: str) -> None:
        try:
            await remove_gate(services.client, namespace, name, GATE, guard=guard)
        except NotFound:
            replies.opened.add(name)  # The watch is about to show that it has gone.
        except Exception as error:
            may_have_landed = isinstance(error, Transient) or not isinstance(error, KubeError)
            (replies.unsure if may_have_landed else replies.refused).add(name)
            if replies.error is None or isinstance(replies.error, WriteRefused):
                replies.error = explain_refusal(error, "open a gate")
        else:
            replies.opened.add(name)

    await asyncio.gather(*map(open_one, pods))
    return replies


async def recount(services: Services, workload: Workload, *, thorough: bool) -> tuple[int, int]:
    """Its parallelism and `status.active`, once the pod watch is no older than those. Raises KubeError."""
    client, clock, cache = services.client, services.clock, workload.pod_cache
    assert cache is not None
    await workload.reread(Priority.NORMAL)
    counts = workload.size or 0, workload.job.active
    pods = await client.list_all(
        PODS,
        KubeObject,
        workload.ref.namespace,
        label_selector=workload.pod_selector,
        field_selector=None if thorough else UNFINISHED_PODS,
        metadata_only=True,
    )
    owned = [
        pod.metadata for pod in pods if (owner := pod.metadata.controller) and owner.uid == workload.ref.uid
    ]
    give_up_at = clock.now() + _CAUGHT_UP_WITHIN
    while (seen := cache.informer.version) is None or any(is_older(seen, p.resource_version) for p in owned):
        if clock.now() > give_up_at:
            raise Transient(f"the watch of pods is more than {_CAUGHT_UP_WITHIN:g}s behind")
        await clock.sleep(_POLL)
    return counts
