"""The stand-in node, with a capacity and with workers that can crash."""

import asyncio
import time

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_fixed

from autoscaler.sandbox import Sandbox, SandboxError
from autoscaler.sandbox.standin import node
from autoscaler.sandbox.standin.base_node import BaseNode
from autoscaler.sandbox.standin.status import condition
from autoscaler.sandbox.standin.worker import PodProcess
from tests.rigs.work import AuditedNode


class SteerableNode(BaseNode, AuditedNode):
    """A stand-in node on which a test can single out a pod."""

    async def _find(self, name: str) -> PodProcess:
        """Allow for the caller having seen the pod before the watch has."""

        async def look() -> PodProcess | None:
            return next((worker for worker in self._workers.values() if worker.record.name == name), None)

        retrying = AsyncRetrying(
            retry=retry_if_result(lambda found: found is None),
            wait=wait_fixed(0.02),
            stop=stop_after_delay(10),
            retry_error_callback=lambda _: None,
        )
        worker: PodProcess | None = await retrying(look)
        if worker is None:
            raise SandboxError(f"The node knows no pod named {name}")
        return worker

    async def _mark_unschedulable(self, worker: PodProcess) -> None:
        refusal = condition("PodScheduled", False, time.time(), "Unschedulable")
        refusal["message"] = "0/1 nodes are available: 1 Too many pods."
        await self._api.patch_status(worker.pod.metadata, {"conditions": [refusal]})


class Node(node.Node, SteerableNode):
    """The demo's node. After `resize`, a pod waits, Unschedulable, while it is beyond the capacity."""

    def __init__(self, sandbox: Sandbox, namespace: str | None = None, **timings: float) -> None:
        super().__init__(sandbox, namespace, **timings)
        self._capacity: int | None = None
        self._unplaced: dict[PodProcess, asyncio.Future[None]] = {}  # In order of arrival.
        self._placed: set[PodProcess] = set()

    def resize(self, capacity: int | None) -> None:
        """Change the capacity. Pods that are already bound stay."""
        self._capacity = capacity
        self._loop.call_soon_threadsafe(self._schedule)

    def fail(self, name: str, exit_code: int = 1) -> None:
        """Crash a pod's worker, interrupting its items."""
        self._loop.call_soon_threadsafe(self._call(self._find(name)).kill, exit_code)

    async def _host(self, worker: PodProcess) -> None:
        if worker.deleted.done():
            return
        placed = self._unplaced[worker] = self._loop.create_future()
        self._schedule()
        if not placed.done():
            await self._mark_unschedulable(worker)
            await asyncio.wait([placed, worker.deleted], return_when=asyncio.FIRST_COMPLETED)
        await super()._host(worker)
        self._unplaced.pop(worker, None)
        self._placed.discard(worker)
        self._schedule()

    def _schedule(self) -> None:
        while self._unplaced and (self._capacity is None or len(self._placed) < self._capacity):
            worker = next(iter(self._unplaced))
            self._placed.add(worker)
            self._unplaced.pop(worker).set_result(None)
