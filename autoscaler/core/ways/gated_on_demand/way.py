"""When a Job has the label, and whose rules then size it."""

import math

from msgspec.structs import replace

from autoscaler.core.budget.charges import Charge
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision, Step, Summary
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.history import Memory
from autoscaler.core.model.job_controller import FILLED_WITHIN
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, JobPhase, Observation, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.gated.model import Admission, Lowering
from autoscaler.core.ways.gated_on_demand.drains import LabelledJob, UnlabelledJob
from autoscaler.core.ways.gated_on_demand.label import (
    Gateable,
    Labelling,
    SetLabel,
    contest,
    follow_label,
    is_pausing,
    why_no_gate,
)
from autoscaler.core.ways.job import ResizedJob
from autoscaler.core.ways.timed.model import DrainMemory
from autoscaler.core.ways.timed.way import TimedJob, timed_summary
from autoscaler.core.ways.way import Way
from autoscaler.policy import Mode, Policy

# Once pods come without the gate, those that have it are let through if they cannot be given up in this time.
GIVE_UP_WITHIN = 30.0
_NOTHING = Labelling()


class GatedOnDemand(Way):
    """It holds the label, and leaves the number to the gate's rules or to the timed drain."""

    memory: Labelling

    def __init__(
        self,
        policy: Policy,
        observation: Observation,
        target: Target,
        now: Now,
        seen: Gateable,
        memory: Labelling | None,
    ) -> None:
        memory = memory or _NOTHING
        self._seen, self._label = seen, follow_label(memory.label, seen, now)
        self._is_lent = seen.lent_until is not None and now.left_until(seen.lent_until) > 0
        obstacle = seen.obstacle or ("target.elastic is set" if policy.target.elastic else None)
        self._is_ours = policy.mode is Mode.DRAIN and not policy.dry_run and obstacle is None
        self._no_gate = obstacle or why_no_gate(self._label)
        self._is_needed, self._still = False, memory.still
        scene, drain, failed_at = (policy, observation, target, now), memory.drain, self._label.failed_at
        self._drain: ResizedJob
        if not self._is_lent and (seen.gates.shut or (seen.labelled and self._no_gate is None)):
            self._drain = LabelledJob(*scene, seen.gates, drain if isinstance(drain, Admission) else None)
            self._drain.expects_slips = bool(self._no_gate or self._label.reverts)
            if not self._is_ours or (failed_at is not None and now.reached(failed_at + GIVE_UP_WITHIN)):
                self._drain.let_go()
        else:
            way = TimedJob if self._no_gate or policy.dry_run else UnlabelledJob
            self._drain = way(*scene, seen.timing, drain if isinstance(drain, DrainMemory) else None)
        super().__init__(policy, observation, self._drain.target, now)
        self.memory = memory

    def problem(self) -> Finding | None:
        message = "batch-autoscaler scale is draining this Job"
        return Finding(Reason.MANAGED_ELSEWHERE, message) if self._is_lent else None

    def count(self, hold: Finding | None) -> Count:
        self._is_ours &= hold is None and self.target.job.phase is JobPhase.RUNNING
        if hold is not None and isinstance(self._drain, LabelledJob):
            self._drain.let_go()
        count = self._drain.count(hold)
        return replace(count, needs_notice=True) if self._is_ours else count

    def restrain(self, draft: Draft) -> None:
        self._drain.restrain(draft)

    def charge(self, draft: Draft) -> Charge:
        return self._drain.charge(draft)

    def step(self, draft: Draft) -> None:
        self._is_needed = self._is_ours and _may_be_held_back(draft)
        if isinstance(self._drain, LabelledJob):
            self._drain.is_still = self._has_stood_still()
        else:
            self._still = None
        self._drain.step(draft)
        if self._is_needed and (finding := contest(self._label)):
            draft.conditions.append(finding)
        if not self._is_needed and not self._seen.labelled and self._label.since is not None:
            self._label = replace(self._label, since=None)
        self._remember(self._drain.memory)

    def summary(self) -> Summary:
        if self.policy.mode is not Mode.DRAIN:
            return timed_summary(self.policy.mode)
        summary, figures = self._drain.summary(), {"gated_pods": len(self._seen.gates.shut)}
        if self._no_gate is not None:
            timed = timed_summary(self.policy.mode, self._no_gate)
            return replace(timed, needs_no_write=summary.needs_no_write, figures=figures)
        label = "it has the label now" if self._seen.labelled else "it does not need it now"
        proof = "" if self._label.gated_at > -math.inf else ", and no pod has shown the gate yet"
        detail = f"its new pods are gated while it may have to shrink; {label}{proof}"
        way = "a Job that is gated on demand"
        return replace(summary, way=way, figures=figures, protection=("autoGate", detail))

    def actions(self, decision: Decision) -> list[Action]:
        labelled, drain, target = self._seen.labelled, self._drain, self.target
        if self._is_lent:
            return []
        is_due = labelled != self._is_needed and self.now.reached(target.pending.pods_retry_at)
        if is_due and not labelled and target.workers.known and not is_pausing(self._label, self.now):
            if self._no_gate is None and not self._label.reverts and isinstance(drain, UnlabelledJob):
                self._remember(Admission(target.size, target.size, Lowering.COMPLETE))  # We lowered nothing.
            return [SetLabel(decision, on=True)]
        takes_off = is_due and labelled and not target.deleting
        if isinstance(drain, LabelledJob):
            drain.wants_answer = takes_off
            takes_off &= drain.may_lose_label(decision)
        # At leisure, so that a queue near its end does not have the label come and go with each pod.
        takes_off &= self.observation.on_tick or not self._is_ours
        actions = drain.actions(decision)
        if takes_off and not actions:
            self._label = replace(self._label, is_on=False, since=None)
            actions = [SetLabel(decision, on=False)]
        self._remember(drain.memory)
        return actions

    def _remember(self, drain: Memory | None) -> None:
        self.memory = Labelling(drain, self._label, self._still)

    def _has_stood_still(self) -> bool:
        """Only asked of a Job with places that no pod takes: unfilled ones, and those of unscheduled pods."""
        target, workers, gates = self.target, self.target.workers, self._seen.gates
        if not self._is_needed or workers.started + len(gates.openable) >= target.size:
            self._still = None
            return False
        counts = (
            target.size,
            gates.counted,
            workers.started,
            target.job.succeeded,
            len(workers.unacknowledged),
        )
        if self._still is None or self._still[0] != counts:
            self._still = counts, self.now.stamp
        return self.now.reached(self._still[1] + FILLED_WITHIN + self.observation.controller_lag)


def _may_be_held_back(draft: Draft) -> bool:
    """Now, or before the next reading. At its cap, the Job controller holds it back itself."""
    size, cap, share = draft.target.size, draft.bounds.cap, draft.share
    if draft.workers < (size if cap is None else min(size, cap)):
        return True
    last = draft.stages[-1]
    goes_short = last.step is Step.BUDGET and last.reason is not Reason.PRIORITY_RAISED
    is_contended = share is not None and (share.recalled or goes_short)
    return draft.workers > 0 and (draft.items_may_run_out or is_contended)
