"""What tests ask of a node's ledger and queues, beyond what the demo does."""

import time
from itertools import accumulate

from autoscaler.sandbox.pods.follower import PodFollower
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.work import ledger, queue
from autoscaler.sandbox.work.ledger import PodHistory, WorkItem
from autoscaler.sandbox.work.queue import FINISHED, POD_IN_FLIGHT


class WorkLedger(ledger.WorkLedger):
    """A ledger that also tells how work was lost, and what the pods cost."""

    @property
    def started(self) -> list[WorkItem]:
        return [item for item in self.items if item.attempts]

    @property
    def interrupted(self) -> list[WorkItem]:
        """Cut short at least once."""
        return [item for item in self.items if item.interrupted]

    @property
    def uncounted(self) -> list[WorkItem]:
        """Finished in the grace period of a deleted pod: consumed, but no completion of a Job."""
        return [item for item in self.finished if item.attempts[-1].pod_deleted]

    @property
    def deleted_after_success(self) -> list[PodHistory]:
        """A Job controller that has yet to see a pod's success may delete the pod, and never count it.

        Deleting a Job puts its pods here too, so read this first.
        """
        return [
            pod for pod in self.pods if pod.exit_code == 0 and pod.deleted and not pod.removed_after_start
        ]

    def occupancy(self, **labels: str) -> list[tuple[float, int]]:
        """The time of each change in the number of pods that hold a place on the node, and that number."""
        spans = [(pod.bound, pod.released) for pod in self.pods_of(**labels) if pod.bound is not None]
        steps = sorted(
            [(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans if end is not None]
        )
        return list(zip((when for when, _ in steps), accumulate(step for _, step in steps), strict=True))

    def peak(self, *, since: float = 0.0, **labels: str) -> int:
        """The most pods that held a place at once, counting those that held one at `since`."""
        changes = self.occupancy(**labels)
        before = [count for when, count in changes if when <= since]
        return max([*before[-1:], *(count for when, count in changes if when > since)], default=0)

    def worker_seconds(self, **labels: str) -> float:
        """From being bound to exiting: start-up and the grace period are paid for."""
        now, pods = time.time(), self.pods_of(**labels)
        return sum((pod.exited or pod.gone or now) - pod.bound for pod in pods if pod.bound is not None)


class Queue(queue.Queue):
    """A queue with a query for each of its series."""

    @property
    def pod_in_flight_query(self) -> str:
        return POD_IN_FLIGHT + self._selector

    def throughput_query(self, window: str = "5s") -> str:
        return f"rate({FINISHED}{self._selector}[{window}])"


class AuditedNode(PodFollower):
    """Gives any kind of node this ledger and these queues."""

    _queue_class = Queue

    def __init__(self, sandbox: Sandbox, namespace: str | None) -> None:
        super().__init__(sandbox, namespace)
        self.ledger = WorkLedger()
