"""One budget of requests for the whole process, spent on the most urgent first."""

import asyncio
import enum
from collections import OrderedDict, deque


class Priority(enum.IntEnum):
    """How urgent a request is. The lowest goes first."""

    URGENT = 0
    """Drain steps, which race the Job controller."""
    NORMAL = 1
    BACKGROUND = 2
    """Events."""


class RateLimiter:
    """A token bucket with bounded concurrency. Within a priority, namespaces take turns."""

    def __init__(self, qps: float, *, concurrency: int = 16) -> None:
        if not qps > 0 or concurrency < 1:
            raise ValueError("qps must be above 0, and concurrency at least 1")
        self._qps = qps
        self._burst = self._tokens = max(1.0, qps)
        self._refilled_at: float | None = None
        # Slow requests of a lower priority must not hold every place.
        self._places = {
            Priority.URGENT: concurrency + max(1, concurrency // 2),
            Priority.NORMAL: concurrency,
            Priority.BACKGROUND: max(1, concurrency // 4),
        }
        self._in_flight = 0
        self._waiters: dict[Priority, OrderedDict[str, deque[asyncio.Future[None]]]] = {
            priority: OrderedDict() for priority in Priority
        }
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, priority: Priority, namespace: str) -> None:
        """Wait for a turn. Call `release` when the request has ended."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[priority].setdefault(namespace, deque()).append(waiter)
        self._admit()
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._in_flight -= 1
        self._admit()

    def _admit(self) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        if self._refilled_at is not None and now > self._refilled_at:
            self._tokens = min(self._burst, self._tokens + (now - self._refilled_at) * self._qps)
        self._refilled_at = now
        for priority, namespaces in self._waiters.items():
            while namespaces:
                if self._in_flight >= self._places[priority]:
                    return
                if self._tokens < 1:
                    if self._timer is None:
                        self._timer = loop.call_later((1 - self._tokens) / self._qps, self._on_token)
                    return
                namespace, queue = namespaces.popitem(last=False)
                waiter = queue.popleft()
                if queue:
                    namespaces[namespace] = queue
                if not waiter.cancelled():
                    self._tokens -= 1
                    self._in_flight += 1
                    waiter.set_result(None)

    def _on_token(self) -> None:
        self._timer = None
        self._admit()
