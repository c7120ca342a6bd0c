"""The process inside a pod."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from autoscaler.sandbox.pods.api import NodePod
from autoscaler.sandbox.work.ledger import Attempt, PodHistory
from autoscaler.sandbox.work.queue import Queue

KILLED = 137
TERMINATED = 143


@dataclass(frozen=True)
class Behaviour:
    """The way in which the pods with these labels work."""

    labels: dict[str, str]
    queue: Queue
    one_item: bool
    exit_when_empty: bool
    concurrency: int
    startup: float | None


class PodProcess:
    """A pod's worker. It takes no item once the pod is deleted, and is killed when the grace period ends."""

    def __init__(self, pod: NodePod, record: PodHistory) -> None:
        self.pod = pod
        self.record = record
        self.reported = 0
        """The latest stage whose status was written."""
        self._loop = asyncio.get_running_loop()
        self.deleted: asyncio.Future[None] = self._loop.create_future()
        self.ungated: asyncio.Future[None] = self._loop.create_future()
        self.final_attempt: Attempt | None = None
        self._killed: asyncio.Future[int] = self._loop.create_future()
        self._attempts: set[Attempt] = set()

    def delete(self, grace: float) -> None:
        """A second deletion can shorten the grace period."""
        if not self.deleted.done():
            self.deleted.set_result(None)
            for attempt in self._attempts:
                attempt.pod_deleted = True
        if self.record.exited is None:
            self._loop.call_later(grace, self.kill, KILLED)

    def start(self) -> None:
        self.record.started = self.record.ready = self.record.started or time.time()

    def exit(self, exit_code: int) -> None:
        if self.record.exited is None:
            self.record.exited, self.record.exit_code = time.time(), exit_code

    def kill(self, exit_code: int) -> None:
        if not self._killed.done():
            self._killed.set_result(exit_code)

    @property
    def _stopping(self) -> bool:
        return self.deleted.done() or self._killed.done()

    async def pause(self, seconds: float | None) -> bool:
        """Return False as soon as the worker is told to stop."""
        await self._until(timeout=seconds)
        return not self._stopping

    async def run(self, behaviour: Behaviour | None) -> None:
        """Work, and exit. Without a behaviour, idle until told to stop."""
        if behaviour is None:
            await self.pause(None)
        else:
            behaviour.queue.join(self.record)
            await asyncio.gather(*(self._consume(behaviour) for _ in range(behaviour.concurrency)))
            behaviour.queue.leave(self.record)
        if self._killed.done():
            self.exit(self._killed.result())
        else:  # Exiting 0 would pass off a pod that was stopped before its work as a success.
            self.exit(TERMINATED if self.deleted.done() and self.final_attempt is None else 0)

    async def _consume(self, behaviour: Behaviour) -> None:
        while attempt := await self._next(behaviour):
            self._attempts.add(attempt)
            attempt.pod_deleted = self.deleted.done()
            remaining = attempt.started + attempt.item.duration - time.time()
            await asyncio.wait([self._killed], timeout=remaining)
            self._attempts.remove(attempt)
            behaviour.queue.settle(attempt, finished=not self._killed.done())
            if behaviour.one_item or self._stopping:
                self.final_attempt = attempt
                return

    async def _next(self, behaviour: Behaviour) -> Attempt | None:
        if self._stopping:
            return None
        request = behaviour.queue.request(self.record)
        if not request.done() and not behaviour.exit_when_empty:
            await self._until(asyncio.wrap_future(request))
        return None if request.cancel() else request.result()

    async def _until(self, *others: asyncio.Future[Attempt], timeout: float | None = None) -> None:
        endings: list[asyncio.Future[Any]] = [self.deleted, self._killed, *others]
        await asyncio.wait(endings, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
