"""A stand-in work queue that Prometheus scrapes."""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future

from autoscaler.sandbox.servers.exporter import ExportedSample
from autoscaler.sandbox.work.ledger import Attempt, PodHistory, WorkItem, WorkLedger

DEPTH = "sandbox_queue_depth"
IN_FLIGHT = "sandbox_queue_in_flight"
POD_IN_FLIGHT = "sandbox_queue_pod_in_flight"
FINISHED = "sandbox_queue_finished_total"


class Queue:
    """A first-in, first-out queue of items, safe from any thread. Get one from `Node.queue`."""

    def __init__(self, name: str, ledger: WorkLedger, *, labels: Mapping[str, str], redeliver: bool) -> None:
        self.name = name
        self.finished = 0
        self.in_flight = 0
        self._ledger = ledger
        self._labels = {**labels, "queue": name}
        self._redeliver = redeliver
        self._waiting: deque[WorkItem] = deque()
        self._requests: deque[tuple[PodHistory, Future[Attempt]]] = deque()
        self._in_flight_by_pod: dict[PodHistory, int] = {}
        self._lock = threading.Lock()

        self._selector = f"{{queue={json.dumps(name, ensure_ascii=False)}}}"
        self.depth_query = DEPTH + self._selector
        self.in_flight_query = IN_FLIGHT + self._selector

    @property
    def depth(self) -> int:
        return len(self._waiting)

    def put(self, duration: float, *, count: int = 1) -> list[WorkItem]:
        """Add items that each take `duration` seconds. With `math.inf` they never finish."""
        items = [WorkItem(self.name, time.time(), duration) for _ in range(count)]
        with self._lock:
            self._ledger.items.extend(items)
            self._waiting.extend(items)
            self._hand_out()
        return items

    async def replay(self, trace: Iterable[tuple[float, float]]) -> None:
        """Add `(arrival, duration)` items in real time, with arrivals in seconds from now."""
        start = time.monotonic()
        for arrival, duration in sorted(trace, key=lambda item: item[0]):  # Ties keep their order.
            await asyncio.sleep(start + arrival - time.monotonic())
            self.put(duration)

    def join(self, pod: PodHistory) -> None:
        with self._lock:
            self._in_flight_by_pod[pod] = 0

    def leave(self, pod: PodHistory) -> None:
        with self._lock:
            del self._in_flight_by_pod[pod]

    def request(self, pod: PodHistory) -> Future[Attempt]:
        """Ask for the next item. If the request can still be cancelled, no item was taken."""
        request: Future[Attempt] = Future()
        with self._lock:
            self._requests.append((pod, request))
            self._hand_out()
        return request

    def settle(self, attempt: Attempt, *, finished: bool) -> None:
        with self._lock:
            self.in_flight -= 1
            self._in_flight_by_pod[attempt.pod] -= 1
            if finished:
                attempt.finished = time.time()
                self.finished += 1
                return
            attempt.interrupted = time.time()
            if self._redeliver:
                self._waiting.appendleft(attempt.item)
                self._hand_out()

    def samples(self) -> list[ExportedSample]:
        with self._lock:
            return [
                ExportedSample(DEPTH, self._labels, self.depth),
                ExportedSample(IN_FLIGHT, self._labels, self.in_flight),
                ExportedSample(FINISHED, self._labels, self.finished),
                *(
                    ExportedSample(POD_IN_FLIGHT, {**self._labels, "pod": pod.name}, count, durable=False)
                    for pod, count in self._in_flight_by_pod.items()
                ),
            ]

    def _hand_out(self) -> None:
        while self._waiting and self._requests:
            pod, request = self._requests.popleft()
            if request.set_running_or_notify_cancel():
                attempt = Attempt(self._waiting.popleft(), pod, time.time())
                attempt.item.attempts.append(attempt)
                self.in_flight += 1
                self._in_flight_by_pod[pod] += 1
                request.set_result(attempt)
