"""Sending one resize."""

import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

from autoscaler.controller.actions.deletion_cost import mark_idle
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import Resize
from autoscaler.kube import Conflict, Guard, KubeError, NotFound, Priority, is_older


def resize(
    services: Services, workload: Workload, action: Resize, is_wanted: Guard, on_sending: Callable[[], None]
) -> Coroutine[Any, Any, None]:
    """Call in the pass that decided it: it holds to the version and the pods as they are now.

    `is_wanted` is asked at the last moment, after any wait for the rate limit. Raises KubeError.
    """
    version, pods = workload.version, workload.pods
    arrivals = pods.arrivals if pods else 0
    priority = Priority.URGENT if action.urgent else Priority.NORMAL

    def still_holds() -> bool:
        same_pods = pods is None or (workload.pods_are_known and pods.arrivals == arrivals)
        return is_wanted() and (same_pods or not action.protects)

    def sending() -> bool:
        if allowed := still_holds():
            on_sending()
        return allowed

    async def send() -> None:
        try:
            if action.first is not None:
                await mark_idle(services, workload, action.first, still_holds)
            await workload.resize(action, version, priority, sending)
        except (Conflict, NotFound):
            if not is_older(version, workload.version):
                with contextlib.suppress(KubeError):
                    await workload.reread(priority)
            raise

    return send()
