"""What the automatic and the manual node share."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Coroutine
from typing import Any

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_fixed

from autoscaler.sandbox.background import Background
from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.standin.pod_api import NodePod, PodApi
from autoscaler.sandbox.standin.worker import PodProcess
from autoscaler.sandbox.work.ledger import Ledger


class BaseNode(Background):
    """A node that follows the pods of one namespace, or of all, and keeps the ledger."""

    def __init__(self, sandbox: Sandbox, namespace: str | None) -> None:
        self.ledger = Ledger()
        self._sandbox = sandbox
        self._namespace = namespace
        self._workers: dict[str, PodProcess] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    @abstractmethod
    async def _run(self, worker: PodProcess) -> None:
        """See one pod through its life."""

    async def _start(self) -> None:
        self._api = PodApi(self._sandbox.kubernetes, self._namespace)
        self._spawn(self._follow(await self._list()))

    async def _stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._api.close()
        if self._failure:
            raise SandboxError(f"The stand-in node failed: {self._failure!r}") from self._failure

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
                elif pod.metadata.uid in self._workers:
                    self._forget(pod.metadata.uid)
            await asyncio.sleep(0.2)
            version = await self._list()

    async def _list(self) -> str:
        pods, version = await self._api.list_pods()
        for uid in self._workers.keys() - {pod.metadata.uid for pod in pods}:
            self._forget(uid)
        for pod in pods:
            self._observe(pod)
        return version

    def _observe(self, pod: NodePod) -> None:
        worker = self._workers.get(pod.metadata.uid)
        if worker is None:
            if pod.status.phase in ("Succeeded", "Failed"):
                return  # It ended before this node started.
            worker = self._workers[pod.metadata.uid] = PodProcess(pod)
            self.ledger.pods.append(worker.record)
            self._spawn(self._run(worker))
        if (grace := pod.metadata.deletion_grace_period_seconds) is not None:
            worker.delete(grace)

    def _forget(self, uid: str) -> None:
        worker = self._workers.pop(uid)
        worker.delete(grace=0)
        worker.record.gone = time.time()

    async def _bind(self, worker: PodProcess) -> bool:
        asked = time.time()  # Not the reply's time, which could follow that of the pod's deletion.
        if worker.record.bound is None and await self._api.bind(worker.pod.metadata):
            worker.record.bound = asked
        return worker.record.bound is not None

    async def _exit(self, worker: PodProcess, exit_code: int) -> None:
        record = worker.record
        record.exited, record.exit_code = time.time(), exit_code
        if not await self._api.report(worker.pod, record):
            # The deletion came first, even if the watch has yet to say so.
            record.deleted = min(record.deleted or record.exited, record.exited)
            if worker.final_attempt:
                worker.final_attempt.pod_deleted = True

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
