"""A stand-in node on which pods can stay Pending, and sidecars outlive their workers."""

import asyncio
import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from autoscaler.sandbox import Sandbox
from autoscaler.sandbox.standin.status import PodStep, status_at
from autoscaler.sandbox.standin.worker import PodProcess
from tests.rigs.node import Node

# A container of this name runs on after the worker has exited.
SIDECAR = "proxy"


class Snag(Enum):
    """What keeps a pod Pending on its node."""

    BAD_IMAGE = auto()
    PROVIDER_FAILED = auto()  # As a virtual kubelet reports it: a reason, and no container.
    ENDLESS_CREATING = auto()


@dataclass
class _Rule:
    """A snag, and how many more of an app's pods are to meet it."""

    snag: Snag
    pods_left: float


class ObstructedNode(Node):
    """A node whose snags and sidecars hold a pod until `clear` is called, or the pod is deleted."""

    def __init__(self, sandbox: Sandbox, namespace: str, **timings: float) -> None:
        super().__init__(sandbox, namespace, **timings)
        self._rules: dict[str, _Rule] = {}

    def obstruct(self, app: str, snag: Snag, *, pods: float = math.inf) -> None:
        """Hold the next pods that are bound with the label `app`."""
        self._rules[app] = _Rule(snag, pods)

    def clear(self) -> None:
        """Let every pod go on, and end every sidecar, from now on."""
        self._loop.call_soon_threadsafe(self._cleared.set_result, None)

    async def _start(self) -> None:
        self._cleared: asyncio.Future[None] = self._loop.create_future()
        await super()._start()

    async def _work(self, worker: PodProcess) -> None:
        rule = self._rules.get(worker.record.labels.get("app", ""))
        if rule is not None and rule.pods_left > 0 and not self._cleared.done():
            rule.pods_left -= 1
            await self._hold(worker, _pending_status(worker, rule.snag))
            if worker.deleted.done():
                await worker.run(None)
                return
            await self._api.patch_status(worker.pod.metadata, {"reason": None})
        await super()._work(worker)

    async def _exit(self, worker: PodProcess) -> None:
        names = [each.name for each in worker.pod.spec.containers]
        if SIDECAR in names and not worker.deleted.done():
            status, running = (
                status_at(step, worker.pod, worker.record) for step in (PodStep.EXITED, PodStep.RUNNING)
            )
            index = names.index(SIDECAR)
            status["containerStatuses"][index] = running["containerStatuses"][index]
            await self._hold(worker, status)
        await super()._exit(worker)

    async def _hold(self, worker: PodProcess, status: dict[str, Any]) -> None:
        await self._api.patch_status(worker.pod.metadata, status)
        await asyncio.wait([self._cleared, worker.deleted], return_when=asyncio.FIRST_COMPLETED)


def _pending_status(worker: PodProcess, snag: Snag) -> dict[str, Any]:
    if snag is Snag.PROVIDER_FAILED:
        return {"phase": "Pending", "reason": "ProviderFailed"}
    status = status_at(PodStep.CREATING, worker.pod, worker.record)
    if snag is Snag.BAD_IMAGE:
        for container in status["containerStatuses"]:
            container["state"] = {"waiting": {"reason": "ImagePullBackOff"}}
    return status
