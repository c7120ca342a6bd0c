"""Follows pods for the ledger."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Coroutine, Mapping
from typing import Any

from autoscaler.sandbox.background import Background
from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.pods.api import NodePod, PodApi
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.work.ledger import PodHistory, WorkLedger
from autoscaler.sandbox.work.queue import Queue


class PodFollower(Background):
    """The base of every node: it watches the pods of one namespace, or of all, and has ledger and queues."""

    _queue_class = Queue

    def __init__(self, sandbox: Sandbox, namespace: str | None) -> None:
        self.ledger = WorkLedger()
        self._sandbox = sandbox
        self._namespace = namespace
        self._queues: list[Queue] = []
        self._histories: dict[str, PodHistory] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    def queue(self, name: str, *, labels: Mapping[str, str] | None = None, redeliver: bool = True) -> Queue:
        """Make a queue, exported until the node stops. `redeliver` puts an interrupted item back in front."""
        queue = self._queue_class(name, self.ledger, labels=labels or {}, redeliver=redeliver)
        self._queues.append(queue)
        self._sandbox.exporter.add(queue.samples)
        return queue

    @abstractmethod
    def _changed(self, pod: NodePod, history: PodHistory) -> None:
        """A pod is new, or has changed."""

    @abstractmethod
    def _vanished(self, history: PodHistory) -> None:
        """A pod is no longer in the API server."""

    async def _start(self) -> None:
        self._api = PodApi(self._sandbox.kubernetes, self._namespace)
        self._spawn(self._follow(await self._list()))

    async def _stop(self) -> None:
        for queue in self._queues:
            self._sandbox.exporter.remove(queue.samples)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._api.close()
        if self._failure:
            raise SandboxError(f"The node failed: {self._failure!r}") from self._failure

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def collect(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                self._failure = self._failure or task.exception()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(collect)

    async def _follow(self, version: str) -> None:
        while True:
            async for pod, gone in self._api.watch(version):
                if not gone:
                    self._observe(pod)
                elif pod.metadata.uid in self._histories:
                    self._forget(pod.metadata.uid)
            await asyncio.sleep(0.2)
            version = await self._list()

    async def _list(self) -> str:
        pods, version = await self._api.list_pods()
        for uid in self._histories.keys() - {pod.metadata.uid for pod in pods}:
            self._forget(uid)
        for pod in pods:
            self._observe(pod)
        return version

    def _observe(self, pod: NodePod) -> None:
        metadata, now = pod.metadata, time.time()
        history = self._histories.get(metadata.uid)
        if history is None:
            if pod.status.over:
                return  # It ended before this node started.
            history = PodHistory(metadata.namespace, metadata.name, metadata.uid, metadata.labels, now)
            self._histories[metadata.uid] = history
            self.ledger.pods.append(history)
        if not pod.spec.scheduling_gates:
            history.ungated = history.ungated or now
        if metadata.deletion_grace_period_seconds is not None:
            history.deleted = history.deleted or now
        self._changed(pod, history)

    def _forget(self, uid: str) -> None:
        history = self._histories.pop(uid)
        history.gone = time.time()
        history.deleted = history.deleted or history.gone
        self._vanished(history)
