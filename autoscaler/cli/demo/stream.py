"""The demo's second story: Jobs launched for a queue that never ends."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from autoscaler.cli.demo.cluster import DemoCluster
from autoscaler.cli.demo.scenario import STARTUP_SECONDS
from autoscaler.sandbox import Node, SandboxError

TEMPLATE = "render"
BURSTS = (5, 3)
NARRATION = (
    "Stream: Most queues never end. For those a suspended CronJob is a template, and\n"
    "one Job is launched for each item: from zero, to zero, and up again."
)
_POLL_SECONDS = 0.2
_QUIET_SECONDS = 2.0


class StreamState(NamedTuple):
    """The stream, as the node's ledger has it."""

    waiting: int
    pods: int
    launched: int
    done: int


class Stream:
    """The story's script: bursts of items, each once the last one's pods are gone."""

    def __init__(self, cluster: DemoCluster, node: Node, *, patience: float = 90.0) -> None:
        self._cluster = cluster
        self._ledger = node.ledger
        self._patience = patience
        self._queue = node.queue(TEMPLATE)
        node.run({"app": TEMPLATE}, self._queue, one_item=True, startup=STARTUP_SECONDS)

    async def prepare(self) -> None:
        await self._cluster.create_template(TEMPLATE)
        await self._cluster.apply_policy(TEMPLATE, self._queue, 1, max(BURSTS), launch=True)

    @property
    def state(self) -> StreamState:
        pods, queue = self._ledger.pods_of(app=TEMPLATE), self._queue
        return StreamState(queue.depth, sum(pod.live for pod in pods), len(pods), queue.finished)

    async def play(self, show: Callable[[float, StreamState], None]) -> None:
        """Raises SandboxError if it stalls."""
        began, arrived = time.monotonic(), 0
        show(0.0, self.state)
        for items in BURSTS:
            for number in range(items):
                self._queue.put(2.0 + number / 2)
            arrived += items
            busy_at = put_at = time.monotonic()
            while (now := time.monotonic()) - busy_at < _QUIET_SECONDS:
                state = self.state
                if state.done < arrived or state.pods:
                    busy_at = now
                if busy_at - put_at > self._patience:
                    raise SandboxError(f"the stream stalled at {state.done} of {arrived} items")
                show(now - began, state)
                await asyncio.sleep(_POLL_SECONDS)
