"""Gated Jobs: a pod starts only when we open its gate, and `parallelism` gives up only gated pods.

The Job controller deletes the pods beyond `parallelism` by its own cache, which may be late by any amount:
unbound pods first, and of those the newest, to the second. It cannot tell a gated pod from one whose gate has
just opened. These rules therefore read no clock and estimate no lag. tests/core/gate explores every ordering.

1. Open gates, oldest first, while fewer pods are open than are wanted. Opening none is the shrink. A pod that
   another gate holds is passed over.
2. Lower `parallelism` only by gated pods that are sure to go first (`spare_pods`), and only to below
   `status.active`, so that the Job controller has to answer.
3. Then open nothing and resize nothing until it has. `status.active` at or below the size shows that it has
   seen the size, since a status write carries the Job's version. But that count may be too low, so the pods
   must be few enough too, in a view that a fresh list has shown to be no older.
4. A failed pod can keep its finalizer for good, and then the pods are never few enough. So when work waits,
   raise `parallelism` above them all. Once `status.active` changes, it has seen a size that deletes nothing.

Rule 3 rests on nothing that we remember, so a new leader starts with it.
"""

from msgspec.structs import asdict, replace

from autoscaler.core.budget.charges import Charge
from autoscaler.core.model.actions import Action, Resize
from autoscaler.core.model.decision import Decision, Stage, Step, Summary
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, JobPhase, Observation, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.gated.model import Admission, GatedResize, Gates, Lowering, OpenGates, Recount
from autoscaler.core.ways.job import ResizedJob
from autoscaler.policy import Mode, Policy

# So that a long batch of patches does not put off the next decision.
MOST_AT_ONCE = 50
_PROTECTION = ("gate", "its pod template has the gate")


