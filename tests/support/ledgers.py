"""What the node's ledger says of cost and waits, to hold the metrics against."""

import time
from contextlib import contextmanager

from autoscaler.sandbox.servers.exporter import ExportedSample

_REQUESTS = {"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"nvidia.com/gpu": "2"}}
SIZED = {"containers": [{"name": "worker", "image": "worker", "resources": _REQUESTS}]}


def seconds_on_node(pods, start, end, until=lambda pod: pod.released):
    spans = ((pod.bound, min(filter(None, (until(pod), pod.released, end)))) for pod in pods if pod.bound)
    return sum(max(min(last, end) - max(first, start), 0) for first, last in spans)


def oldest_age(items, at):
    waiting = (item.arrival for item in items if item.arrival <= at < (item.started or float("inf")))
    return at - min(waiting, default=at)


@contextmanager
def measured_age(sandbox, ledger, queue):
    """Exports the true age of a queue's oldest item, as a broker would. Gives the query."""

    def samples():
        age = oldest_age([item for item in ledger.items if item.queue == queue.name], time.time())
        return [ExportedSample("oldest_age", {"queue": queue.name}, age)]

    sandbox.exporter.add(samples)
    try:
        yield f'oldest_age{{queue="{queue.name}"}}'
    finally:
        sandbox.exporter.remove(samples)


def eviction(name):
    """The body for `pods/NAME/eviction`, as a node's drain sends it."""
    return {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
