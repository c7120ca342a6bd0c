"""A stand-in for the scheduler and a kubelet, which runs pods as workers on a queue."""

import asyncio
from collections.abc import Mapping

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.standin.base_node import BaseNode
from autoscaler.sandbox.standin.status import PodStep, unschedulable
from autoscaler.sandbox.standin.worker import Behaviour, PodProcess
from autoscaler.sandbox.work.queue import Queue


class Node(BaseNode):
    """A node that binds pods, makes them Ready after `startup` seconds, runs them and finishes deletions.

    A pod waits while it has a scheduling gate, and then, Unschedulable, while it is beyond `capacity`. One
    that no `run` call matches idles until it is deleted. Its phase ends `teardown` seconds after its worker
    exits: a real kubelet takes about 1 s.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        namespace: str | None = None,
        *,
        startup: float = 0.0,
        teardown: float = 1.0,
        capacity: int | None = None,
    ) -> None:
        super().__init__(sandbox, namespace)
        self.startup = startup
        self.teardown = teardown
        self._capacity = capacity
        self._behaviours: list[Behaviour] = []
        self._unplaced: dict[PodProcess, None] = {}  # In order of arrival.
        self._placed: set[PodProcess] = set()

    def run(
        self,
        labels: Mapping[str, str],
        queue: Queue,
        *,
        one_item: bool = False,
        exit_when_empty: bool = False,
        concurrency: int = 1,
        startup: float | None = None,
    ) -> None:
        """Make the pods with these labels, bound from now on, work on a queue. The latest match wins.

        A `one_item` worker exits 0 after an item. On an empty queue a worker waits, or exits 0 if told to.
        """
        if concurrency < 1 or (one_item and concurrency > 1):
            raise SandboxError("concurrency must be at least 1, and exactly 1 for one-item workers")
        self._behaviours.insert(
            0, Behaviour(dict(labels), queue, one_item, exit_when_empty, concurrency, startup)
        )

    def resize(self, capacity: int | None) -> None:
        """Change the capacity. Pods that are already bound stay."""
        self._capacity = capacity
        self._loop.call_soon_threadsafe(self._schedule)

    def fail(self, name: str, exit_code: int = 1) -> None:
        """Crash a pod's worker, interrupting its items."""
        self._loop.call_soon_threadsafe(self._call(self._find(name)).kill, exit_code)

    async def _run(self, worker: PodProcess) -> None:
        if await self._place(worker) and await self._bind(worker):
            await self._work(worker)
            await asyncio.gather(self._exit(worker), asyncio.wait([worker.deleted], timeout=self.teardown))
            await self._end(worker)
        self._unplaced.pop(worker, None)
        self._placed.discard(worker)
        self._schedule()
        await worker.deleted
        if worker.record.gone is None:
            await self._api.remove(worker.pod.metadata)

    async def _place(self, worker: PodProcess) -> bool:
        await asyncio.wait([worker.ungated, worker.deleted], return_when=asyncio.FIRST_COMPLETED)
        if worker.deleted.done():
            return False
        self._unplaced[worker] = None
        self._schedule()
        if not worker.placed.done():
            await self._api.patch_status(worker.pod.metadata, unschedulable())
            await asyncio.wait([worker.placed, worker.deleted], return_when=asyncio.FIRST_COMPLETED)
        return not worker.deleted.done()

    def _schedule(self) -> None:
        while self._unplaced and (self._capacity is None or len(self._placed) < self._capacity):
            worker = next(iter(self._unplaced))
            del self._unplaced[worker]
            self._placed.add(worker)
            worker.placed.set_result(None)

    async def _work(self, worker: PodProcess) -> None:
        labels = worker.record.labels.items()
        behaviour = next((each for each in self._behaviours if each.labels.items() <= labels), None)
        startup = self.startup if behaviour is None or behaviour.startup is None else behaviour.startup
        if startup > 0:
            started, _ = await asyncio.gather(worker.pause(startup), self._report(worker, PodStep.CREATING))
            if not started:
                await worker.run(None)
                return
        worker.start()
        # As on a real node, the work does not wait for the status to be written.
        await asyncio.gather(self._report(worker, PodStep.CREATING, PodStep.RUNNING), worker.run(behaviour))
