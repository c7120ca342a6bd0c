"""Telling which deleted pods were removed by a write of ours."""

from dataclasses import dataclass

from autoscaler.controller.pod_record import PodRecord
from autoscaler.controller.workloads import Workload
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import JobPhase, PodStage
from autoscaler.policy import Mode

# How long after a shrink a deletion is put down to it. An ordered StatefulSet sheds one pod at a time.
_WINDOW = 30.0
_STATEFUL_WINDOW = 3600.0
# A lagging Job controller can delete a pod that has just succeeded, and lose its completion. It does so
# straight after taking its finalizer off; whoever tidies up finished pods comes later.
_JUST_RELEASED = 0.5


@dataclass(frozen=True, slots=True)
class Removal:
    pod: str
    mode: Mode
    was_idle: bool


@dataclass(slots=True, eq=False)
class Shrink:
    mode: Mode
    pods: int  # How many it can still account for.
    idle: frozenset[str]
    until: float


class Removals:
    def __init__(self) -> None:
        self._shrinks: list[Shrink] = []

    def expect(self, decision: Decision, now: float) -> Shrink:
        """Call before the write is sent: a pod can go before the reply comes."""
        target = decision.target
        # A Job may have made pods that we have not seen, and its finalizers tell our deletions from others.
        before = target.current if target.job else min(target.workers.active, target.current)
        window = _STATEFUL_WINDOW if target.kind == "StatefulSet" else _WINDOW
        shrink = Shrink(
            decision.demand.policy.mode,
            before - decision.desired,
            frozenset(decision.idle_pods),
            now + window,
        )
        self._shrinks = [*(each for each in self._shrinks if each.pods > 0 and each.until > now), shrink]
        return shrink

    def attribute(self, pod: PodRecord, workload: Workload, now: float) -> Removal | None:
        """The removal, if the pod had started and we caused it."""
        if pod.evicted or workload.deleting:
            return None
        if pod.ended_at is not None and (pod.released_at is None or now - pod.released_at > _JUST_RELEASED):
            return None
        # When it scales down, and only then, the Job controller takes its finalizer off first.
        if workload.job is not None and (pod.tracked or workload.job.phase is not JobPhase.RUNNING):
            return None
        shrinks = [shrink for shrink in self._shrinks if shrink.pods > 0 and shrink.until > now]
        if not shrinks:
            return None
        shrink = next((each for each in shrinks if pod.name in each.idle), shrinks[-1])
        shrink.pods -= 1
        if pod.stage is PodStage.UNSCHEDULED:
            return None
        return Removal(pod.name, shrink.mode, pod.name in shrink.idle)
