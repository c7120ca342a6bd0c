"""Mode idle: the lowest size at which Kubernetes would remove only pods that were idle when last scraped."""

import math
from collections.abc import Callable

from msgspec import Struct

from autoscaler.core.model.observation import Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.workers import PodFacts
from autoscaler.policy import OnMissingSeries, Policy

IdleTest = Callable[[PodFacts], bool]


class IdleFloor(Struct, frozen=True, gc=False):
    """The lowest size that spares every busy pod."""

    workers: int
    message: str = ""
    removable: tuple[str, ...] = ()  # Idle pods, in the order in which they should go.


def lowest_of(floor: IdleFloor, other: IdleFloor) -> IdleFloor:
    """With the message of the first."""
    return (
        IdleFloor(other.workers, floor.message, other.removable) if other.workers < floor.workers else floor
    )


def by_in_flight(
    policy: Policy,
    queue: Reading | Missing | None,
    target: Target,
    steer: Callable[[IdleTest], IdleFloor] | None = None,
) -> IdleFloor:
    """Without `steer`, Kubernetes may remove any pod, so they all have to be idle."""
    size, pods = target.size, target.workers.pods
    if not isinstance(queue, Reading) or queue.in_flight is None:
        running = target.workers.started or not target.workers.known
        return IdleFloor(size if running else 0, "without inFlight data, any worker may be busy")
    is_idle = _idleness(policy, queue, pods)
    if is_idle is None or steer is None:
        if queue.in_flight > 0 and (is_idle is None or not all(map(is_idle, pods))):
            message = f"{queue.in_flight:g} items are in flight, and the pods to remove cannot be chosen"
            return IdleFloor(size, message)
        if target.workers.running_by(queue.sampled_at) < target.workers.running:
            return IdleFloor(size, "some workers started after the last scrape, and may be busy")
        if is_idle is not None and not all(map(is_idle, pods)):
            return IdleFloor(size, "some workers are missing from inFlight, and may be busy")
        return IdleFloor(0, removable=tuple(pod.name for pod in pods))
    return steer(is_idle)


def _idleness(policy: Policy, queue: Reading, pods: tuple[PodFacts, ...]) -> IdleTest | None:
    """Tells the idle pods, if `inFlight` can."""
    if queue.parts:
        return _idle_on_every_queue(policy, queue, pods)
    by_pod = queue.in_flight_by_pod
    # Prometheus often labels a series with the exporter's pod, which says nothing about the workers.
    if by_pod is None or not any(pod.name in by_pod for pod in pods):
        return None
    unlisted = 0 if policy.queue and policy.queue.on_missing_series is OnMissingSeries.ZERO else 1

    def is_idle(pod: PodFacts) -> bool:
        if pod.running_since is None or pod.crashed:
            return not by_pod.get(pod.name)
        return pod.running_since <= queue.sampled_at and not by_pod.get(pod.name, unlisted)

    return is_idle


def _idle_on_every_queue(policy: Policy, reading: Reading, pods: tuple[PodFacts, ...]) -> IdleTest | None:
    tests = []
    for queue, (_, part) in zip(policy.queues, reading.parts, strict=True):
        assert isinstance(part, Reading)  # Or the whole would have no inFlight.
        if test := _idleness(policy.for_queue(queue), part, pods):
            tests.append(test)
        elif part.in_flight:
            return None
    if not tests:
        return None
    return lambda pod: (pod.running_since or -math.inf) <= reading.sampled_at and all(t(pod) for t in tests)
