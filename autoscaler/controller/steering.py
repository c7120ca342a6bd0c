"""Steering a ReplicaSet's shrink to idle pods."""

import asyncio
import contextlib

from autoscaler.controller.pod_record import IDLE_COST
from autoscaler.controller.pod_set import PodSet
from autoscaler.core.model.decision import Decision
from autoscaler.core.shrink.idle import STEERABLE_KINDS
from autoscaler.kube import Guard, KubeClient, NotFound, set_deletion_cost

# For the marks to reach the ReplicaSet controller's cache, beyond its measured lag.
_SPREAD = 0.1


def needs_steering(decision: Decision) -> bool:
    target = decision.target
    return target.kind in STEERABLE_KINDS and 0 < len(decision.idle_pods) < target.workers.active


async def steer(client: KubeClient, namespace: str, pods: PodSet, decision: Decision, guard: Guard) -> None:
    """Marks the victims, and unmarks any pod left marked by a shrink that did not happen."""

    async def mark(name: str, idle: bool) -> None:
        with contextlib.suppress(NotFound):
            await set_deletion_cost(client, namespace, name, IDLE_COST if idle else None, guard=guard)

    victims = set(decision.victims)
    wrong = [
        pod
        for pod in pods.living.values()
        if not pod.terminating and pod.marked_idle != (pod.name in victims)
    ]
    outcomes = await asyncio.gather(*(mark(p.name, p.name in victims) for p in wrong), return_exceptions=True)
    for outcome in outcomes:
        if outcome is not None:
            raise outcome
    if wrong:
        await asyncio.sleep(_SPREAD + decision.controller_lag)
