"""Replicas: a resize in either direction, which in mode idle is steered to the idle pods."""

from functools import partial

from msgspec.structs import replace

from autoscaler.core.model.actions import MarkIdle, Resize
from autoscaler.core.model.decision import Decision, Summary
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.idle import IdleFloor, by_in_flight, lowest_of
from autoscaler.core.ways.replicas.model import Scale, Victims
from autoscaler.core.ways.replicas.steering import sparing_busy_pods
from autoscaler.core.ways.resizing import Resizing
from autoscaler.policy import Policy

# For deletion costs to reach the ReplicaSet controller's cache, beyond its measured lag.
_SPREAD = 0.1
_SUMMARY = Summary("an object with replicas", "replicas")


class Replicas(Resizing):
    """A worker is a pod, and Kubernetes keeps their number at `replicas`."""

    def __init__(
        self, policy: Policy, observation: Observation, target: Target, now: Now, scale: Scale
    ) -> None:
        super().__init__(policy, observation, target, now)
        self._scale = scale

    def problem(self) -> Finding | None:
        hpa, unreadable = self._scale.hpa, self._scale.unreadable
        if hpa is not None and not self.policy.dry_run:  # A dry run may shadow an HPA.
            message = f"HorizontalPodAutoscaler {hpa} also scales it; delete that, or the policy"
            return Finding(Reason.HPA_CONFLICT, message)
        return None if unreadable is None else Finding(Reason.TARGET_UNREADABLE, unreadable)

    def summary(self) -> Summary:
        return _SUMMARY

    def _idle_floor(self, queue: Reading | Missing | None) -> IdleFloor:
        target, workers = self.target, self.target.workers
        if self._scale.victims is Victims.ITS_CHOICE:
            return by_in_flight(self.policy, queue, target)
        steer = partial(sparing_busy_pods, self._scale, target)
        floor = by_in_flight(self.policy, queue, target, steer)
        if not floor.workers or len(workers.pods) != workers.active:
            return floor
        # A pod that is not running holds no item, whatever is known of the others.
        return lowest_of(floor, steer(lambda pod: pod.running_since is None or pod.crashed))

    def _resize(self, decision: Decision) -> Resize:
        resize, victims, active = super()._resize(decision), self._scale.victims, self.target.workers.active
        marks = None
        if victims is Victims.LOWEST_COST and 0 < len(resize.idle_pods) < active:
            spread = _SPREAD + self.observation.controller_lag
            marks = MarkIdle(resize.idle_pods[: max(active - resize.size, 0)], spread)
        return replace(
            resize,
            first=marks,
            removes=max(min(active, resize.before) - resize.size, 0),
            one_at_a_time=victims is Victims.HIGHEST_ORDINALS,
        )
