"""Kubernetes Events, sent in the background so that reporting never delays scaling."""

import asyncio
import contextlib
import secrets
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from autoscaler.kube.backoff import retrying_transient
from autoscaler.kube.connection.client import FIELD_MANAGER, KubeClient
from autoscaler.kube.connection.limiter import Priority
from autoscaler.kube.errors import Conflict, KubeError, NotFound
from autoscaler.kube.model.objects import KubeObject
from autoscaler.kube.model.resources import EVENTS, ObjectRef
from autoscaler.text import printable

EventType = Literal["Normal", "Warning"]

MAX_MESSAGE_BYTES = 1024
_REMEMBERED_EVENTS = 4096


class _Event(NamedTuple):
    """What an Event says. Equal ones are folded into one."""

    about: ObjectRef
    type: EventType
    reason: str
    message: str


@dataclass(slots=True)
class _Occurrences:
    """How often, and when, an Event has happened since it was last sent."""

    count: int
    first: datetime
    last: datetime


class EventRecorder:
    """A queue of Events, and the task that sends them.

    Use as `async with`: leaving flushes what is queued, for at most `flush_timeout` seconds.
    """

    def __init__(
        self,
        client: KubeClient,
        *,
        instance: str = "",
        max_queued: int = 10_000,
        flush_timeout: float = 2.0,
        on_error: Callable[[KubeError], None] = lambda error: None,
    ) -> None:
        self._queued = 0
        self._client = client
        self._instance = instance
        self._max_queued = max_queued
        self._flush_timeout = flush_timeout
        self._on_error = on_error
        self._queues: OrderedDict[str, OrderedDict[_Event, _Occurrences]] = OrderedDict()
        self._written: OrderedDict[_Event, tuple[str, int]] = OrderedDict()
        self._work = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()

    async def __aenter__(self) -> Self:
        self._sender = asyncio.create_task(self._send_forever(), name="events")
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.flush(), self._flush_timeout)
        finally:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        if not self._sender.cancelled():
            self._sender.result()

    def record(self, about: ObjectRef, event_type: EventType, reason: str, message: str) -> None:
        """Never blocks or fails. A full queue drops the oldest Event of its busiest namespace."""
        event, now = _Event(about, event_type, reason, _truncated(message)), datetime.now(UTC)
        queue = self._queues.setdefault(about.namespace, OrderedDict())
        if event in queue:
            queue[event].count += 1
            queue[event].last = now
            return
        queue[event] = _Occurrences(1, now, now)
        self._queued += 1
        if self._queued > self._max_queued:
            self._take(max(self._queues, key=lambda namespace: len(self._queues[namespace])))
        self._idle.clear()
        self._work.set()

    async def flush(self) -> None:
        await self._idle.wait()

    def _take(self, namespace: str) -> tuple[_Event, _Occurrences]:
        """The namespace's oldest Event. The namespace goes to the back of the line."""
        queue = self._queues.pop(namespace)
        taken = queue.popitem(last=False)
        if queue:
            self._queues[namespace] = queue
        self._queued -= 1
        return taken

    async def _send_forever(self) -> None:
        while True:
            await self._work.wait()
            while self._queues:
                event, occurrences = self._take(next(iter(self._queues)))
                name = f"{event.about.name[:200].rstrip('.-')}.{secrets.token_hex(8)}"
                try:
                    # Safe to repeat: the name is fixed, and the count is absolute.
                    await retrying_transient(3)(self._send, event, occurrences, name)
                except KubeError as error:
                    self._on_error(error)
            self._work.clear()
            self._idle.set()

    async def _send(self, event: _Event, occurrences: _Occurrences, new_name: str) -> None:
        namespace = event.about.namespace
        if event in self._written:
            name, count = self._written[event]
            count += occurrences.count
            patch = {"count": count, "lastTimestamp": _timestamp(occurrences.last)}
            # Events expire, and then the repeat starts a new one.
            with contextlib.suppress(NotFound):
                await self._client.patch(
                    EVENTS, KubeObject, namespace, name, patch, priority=Priority.BACKGROUND
                )
                return self._remember(event, name, count)
        body = self._body(event, occurrences, new_name)
        # A conflict means that an attempt whose reply was lost went through.
        with contextlib.suppress(Conflict):
            await self._client.create(EVENTS, KubeObject, namespace, body, priority=Priority.BACKGROUND)
        return self._remember(event, new_name, occurrences.count)

    def _remember(self, event: _Event, name: str, count: int) -> None:
        self._written[event] = (name, count)
        self._written.move_to_end(event)
        if len(self._written) > _REMEMBERED_EVENTS:
            self._written.popitem(last=False)

    def _body(self, event: _Event, occurrences: _Occurrences, name: str) -> dict[str, object]:
        about = event.about
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": about.resource.api_version,
                "kind": about.resource.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "count": occurrences.count,
            "firstTimestamp": _timestamp(occurrences.first),
            "lastTimestamp": _timestamp(occurrences.last),
            "source": {"component": FIELD_MANAGER},
            "reportingComponent": FIELD_MANAGER,
            "reportingInstance": self._instance,
        }


def _timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _truncated(message: str) -> str:
    """One printable line that fits an Event, since kubectl shows it on a terminal."""
    message = printable(message[: MAX_MESSAGE_BYTES + 1])
    encoded = message.encode()
    if len(encoded) <= MAX_MESSAGE_BYTES:
        return message
    return encoded[: MAX_MESSAGE_BYTES - 3].decode(errors="ignore") + "..."
