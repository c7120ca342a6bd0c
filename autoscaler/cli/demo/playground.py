"""What `demo --keep` leaves running: a Job under a policy, and one to scale by hand."""

import asyncio
import random

from autoscaler.cli.demo.cluster import DemoCluster
from autoscaler.cli.demo.scenario import STARTUP_SECONDS
from autoscaler.sandbox import Node

MANAGED_JOB = "encode"
MANUAL_JOB = "backfill"
_COMPLETIONS = 2000
_WAVE_ITEMS = 20
_WAVE_SECONDS = 90


class Playground:
    """Two long Jobs and their queues, to try commands on."""

    def __init__(self, cluster: DemoCluster, node: Node) -> None:
        self._cluster = cluster
        self._waves, self._backlog = node.queue(MANAGED_JOB), node.queue(MANUAL_JOB)
        for queue in (self._waves, self._backlog):
            node.run({"app": queue.name}, queue, one_item=True, startup=STARTUP_SECONDS)

    async def prepare(self) -> None:
        self._backlog.put(60.0, count=_COMPLETIONS)
        await self._cluster.create_job(MANUAL_JOB, parallelism=2, completions=_COMPLETIONS)
        await self._cluster.create_job(MANAGED_JOB, parallelism=0, completions=_COMPLETIONS)
        await self._cluster.apply_policy(MANAGED_JOB, self._waves, 2, 8, stabilize="10s")

    async def play(self) -> None:
        """Until cancelled."""
        durations = random.Random(1)
        for _ in range(_COMPLETIONS // _WAVE_ITEMS):
            for _ in range(_WAVE_ITEMS):
                self._waves.put(durations.uniform(8, 20))
            await asyncio.sleep(_WAVE_SECONDS)
        await asyncio.Event().wait()
