"""Takes a pod through its steps, whoever decides when."""

import time
from abc import abstractmethod

from autoscaler.sandbox.pods.api import NodePod
from autoscaler.sandbox.pods.follower import PodFollower
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.standin.status import PodStep, status_at
from autoscaler.sandbox.standin.worker import PodProcess
from autoscaler.sandbox.work.ledger import PodHistory


class BaseNode(PodFollower):
    """A node that plays each pod's process, and writes its binding and its status."""

    def __init__(self, sandbox: Sandbox, namespace: str | None) -> None:
        super().__init__(sandbox, namespace)
        self._workers: dict[PodHistory, PodProcess] = {}

    @abstractmethod
    async def _run(self, worker: PodProcess) -> None:
        """See one pod through its life."""

    def _changed(self, pod: NodePod, history: PodHistory) -> None:
        worker = self._workers.get(history)
        if worker is None:
            worker = self._workers[history] = PodProcess(pod, history)
            self._spawn(self._run(worker))
        if not history.gated and not worker.ungated.done():
            worker.ungated.set_result(None)
        if (grace := pod.metadata.deletion_grace_period_seconds) is not None:
            worker.delete(grace)

    def _vanished(self, history: PodHistory) -> None:
        self._workers.pop(history).delete(grace=0)

    async def _bind(self, worker: PodProcess) -> bool:
        asked = time.time()  # Not the reply's time, which could follow that of the pod's deletion.
        if worker.record.bound is None and await self._api.bind(worker.pod.metadata):
            worker.record.bound = asked
        return worker.record.bound is not None

    async def _report(self, worker: PodProcess, *stages: PodStep) -> bool:
        """Write those stages that are still ahead. Return False if the pod turns out to be deleted."""
        present = True
        for stage in stages:
            if stage > worker.reported:
                worker.reported = stage
                status = status_at(stage, worker.pod, worker.record)
                present = await self._api.patch_status(worker.pod.metadata, status)
        return present

    async def _exit(self, worker: PodProcess) -> None:
        """The first of the two writes with which a kubelet ends a pod."""
        if not worker.deleted.done():
            await self._report(worker, PodStep.EXITED)

    async def _end(self, worker: PodProcess) -> None:
        record = worker.record
        record.ended = record.ended or time.time()
        if not await self._report(worker, PodStep.ENDED):
            # The deletion came first, even if the watch has yet to say so.
            record.deleted = min(record.deleted or record.ended, record.ended)
            if worker.final_attempt:
                worker.final_attempt.pod_deleted = True
