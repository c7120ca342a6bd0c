"""A stand-in node that a test drives, pod by pod."""

import time

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.standin.base_node import BaseNode
from autoscaler.sandbox.standin.worker import TERMINATED, PodProcess


class ManualNode(BaseNode):
    """A node that moves a pod only when told to. A call takes earlier steps too, and returns once written.

    It finishes deletions by itself, unless `hold_deletions` keeps pods terminating until `remove`.
    """

    def __init__(self, sandbox: Sandbox, namespace: str, *, hold_deletions: bool = False) -> None:
        super().__init__(sandbox, namespace)
        self.hold_deletions = hold_deletions

    def refuse(self, *names: str) -> None:
        """Mark pods Unschedulable."""
        for name in names:
            self._call(self._api.report_unschedulable(self._call(self._find(name)).pod.metadata))

    def bind(self, *names: str) -> None:
        for name in names:
            self._call(self._advance(name))

    def ready(self, *names: str) -> None:
        for name in names:
            self._call(self._advance(name, ready=True))

    def finish(self, *names: str) -> None:
        for name in names:
            self._call(self._advance(name, exit_code=0))

    def fail(self, *names: str, exit_code: int = 1) -> None:
        for name in names:
            self._call(self._advance(name, exit_code=exit_code))

    def remove(self, *names: str) -> None:
        for name in names:
            self._call(self._api.remove(self._call(self._find(name)).pod.metadata))

    async def _advance(self, name: str, *, ready: bool = False, exit_code: int | None = None) -> None:
        worker = await self._find(name)
        if not await self._bind(worker):
            raise SandboxError(f"Pod {name} was deleted before it could be bound")
        if exit_code is not None:
            await self._exit(worker, exit_code)
        elif ready:
            worker.record.ready = worker.record.ready or time.time()
            await self._api.report(worker.pod, worker.record)

    async def _run(self, worker: PodProcess) -> None:
        await worker.deleted
        if self.hold_deletions or worker.record.gone is not None:
            return
        if worker.record.bound is not None and worker.record.exited is None:
            await self._exit(worker, TERMINATED)
        await self._api.remove(worker.pod.metadata)
