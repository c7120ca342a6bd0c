"""A stand-in node whose workers read their queue from the annotation, as a template's would."""

from autoscaler.controller.kinds.job_template import QUEUE_ANNOTATION
from autoscaler.sandbox.work.queue import DEPTH, IN_FLIGHT
from tests.rigs.node import Node


class CustomerNode(Node):
    """Each worker takes one item. In the ledger, its pod has its queue's name as the label `queue`."""

    def __init__(self, sandbox, namespace, **timings):
        super().__init__(sandbox, namespace, **timings)
        self.poisoned = set()  # Their workers fail at once.

    @property
    def queries(self):
        """A policy's `queue`."""
        depth, in_flight = (
            f'sum by (queue) ({name}{{team="{self._namespace}"}})' for name in (DEPTH, IN_FLIGHT)
        )
        return {"depth": depth, "inFlight": in_flight, "each": "queue"}

    def customer(self, name):
        queue = self.queue(name, labels={"team": self._namespace})
        self.run({"queue": name}, queue, one_item=True, exit_when_empty=True)
        return queue

    def forget(self, queue):
        """Its series end."""
        self._queues.remove(queue)
        self._sandbox.exporter.remove(queue.samples)

    async def _work(self, worker):
        if (name := worker.pod.metadata.annotations.get(QUEUE_ANNOTATION)) is not None:
            worker.record.labels = {**worker.record.labels, "queue": name}
        if name in self.poisoned:
            worker.kill(1)
        await super()._work(worker)