class GatedJob(ResizedJob):
    """A worker is a pod that our gate no longer holds.

    In mode drain the gate sizes the Job, and `parallelism` only follows. Otherwise, and while the Job is
    left alone, it runs as it would without the gate: every pod up to `parallelism` is let through.
    """

    memory: Admission
    wants_answer = False  # To the last lowering, even with nothing to open or resize.
    _resize_type = GatedResize

    def __init__(
        self,
        policy: Policy,
        observation: Observation,
        target: Target,
        now: Now,
        gates: Gates,
        admission: Admission | None,
    ) -> None:
        size = target.size
        admission = admission or Admission(size, size)
        if admission.parallelism != size:
            admission = replace(admission, workers=size, parallelism=size, lowering=Lowering.UNKNOWN)
        # A sealed Job deletes no pod.
        if target.job.is_sealed() or _is_answered(admission, gates) or _has_seen_raise(admission, target):
            admission = replace(admission, lowering=Lowering.COMPLETE)
        # A gate counts as open from the moment that we decide to open it.
        opening = [pod for pod in gates.shut if pod.name in admission.opening]
        names = frozenset(pod.name for pod in opening)
        if opening:
            gates = replace(
                gates,
                shut=tuple(pod for pod in gates.shut if pod.name not in names),
                others=gates.others + len(opening),
                newest_other=max(gates.newest_other, *(pod.second for pod in opening)),
            )
            workers = replace(target.workers, unscheduled=target.workers.unscheduled + len(opening))
            target = replace(target, workers=workers)
        super().__init__(policy, observation, target, now)
        self.memory = replace(admission, opening=names, unsure=admission.unsure & names, is_listed=False)
        self._is_listed = admission.is_listed
        self._gates, self._kept_pods = gates, len(gates.openable)
        self._sizes_the_job = policy.mode is Mode.DRAIN and not policy.dry_run
        self._is_contested = False

    def count(self, hold: Finding | None) -> Count:
        if hold is not None and hold.reason is not Reason.SEALED:
            self._sizes_the_job = False
        if not self._sizes_the_job:
            return super().count(hold)
        self._when_parked = "no gate is opened"
        # A sealed Job must run its last pods before it can end.
        count = self._count(max(self.memory.workers, int(hold is not None)), hold)
        return replace(count, in_use=self.target.workers.active) if self.target.workers.known else count

    def charge(self, draft: Draft) -> Charge:
        target, job, wanted = self.target, self.target.job, draft.workers
        if draft.left_alone:  # We start only the pods at its gate.
            at_hand = target.workers.active + self._held_pods
            most = at_hand if target.sealed or job.manager else job.remaining
            wanted = min(wanted, wanted if most is None else most) if self._is_running() else 0
        fixed = draft.left_alone and not self._sizes_the_job
        return Charge(wanted, size=0, filled_to=None, fixed=fixed, ever_resized=target.ever_resized)

    def step(self, draft: Draft) -> None:
        super().step(draft)
        if self._sizes_the_job:
            draft.history = draft.history.with_change(draft.workers - draft.count.current, self.now.stamp)
        self.memory = replace(self.memory, workers=draft.workers if self._sizes_the_job else self.target.size)

    def summary(self) -> Summary:
        figures = {"gated_pods": len(self._gates.shut)}
        protection = _PROTECTION if self.policy.mode is Mode.DRAIN else None
        return Summary("a gated Job", "parallelism", None, self._sizes_the_job, figures, protection, True)

    def actions(self, decision: Decision) -> list[Action]:
        if not self._sizes_the_job and (resizes := super().actions(decision)):
            return [self._resize_type(**asdict(resize)) for resize in resizes]
        pending = self.target.pending
        actions = [
            action
            for action in self._gate_actions(decision)
            if self.now.reached(pending.retry_at if isinstance(action, Resize) else pending.pods_retry_at)
        ]
        for action in actions:
            if isinstance(action, OpenGates):
                self.memory = replace(self.memory, opening=self.memory.opening.union(action.pods))
        return actions

    def _floor(self, draft: Draft) -> Stage | None:
        workers = self.target.workers
        if self.policy.mode is not Mode.DRAIN or not workers.known:
            return super()._floor(draft)
        message = (
            f"{draft.workers} wanted; {workers.active} pods are open, and no more start until enough finish"
        )
        return Stage(Step.FLOOR, workers.active, Reason.DRAINING, message)

    def _give_way(self, draft: Draft, contest: Finding) -> None:
        """The gate holds its Job to the number whatever another writer does to the size."""
        self._is_contested = True
        if not self._sizes_the_job:
            super()._give_way(draft, contest)

    def _is_running(self) -> bool:
        job = self.target.job
        return (job.phase is JobPhase.RUNNING or job.is_queued) and not self.target.deleting

    def _gate_actions(self, decision: Decision) -> list[Action]:
        target, admission, size = self.target, self.memory, self.target.size
        if not self._is_running() or target.job.remaining == 0 or not target.workers.known:
            return []
        if _lowering_may_yet_land(target):  # Sent again, it settles that one way or the other.
            return [self._set_parallelism(decision, target.pending.size)]

        resizes = self._sizes_the_job and not decision.left_alone and not self._is_contested
        wanted = size if self.policy.dry_run else decision.desired
        if target.job.is_queued:  # It keeps no pod, and the write fails if it has been resumed.
            return [self._set_parallelism(decision, wanted)] if resizes and wanted != size else []
        room = self._allowed(decision) - target.workers.active
        to_open = self._gates.openable[: max(min(room, MOST_AT_ONCE), 0)]
        if admission.lowering in (Lowering.UNKNOWN, Lowering.AWAITED):
            has_work = bool(to_open) or (resizes and wanted != size) or self.wants_answer
            is_due = has_work and target.job.active <= size
            return [Recount(decision, admission.lowering is Lowering.UNKNOWN)] if is_due else []
        if admission.lowering is Lowering.RAISED or (
            admission.lowering is Lowering.RECOUNTED and not _only_lingering_pods_remain(self._gates, size)
        ):
            return []
        # A Job whose size is not ours to raise goes on, at the risk that it would run without the gate.
        if admission.lowering is Lowering.RECOUNTED and resizes:
            above_all = self._resize_type(
                decision, self._gates.counted + 1, only_follows=True, asks_for_answer=True
            )
            return [above_all] if to_open or wanted > size else []

        actions: list[Action] = []
        if to_open or admission.unsure:
            actions.append(OpenGates(decision, (*sorted(admission.unsure), *(pod.name for pod in to_open))))
        if resizes and wanted > size:
            actions.append(self._set_parallelism(decision, wanted))
        elif resizes and wanted < size:
            actions += self._lower(decision, len(to_open) + len(admission.unsure))
        return actions

    def _allowed(self, decision: Decision) -> int:
        """How many pods may be open. A budget holds even if the Job is left alone."""
        if self.policy.dry_run:
            return self.target.size
        return decision.desired if decision.share is None else min(decision.desired, decision.share.granted)

    def _lower(self, decision: Decision, opening: int) -> list[Action]:
        if not self._is_at_leisure():
            return []
        size = self._lowest_size(decision.desired, opening)
        return [self._set_parallelism(decision, size)] if size < self.target.size else []

    def _set_parallelism(self, decision: Decision, size: int) -> GatedResize:
        removes = max(self.target.size - size, 0)
        return self._resize_type(decision, size, removes=removes, only_follows=self._sizes_the_job)

    def _lowest_size(self, wanted: int, opening: int) -> int:
        gates, job = self._gates, self.target.job
        size = max(wanted, gates.counted - spare_pods(gates, opening, job.ready))
        # A pod that is stuck terminating would keep rule 3 waiting.
        if size < min(gates.counted, job.active) and not gates.others_leaving:
            return size
        # The Job controller already keeps to the completions that remain.
        return self.target.size if job.remaining is None else max(wanted, job.remaining)


def _lowering_may_yet_land(target: Target) -> bool:
    return target.pending.lost_at is not None and target.pending.size < target.size


def _is_answered(admission: Admission, gates: Gates) -> bool:
    return admission.lowering is Lowering.RECOUNTED and gates.counted <= admission.parallelism


def _has_seen_raise(admission: Admission, target: Target) -> bool:
    return admission.lowering is Lowering.RAISED and target.job.active != admission.active_when_raised


def _only_lingering_pods_remain(gates: Gates, size: int) -> bool:
    return gates.counted - gates.lingering <= size


def spare_pods(gates: Gates, opening: int, ready: int) -> int:
    """The gated pods that the Job controller would delete before any open one."""
    if not opening and ready >= gates.others:
        return len(gates.shut)  # It counts every open pod as Ready, so it knows that they are bound.
    newest_open = max([gates.newest_other, *(pod.second for pod in gates.openable[:opening])])
    return sum(pod.second > newest_open for pod in gates.shut)
