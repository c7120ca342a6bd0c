"""Mode idle: the lowest size at which Kubernetes would remove only pods that were idle when last scraped."""

import math
from collections.abc import Callable

from msgspec import Struct

from autoscaler.core.model.observation import PodFacts, PodStage, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.traits import Victims
from autoscaler.policy import OnMissingSeries, Policy


class IdleFloor(Struct, frozen=True, gc=False):
    """The lowest size that spares every busy pod."""

    workers: int
    message: str = ""
    removable: tuple[str, ...] = ()  # Idle pods, in the order in which they should go.


def idle_floor(policy: Policy, queue: Reading | Missing | None, target: Target) -> IdleFloor:
    floor = _by_in_flight(policy, queue, target)
    if floor.workers and (lower := _by_progress(target)).workers < floor.workers:
        return IdleFloor(lower.workers, floor.message, lower.removable)
    return floor


def _by_progress(target: Target) -> IdleFloor:
    """A pod that is not running holds no item, whatever is known of the others."""
    workers = target.workers
    if target.traits.victims is not Victims.ITS_CHOICE and len(workers.pods) == workers.active:
        return _sparing_busy_pods(target, lambda pod: pod.running_since is None or pod.crashed)
    # A Job sheds such pods first. With a place to fill, it may have started one that we have not seen.
    if target.traits.runs_to_completion and workers.active == target.current:
        return IdleFloor(target.current - _stuck_unstarted(target))
    return IdleFloor(target.current)


def _stuck_unstarted(target: Target) -> int:
    workers = target.workers
    troubled = {name for name, _ in workers.troubled}
    return workers.unschedulable + sum(p.running_since is None and p.name in troubled for p in workers.pods)


def _by_in_flight(policy: Policy, queue: Reading | Missing | None, target: Target) -> IdleFloor:
    current, pods = target.current, target.workers.pods
    if not isinstance(queue, Reading) or queue.in_flight is None:
        running = target.workers.started or not target.workers.known
        return IdleFloor(current if running else 0, "without inFlight data, any worker may be busy")
    is_idle = _idleness(policy, queue, pods)
    if is_idle is None or target.traits.victims is Victims.ITS_CHOICE:
        if queue.in_flight > 0 and (is_idle is None or not all(map(is_idle, pods))):
            message = f"{queue.in_flight:g} items are in flight, and the pods to remove cannot be chosen"
            return IdleFloor(current, message)
        if any(began > queue.sampled_at for began in target.workers.running_since):
            return IdleFloor(current, "some workers started after the last scrape, and may be busy")
        if is_idle is not None and not all(map(is_idle, pods)):
            return IdleFloor(current, "some workers are missing from inFlight, and may be busy")
        return IdleFloor(0, removable=tuple(pod.name for pod in pods))
    return _sparing_busy_pods(target, is_idle)


def _sparing_busy_pods(target: Target, is_idle: Callable[[PodFacts], bool]) -> IdleFloor:
    current, pods = target.current, target.workers.pods
    busy = [pod for pod in pods if not is_idle(pod)]
    if not busy:
        return IdleFloor(0, removable=tuple(pod.name for pod in _in_removal_order(pods)))
    if target.traits.victims is Victims.HIGHEST_ORDINALS:
        return _ordinal_floor(target, busy)
    if len({pod.revision for pod in pods}) > 1:
        return IdleFloor(current, "a rollout is under way, so the pods to remove cannot be chosen")
    # Deletion cost only orders pods within a stage, so none of a later stage goes before a busy one.
    stages = list(PodStage)
    last = min(stages.index(pod.stage) for pod in busy)
    removable = [p.name for p in _in_removal_order(pods) if stages.index(p.stage) <= last and is_idle(p)]
    message = f"{len(busy)} workers are busy, or not yet known to be idle"
    return IdleFloor(min(len(pods) - len(removable), current), message, tuple(removable))


def _idleness(
    policy: Policy, queue: Reading, pods: tuple[PodFacts, ...]
) -> Callable[[PodFacts], bool] | None:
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


def _idle_on_every_queue(
    policy: Policy, reading: Reading, pods: tuple[PodFacts, ...]
) -> Callable[[PodFacts], bool] | None:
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


def _in_removal_order(pods: tuple[PodFacts, ...]) -> list[PodFacts]:
    rank = {stage: position for position, stage in enumerate(PodStage)}
    return sorted(pods, key=lambda pod: (rank[pod.stage], -(pod.running_since or 0), pod.name))


def _ordinal_floor(target: Target, busy: list[PodFacts]) -> IdleFloor:
    def position(pod: PodFacts) -> int:
        suffix = pod.name.rpartition("-")[2]
        return int(suffix) - target.first_ordinal if suffix.isdecimal() else target.current

    top = max(busy, key=position)
    above = sorted(
        (p for p in target.workers.pods if position(p) > position(top)), key=position, reverse=True
    )
    message = f"{top.name} is busy, and a StatefulSet sheds only its highest ordinals"
    floor = min(max(position(top) + 1, 0), target.current)
    return IdleFloor(floor, message, tuple(pod.name for pod in above))
