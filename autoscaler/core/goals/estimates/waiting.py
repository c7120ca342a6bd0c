"""The time that one-item pods spend waiting for their item, which is no part of its duration.

On an empty queue, the pods beyond the items in flight are waiting. Nothing says which, so they are taken to
be those that waited before, and then the newest.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import Reading, whole
from autoscaler.core.model.workers import Finish


class Wait(NamedTuple):
    """A pod that has been seen running with no item."""

    began: float
    until: float
    goes_on: bool


class _PodSpan(NamedTuple):
    """A pod that runs, or has lately finished."""

    began: float
    end: Finish | None
    wait: Wait | None

    def ran_at(self, moment: float) -> bool:
        return self.began <= moment and (self.end is None or self.end.at > moment)


def pods_with_an_item(queue: Reading, running: float) -> float:
    """While items wait, a pod without one is about to take one."""
    return running if queue.depth or queue.in_flight is None else min(running, queue.in_flight)


def follow_waits(waits: tuple[Wait, ...], observation: Observation, period: float) -> tuple[Wait, ...]:
    """`period` is the time between samples."""
    queue = whole(observation.queue)
    if queue is None or queue.in_flight is None or (queue.depth and not waits):
        return waits
    at, pods = queue.sampled_at, _pods(waits, observation)
    sampled = [pod for pod in pods if pod.ran_at(at)]
    sampled.sort(key=lambda pod: (pod.wait is not None and pod.wait.goes_on, pod.began))
    busy = round(pods_with_an_item(queue, len(sampled)))
    return (
        *(Wait(pod.began, at, True) for pod in sampled[busy:]),
        *(
            _ended(wait, min(at, end.at if end else at) - period / 2)
            for _, end, wait in (*sampled[:busy], *(pod for pod in pods if not pod.ran_at(at)))
            if wait
        ),
    )


def _ended(wait: Wait, at: float) -> Wait:
    """Nobody looks at an idle queue until it changes, so the wait may have long outlasted its `until`."""
    return Wait(wait.began, max(wait.until, at), False) if wait.goes_on else wait


def working_since(waits: Sequence[Wait], observation: Observation, loading: float) -> list[float]:
    """When each running pod would have begun, had it not waited."""
    if not waits:
        return [began for target in observation.targets for began in target.workers.running_since]
    running = (pod for pod in _pods(waits, observation) if pod.end is None)
    return [
        _net_start(p.wait, loading) if p.wait else p.began for p in running if not (p.wait and p.wait.goes_on)
    ]


def _net_start(wait: Wait, loading: float) -> float:
    return max(wait.until - loading, wait.began)


def without_waits(
    runs: list[float], waits: Sequence[Wait], observation: Observation, loading: float
) -> list[float]:
    """Those pods' run times, less what they waited once they had loaded."""
    runs = list(runs)
    for began, end, wait in _pods(waits, observation) if runs and waits else ():
        if end and wait and end.at - began in runs:
            runs[runs.index(end.at - began)] = end.at - _net_start(wait, loading)
    return runs


def _pods(waits: Sequence[Wait], observation: Observation) -> list[_PodSpan]:
    """Pods are known only by when they began. Of two that began together, the one that still runs waited."""
    by_start = defaultdict(list)
    for wait in sorted(waits):
        by_start[wait.began].append(wait)
    pod_sets = [target.workers for target in observation.targets]
    running = [(began, None) for workers in pod_sets for began in workers.running_since]
    ends = sorted((end for workers in pod_sets for end in workers.finishes), key=lambda end: -end.at)
    ended = [(end.began, end) for end in ends if end.began is not None]
    return [
        _PodSpan(began, end, by_start[began].pop() if by_start.get(began) else None)
        for began, end in (*running, *ended)
    ]
