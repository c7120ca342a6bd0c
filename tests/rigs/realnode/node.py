"""A node that runs real containers."""

import asyncio
import time
from pathlib import Path
from typing import Any

from yarl import URL

from autoscaler.sandbox.pods.api import NodePod
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.work.ledger import PodHistory
from autoscaler.sandbox.work.queue import Queue
from tests.rigs.realnode import network
from tests.rigs.realnode.daemons import import_image, start_daemons
from tests.rigs.realnode.isolation import require_isolated
from tests.rigs.realnode.queue_server import QueueServer
from tests.rigs.work import AuditedNode


class RealNode(AuditedNode):
    """A real scheduler, kubelet and containerd for the pods of all namespaces, with queues and a ledger.

    It runs only under `python -m tests.rigs.realnode`, and once in each such run: its containers
    end with the namespaces. Pods' times are those at which a watch shows each step.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        require_isolated()
        super().__init__(sandbox, None)
        self._queue_server = QueueServer(self._queues, self._histories)
        self._relays: list[asyncio.Server] = []

    def worker(
        self, queue: Queue, *, one_item: bool = False, exit_when_empty: bool = False
    ) -> dict[str, Any]:
        """Return a container, for a pod's spec, that works on a queue as the stand-in's workers do."""
        return self._queue_server.container(queue, one_item=one_item, exit_when_empty=exit_when_empty)

    def expose(self, url: str) -> str:
        """Return the URL at which pods reach a server that listens on loopback."""
        self._relays.append(relay := self._call(network.relay(url)))
        return str(URL(url).with_host(network.NODE_ADDRESS).with_port(relay.sockets[0].getsockname()[1]))

    def load_image(self, archive: Path) -> None:
        """Make the image in a Docker or OCI archive available to pods."""
        import_image(archive)

    async def _start(self) -> None:
        await super()._start()
        network.add_bridge()
        self._relays.append(await network.relay(self._sandbox.api_url, *network.API_SERVICE))
        await self._queue_server.start()
        await asyncio.to_thread(start_daemons, self._sandbox)

    async def _stop(self) -> None:
        for relay in self._relays:
            relay.close()
        await self._queue_server.stop()
        await super()._stop()

    def _changed(self, pod: NodePod, history: PodHistory) -> None:
        now, containers = time.time(), pod.status.container_statuses
        exits = [each.state["terminated"]["exitCode"] for each in containers if "terminated" in each.state]
        if pod.spec.node_name:
            history.bound = history.bound or now
        if any(
            "running" in each.state or each.state.get("terminated", {}).get("startedAt")
            for each in containers
        ):
            history.started = history.started or now
        if containers and all(each.ready for each in containers):
            history.ready = history.ready or now
        if exits and len(exits) == len(containers) and history.exited is None:
            history.exited, history.exit_code = now, max(exits)
        if pod.status.over:
            history.ended = history.ended or now
        self._queue_server.follow(history)

    def _vanished(self, history: PodHistory) -> None:
        self._queue_server.follow(history)
