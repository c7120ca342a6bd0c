"""Mode idle, where we know or can choose which pods Kubernetes removes."""

from autoscaler.core.model.observation import Target
from autoscaler.core.model.workers import PodFacts, PodStage
from autoscaler.core.ways.idle import IdleFloor, IdleTest
from autoscaler.core.ways.replicas.model import Scale, Victims


def sparing_busy_pods(scale: Scale, target: Target, is_idle: IdleTest) -> IdleFloor:
    size, pods = target.size, target.workers.pods
    busy = [pod for pod in pods if not is_idle(pod)]
    if not busy:
        return IdleFloor(0, removable=tuple(pod.name for pod in _in_removal_order(pods)))
    if scale.victims is Victims.HIGHEST_ORDINALS:
        return _ordinal_floor(scale, target, busy)
    if len({pod.owner for pod in pods}) > 1:
        return IdleFloor(size, "a rollout is under way, so the pods to remove cannot be chosen")
    # Deletion cost only orders pods within a stage, so none of a later stage goes before a busy one.
    stages = list(PodStage)
    last = min(stages.index(pod.stage) for pod in busy)
    removable = [p.name for p in _in_removal_order(pods) if stages.index(p.stage) <= last and is_idle(p)]
    message = f"{len(busy)} workers are busy, or not yet known to be idle"
    return IdleFloor(min(len(pods) - len(removable), size), message, tuple(removable))


def _in_removal_order(pods: tuple[PodFacts, ...]) -> list[PodFacts]:
    rank = {stage: position for position, stage in enumerate(PodStage)}
    return sorted(pods, key=lambda pod: (rank[pod.stage], -(pod.running_since or 0), pod.name))


def _ordinal_floor(scale: Scale, target: Target, busy: list[PodFacts]) -> IdleFloor:
    def position(pod: PodFacts) -> int:
        suffix = pod.name.rpartition("-")[2]
        return int(suffix) - scale.first_ordinal if suffix.isdecimal() else target.size

    top = max(busy, key=position)
    above = sorted(
        (p for p in target.workers.pods if position(p) > position(top)), key=position, reverse=True
    )
    message = f"{top.name} is busy, and a StatefulSet sheds only its highest ordinals"
    floor = min(max(position(top) + 1, 0), target.size)
    return IdleFloor(floor, message, tuple(pod.name for pod in above))
