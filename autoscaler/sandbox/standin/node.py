"""A stand-in for the scheduler and a kubelet, which runs pods as workers on a queue."""

import asyncio
from collections.abc import Mapping

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.standin.base_node import BaseNode
from autoscaler.sandbox.standin.status import PodStep
from autoscaler.sandbox.standin.worker import Behaviour, PodProcess
from autoscaler.sandbox.work.queue import Queue


class Node(BaseNode):
    """A node that binds pods, makes them Ready after `startup` seconds, runs them and finishes deletions.

    A pod waits while it has a scheduling gate. One that no `run` call matches idles until it is deleted. Its
    phase ends `teardown` seconds after its worker exits: a real kubelet takes about 1 s.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        namespace: str | None = None,
        *,
        startup: float = 0.0,
        teardown: float = 1.0,
    ) -> None:
        super().__init__(sandbox, namespace)
        self.startup = startup
        self.teardown = teardown
        self._behaviours: list[Behaviour] = []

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

    async def _run(self, worker: PodProcess) -> None:
        await asyncio.wait([worker.ungated, worker.deleted], return_when=asyncio.FIRST_COMPLETED)
        await self._host(worker)
        await worker.deleted
        if worker.record.gone is None:
            await self._api.remove(worker.pod.metadata)

    async def _host(self, worker: PodProcess) -> None:
        """The part of a pod's life in which it holds a place on the node."""
        if not worker.deleted.done() and await self._bind(worker):
            await self._work(worker)
            await asyncio.gather(self._exit(worker), asyncio.wait([worker.deleted], timeout=self.teardown))
            await self._end(worker)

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
