"""A stand-in node that a test drives, pod by pod."""

from collections.abc import Sequence

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.standin.status import PodStep
from autoscaler.sandbox.standin.worker import TERMINATED, PodProcess
from tests.rigs.node import SteerableNode


class ManualNode(SteerableNode):
    """A node that moves a pod only when told to. A call takes earlier steps too, and returns once written.

    It finishes deletions by itself, unless `hold_deletions` keeps pods terminating until `remove`.
    """

    def __init__(self, sandbox: Sandbox, namespace: str, *, hold_deletions: bool = False) -> None:
        super().__init__(sandbox, namespace)
        self.hold_deletions = hold_deletions

    def refuse(self, *names: str) -> None:
        """Mark pods Unschedulable."""
        for name in names:
            self._call(self._mark_unschedulable(self._call(self._find(name))))

    def bind(self, *names: str) -> None:
        self._move(names, None)

    def prepare(self, *names: str) -> None:
        """Report pods as Initialized, with their containers in ContainerCreating."""
        self._move(names, PodStep.CREATING)

    def ready(self, *names: str) -> None:
        self._move(names, PodStep.RUNNING)

    def exit(self, *names: str, exit_code: int = 0) -> None:
        """Report pods' containers as terminated. The pods stay Running until `finish` or `fail`."""
        self._move(names, PodStep.EXITED, exit_code)

    def finish(self, *names: str) -> None:
        self._move(names, PodStep.ENDED)

    def fail(self, *names: str, exit_code: int = 1) -> None:
        self._move(names, PodStep.ENDED, exit_code)

    def remove(self, *names: str) -> None:
        for name in names:
            self._call(self._api.remove(self._call(self._find(name)).pod.metadata))

    def _move(self, names: Sequence[str], stage: PodStep | None, exit_code: int = 0) -> None:
        for name in names:
            self._call(self._advance(name, stage, exit_code))

    async def _advance(self, name: str, stage: PodStep | None, exit_code: int) -> None:
        worker = await self._find(name)
        if not await self._bind(worker):
            raise SandboxError(f"Pod {name} cannot be bound: it has a scheduling gate, or was deleted")
        # The binding shows that its gates are gone, even if the watch has yet to say so.
        worker.record.ungated = min(filter(None, (worker.record.ungated, worker.record.bound)))
        if stage is None:
            return
        await self._report(worker, PodStep.CREATING)
        if stage >= PodStep.RUNNING:
            worker.start()
            await self._report(worker, PodStep.RUNNING)
        if stage >= PodStep.EXITED:
            worker.exit(exit_code)
            await self._exit(worker)
        if stage is PodStep.ENDED:
            await self._end(worker)

    async def _run(self, worker: PodProcess) -> None:
        await worker.deleted
        if self.hold_deletions or worker.record.gone is not None:
            return
        if worker.record.bound is not None:
            worker.exit(TERMINATED)
            await self._end(worker)
        await self._api.remove(worker.pod.metadata)
