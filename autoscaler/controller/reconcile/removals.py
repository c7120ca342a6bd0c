"""Telling which deleted pods were removed by a shrink, ours or another writer's."""

from dataclasses import dataclass

from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.workers import PodStage
from autoscaler.policy import Mode

# How long after a shrink a deletion is put down to it. An ordered StatefulSet sheds one pod at a time.
WINDOW = 30.0
ORDERED_WINDOW = 3600.0
# A lagging Job controller can delete a pod that has just succeeded, and lose its completion. It does so
# straight after taking its finalizer off; whoever tidies up finished pods comes later.
JUST_RELEASED = 0.5
# Two watches are in no order, so a pod's deletion may be seen this long before the size that caused it.
SEEN_EARLY = 2.0
_MOST_UNEXPLAINED = 100


@dataclass(frozen=True, slots=True)
class Removal:
    """A started pod that a shrink removed."""

    pod: str
    mode: Mode
    was_idle: bool
    foreign: tuple[int, int] | None = None  # The sizes before and after, if another writer shrank it.


@dataclass(slots=True, eq=False)
class _Shrink:
    """A write that may yet cost pods."""

    decided_at: float
    mode: Mode
    pods: int  # How many it can still account for.
    idle: frozenset[str]
    until: float
    foreign: tuple[int, int] | None = None


class Removals:
    """One target's recent shrinks, against which its deleted pods are counted."""

    def __init__(self) -> None:
        self._shrinks: list[_Shrink] = []
        self._unexplained: list[tuple[PodRecord, float]] = []

    def expect(self, resize: Resize, now: float) -> None:
        """Call before the write is sent: a pod can go before the reply comes."""
        decision = resize.decision
        window = ORDERED_WINDOW if resize.one_at_a_time else WINDOW
        self.retract(resize)
        idle = frozenset(resize.idle_pods)
        self._shrinks = [
            *self._open(now),
            _Shrink(decision.at, decision.policy.mode, resize.removes, idle, now + window),
        ]

    def expect_foreign(
        self, before: int, after: int, mode: Mode, now: float
    ) -> list[tuple[PodRecord, float]]:
        """Returns the deletions that are now worth another look."""
        shrink = _Shrink(0.0, mode, before - after, frozenset(), now + WINDOW, (before, after))
        self._shrinks = [*self._open(now), shrink]
        recent, self._unexplained = [each for each in self._unexplained if now - each[1] < SEEN_EARLY], []
        return recent

    def retract(self, resize: Resize) -> None:
        """The write did not land."""
        self._shrinks = [shrink for shrink in self._shrinks if shrink.decided_at != resize.decision.at]

    def attribute(self, pod: PodRecord, at: float) -> Removal | None:
        """The removal, if the pod had started and a shrink caused it."""
        if pod.ended_at is not None and (pod.released_at is None or at - pod.released_at > JUST_RELEASED):
            return None
        if not (shrinks := self._open(at)):
            self._unexplained = [*self._unexplained[-_MOST_UNEXPLAINED:], (pod, at)]
            return None
        shrink = next((each for each in shrinks if pod.name in each.idle), shrinks[-1])
        shrink.pods -= 1
        if pod.stage is PodStage.UNSCHEDULED:
            return None
        return Removal(pod.name, shrink.mode, pod.name in shrink.idle, shrink.foreign)

    def _open(self, now: float) -> list[_Shrink]:
        return [shrink for shrink in self._shrinks if shrink.pods > 0 and shrink.until > now]
