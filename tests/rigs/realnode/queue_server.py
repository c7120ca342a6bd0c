"""Hands the sandbox's queues to workers in real containers, over HTTP."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from autoscaler.sandbox.work.ledger import Attempt, PodHistory
from autoscaler.sandbox.work.queue import Queue
from tests.rigs.realnode.busybox import IMAGE
from tests.rigs.realnode.network import NODE_ADDRESS

_POLL_SECONDS = 0.5

# The shell runs a trap only between commands, so SIGTERM lets the item at hand go on.
_WORKER = """
trap 'stopping=1' TERM
until [ "$stopping" ]; do
  seconds=`wget -qO- "$QUEUE/$POD/take"` || exit 1
  if [ "$seconds" ]; then
    sleep "$seconds"
    wget -qO- "$QUEUE/$POD/finish" || exit 1
    [ "$ONE_ITEM$stopping" ] && exit 0
  elif [ "$EXIT_WHEN_EMPTY" ]; then
    exit 0
  fi
done
exit 143
"""


@dataclass
class _Consumer:
    """A pod that has asked a queue for work, and its latest attempt."""

    queue: Queue
    one_item: bool
    attempt: Attempt | None = None

    @property
    def busy(self) -> bool:
        return self.attempt is not None and not (self.attempt.finished or self.attempt.interrupted)


class QueueServer:
    """The server from which busybox workers take items. It keeps each attempt in step with its pod."""

    def __init__(self, queues: Sequence[Queue], pods: Mapping[str, PodHistory]) -> None:
        self._queues = queues
        self._pods = pods
        self._consumers: dict[PodHistory, _Consumer] = {}
        application = web.Application()
        application.router.add_get("/{queue}/{items}/{pod}/take", self._take)
        application.router.add_get("/{queue}/{items}/{pod}/finish", self._finish)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05)

    async def start(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, NODE_ADDRESS, 0).start()

    async def stop(self) -> None:
        await self._runner.cleanup()

    def container(self, queue: Queue, *, one_item: bool, exit_when_empty: bool) -> dict[str, Any]:
        server = f"http://{NODE_ADDRESS}:{self._runner.addresses[0][1]}"
        variables = [
            {
                "name": "QUEUE",
                "value": f"{server}/{self._queues.index(queue)}/{'one' if one_item else 'all'}",
            },
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
            {"name": "ONE_ITEM", "value": "1" * one_item},
            {"name": "EXIT_WHEN_EMPTY", "value": "1" * exit_when_empty},
        ]
        return {"name": "worker", "image": IMAGE, "args": ["sh", "-c", _WORKER], "env": variables}

    def follow(self, pod: PodHistory) -> None:
        """Take in a change to a pod's history."""
        if (consumer := self._consumers.get(pod)) is None:
            return
        if consumer.attempt and pod.removed_after_start and (consumer.busy or consumer.one_item):
            consumer.attempt.pod_deleted = True
        if consumer.attempt and consumer.busy and (pod.exited or pod.gone):
            consumer.queue.settle(consumer.attempt, finished=False)
        if pod.released:
            self._consumers.pop(pod).queue.leave(pod)

    async def _take(self, request: web.Request) -> web.Response:
        """Answer with the item's seconds, or with nothing if none comes soon."""
        pod = self._pods.get(request.match_info["pod"])
        if pod is None or not pod.live:  # Unknown to the watch so far, or about to be told to stop.
            await asyncio.sleep(_POLL_SECONDS)
            return web.Response()
        if pod not in self._consumers:
            queue = self._queues[int(request.match_info["queue"])]
            self._consumers[pod] = _Consumer(queue, request.match_info["items"] == "one")
            queue.join(pod)
        consumer = self._consumers[pod]
        # Asking anew each time, and never waiting in line, hands no item to a pod that has since ended.
        for _ in range(10):
            if not pod.live:
                break
            if not (asked := consumer.queue.request(pod)).cancel():
                consumer.attempt = asked.result()
                return web.Response(text=f"{consumer.attempt.item.duration:f}")
            await asyncio.sleep(_POLL_SECONDS / 10)
        return web.Response()

    async def _finish(self, request: web.Request) -> web.Response:
        pod = self._pods.get(request.match_info["pod"])
        consumer = self._consumers.get(pod) if pod else None
        if not (consumer and consumer.attempt and consumer.busy):
            raise web.HTTPGone  # Its pod is gone, so the item went back to the queue.
        consumer.queue.settle(consumer.attempt, finished=True)
        return web.Response()
