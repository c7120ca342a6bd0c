"""Steering a ReplicaSet's shrink to idle pods."""

import asyncio
import contextlib

from autoscaler.controller.actions.pod_refusals import explain_refusal
from autoscaler.controller.cluster.pod_record import IDLE_COST
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import MarkIdle
from autoscaler.kube import Guard, NotFound, set_deletion_cost


async def mark_idle(services: Services, workload: Workload, action: MarkIdle, guard: Guard) -> None:
    """Also unmarks any pod left marked by a shrink that did not happen."""

    async def mark(name: str, cost: int | None) -> None:
        with contextlib.suppress(NotFound):
            await set_deletion_cost(services.client, workload.ref.namespace, name, cost, guard=guard)

    victims, pods = set(action.pods), workload.pods.living.values() if workload.pods else ()
    wrong = [pod.name for pod in pods if not pod.terminating and pod.marked_idle != (pod.name in victims)]
    marks = (mark(name, IDLE_COST if name in victims else None) for name in wrong)
    for outcome in await asyncio.gather(*marks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise explain_refusal(outcome, "set a pod's deletion cost")
        if outcome is not None:
            raise outcome
    if wrong:
        await services.clock.sleep(action.spreads_within)
