"""How a Job that is gated on demand runs without its label, and with it.

Any pod may come without the gate, so the rules of `gated/way.py` hold with four more.

5. Take no timed step until a pod has come without the gate. Label the Job, and wait for its next pod.
6. Charge a budget for all of `parallelism`.
7. Lower `parallelism` only just after a list of the pods. One that had slipped through unseen would be the
   newest, and the first to go.
8. Take the label off only when the Job controller has seen the last size, and no pod waits at the gate.

One race of the timed drain remains: a pod that slips through between that list and the Job controller's
seeing the lower size.
"""

from msgspec.structs import replace

from autoscaler.core.budget.charges import Charge
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision, Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.observation import JobPhase
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.gated.model import Admission, GatedResize, Lowering, Recount
from autoscaler.core.ways.gated.way import GatedJob
from autoscaler.core.ways.job import ResizedJob
from autoscaler.core.ways.timed.way import TimedJob
from autoscaler.policy import Mode

_SEEN_SIZE = (Lowering.RECOUNTED, Lowering.COMPLETE)


class UnlabelledJob(TimedJob):
    """It runs as any Job does, and shrinks once it has the label."""

    def _protective_floor(self, draft: Draft) -> Stage:
        if self.policy.mode is not Mode.DRAIN or self.target.job.is_queued:
            return super()._protective_floor(draft)
        message = f"{draft.workers} wanted; it drains once its new pods are gated"
        return Stage(Step.FLOOR, self.target.size, Reason.DRAINING, message)


class LabelledResize(GatedResize, frozen=True, gc=False):
    """Setting `parallelism`, which starts pods if the gate fails."""

    @property
    def places(self) -> int:
        return self.size


class LabelledJob(GatedJob):
    """A gated Job any of whose pods may come without the gate."""

    _resize_type = LabelledResize
    expects_slips = is_still = False

    def let_go(self) -> None:
        """Let every pod through, as if there were no gate."""
        self._sizes_the_job = False

    def charge(self, draft: Draft) -> Charge:
        return ResizedJob.charge(self, draft)

    def may_lose_label(self, decision: Decision) -> bool:
        if self.target.job.phase is not JobPhase.RUNNING or self.target.job.remaining == 0:
            return True
        is_shrinking = self._sizes_the_job and decision.desired < self._within_cap(self.target.size)
        is_clear = self.target.workers.known and not self._gates.shut and not self.memory.unsure
        return is_clear and not is_shrinking and _has_seen_size(self.memory)

    def _has_fresh_view(self) -> bool:
        return self._is_listed

    def _floor(self, draft: Draft) -> Stage | None:
        floor = super()._floor(draft)
        if floor is None or floor.reason is not Reason.DRAINING:
            return floor
        if not self._sizes_the_job:
            return replace(floor, workers=self.target.size)
        return replace(floor, workers=self.target.workers.started) if self.is_still else floor

    def _allowed(self, decision: Decision) -> int:
        return super()._allowed(decision) if self._sizes_the_job else self.target.size

    def _lower(self, decision: Decision, opening: int) -> list[Action]:
        wanted, workers, share = decision.desired, self.target.workers, decision.share
        size = self._lowest_size(wanted, opening)
        if self.is_still and not opening and self.target.job.ready >= workers.ready:
            size = min(size, wanted)
        if size >= self.target.size or decision.follows_cap(size):
            return super()._lower(decision, opening)
        may_be_filling = self._filled_places() < self._within_cap(self.target.size) or workers.unacknowledged
        if self.expects_slips and may_be_filling and not self.is_still:
            return []
        if self._has_fresh_view():
            return [self._set_parallelism(decision, size)]
        is_due = self._is_at_leisure() or self.is_still or (share is not None and share.recalled)
        return [Recount(decision, thorough=False)] if is_due and not opening else []


def _has_seen_size(admission: Admission) -> bool:
    return admission.lowering in _SEEN_SIZE
