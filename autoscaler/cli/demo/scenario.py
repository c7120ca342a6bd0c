"""The demo's story: what happens to one Job. The controller is the caller's to run."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from autoscaler.cli.demo.cluster import DemoCluster, JobState
from autoscaler.sandbox import Node, SandboxError

JOB = "thumbnails"
COMPLETIONS = 72
# More than the Job will take, so that it is the cap that ends it, not an empty queue.
ARRIVALS = 120
MAX_WORKERS = 12
LOWERED_MAX = 4
STARTUP_SECONDS = 0.5
_ITEMS_PER_WORKER = 4
_ITEM_SECONDS = (3.0, 6.0)
_ARRIVALS_PER_SECOND = 7
_POLL_SECONDS = 0.2
_LINGER_SECONDS = 3.0


class Act(StrEnum):
    """A part of the story."""

    GROW = "Grow"
    DRAIN = "Drain"
    REGROW = "Regrow"
    CAP = "Cap"
    DONE = "Done"


NARRATION = {
    Act.GROW: f"A queue fills. The policy asks for a worker for every {_ITEMS_PER_WORKER} items, up to "
    f"{MAX_WORKERS}, so the running Job's parallelism rises.",
    Act.DRAIN: f"Someone edits max from {MAX_WORKERS} to {LOWERED_MAX}. Setting that at once would kill busy "
    "pods. Instead, their replacements stay behind a scheduling gate, and are given up.",
    Act.REGROW: f"max is {MAX_WORKERS} again. The same Job grows back, with no restart.",
    Act.CAP: f"The queue wants more workers than the Job has completions left of its {COMPLETIONS}, so "
    "the cap takes over.",
    Act.DONE: "Kubernetes has marked the Job Complete. The rest of the queue is for the next.",
}


@dataclass(frozen=True)
class Moment:
    """The state of the story, as Kubernetes and the node's ledger have it, not as the controller does."""

    seconds: float
    act: Act
    job: JobState
    waiting: int
    pods: tuple[float | None, ...]
    """How much of its item each live pod has done. None while it has no item."""
    interrupted: int


class Scenario:
    """The story's script. Each act waits for the state it needs, so a slow machine only makes it longer."""

    def __init__(self, cluster: DemoCluster, node: Node, *, patience: float = 90.0) -> None:
        self._cluster = cluster
        self._ledger = node.ledger
        self._patience = patience
        self._queue = node.queue(JOB)
        node.run({"app": JOB}, self._queue, one_item=True, startup=STARTUP_SECONDS)
        self._act = Act.GROW
        self._began = time.monotonic()
        self._draining_at = 0.0

    async def prepare(self) -> None:
        await self._cluster.create_job(JOB, parallelism=0, completions=COMPLETIONS)
        await self._set_max(MAX_WORKERS)

    async def play(self, show: Callable[[Moment], None]) -> None:
        """Until the Job is Complete. Raises SandboxError if it fails or stalls."""
        self._began = progress_at = time.monotonic()
        succeeded = 0
        arrivals = asyncio.create_task(self._fill())
        try:
            while self._act is not Act.DONE:
                job = await self._cluster.job(JOB)
                if job.succeeded > succeeded:
                    succeeded, progress_at = job.succeeded, time.monotonic()
                if job.failure or time.monotonic() - progress_at > self._patience:
                    raise SandboxError(f"the Job did not complete: {job.failure or self._why_stalled(job)}")
                await self._advance(job)
                show(self._moment(job))
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            arrivals.cancel()

    async def _fill(self) -> None:
        durations = random.Random(1)
        await self._queue.replay(
            (index / _ARRIVALS_PER_SECOND, durations.uniform(*_ITEM_SECONDS)) for index in range(ARRIVALS)
        )

    async def _advance(self, job: JobState) -> None:
        if job.complete:
            self._act = Act.DONE
        elif self._act is Act.GROW:
            busy = job.parallelism == MAX_WORKERS and self._queue.in_flight >= MAX_WORKERS - 2
            if job.succeeded >= (COMPLETIONS / 5 if busy else COMPLETIONS / 2):
                await self._set_max(LOWERED_MAX)
                self._act, self._draining_at = Act.DRAIN, time.monotonic()
        elif self._act is Act.DRAIN:
            if job.parallelism > LOWERED_MAX:
                self._draining_at = time.monotonic()
            # A slow drain must leave the cap something to do.
            nearly_over = COMPLETIONS - job.succeeded <= MAX_WORKERS + LOWERED_MAX
            if nearly_over or time.monotonic() - self._draining_at > _LINGER_SECONDS:
                await self._set_max(MAX_WORKERS)
                self._act = Act.REGROW
        elif self._act is Act.REGROW and COMPLETIONS - job.succeeded < MAX_WORKERS:
            self._act = Act.CAP

    async def _set_max(self, workers: int) -> None:
        await self._cluster.apply_policy(JOB, self._queue, _ITEMS_PER_WORKER, workers, stabilize="2m")

    def _moment(self, job: JobState) -> Moment:
        now, ledger = time.time(), self._ledger
        done = {
            attempt.pod: min((now - attempt.started) / item.duration, 1.0)
            for item in ledger.items
            for attempt in item.attempts
        }
        pods = tuple(done.get(pod) for pod in ledger.pods if pod.live and not pod.gated)
        seconds = time.monotonic() - self._began
        return Moment(seconds, self._act, job, self._queue.depth, pods, len(ledger.disturbed))

    def _why_stalled(self, job: JobState) -> str:
        return (
            f"it has stood at {job.succeeded} of {COMPLETIONS} completions for {self._patience:g}s, with "
            f"parallelism {job.parallelism} and {self._queue.depth} items waiting"
        )
