"""What the ways that write a size have in common: the floor of a shrink, and giving way to another writer."""

from abc import abstractmethod

from msgspec.structs import replace

from autoscaler.core.budget.charges import Charge, fillable
from autoscaler.core.model.actions import Action, Resize
from autoscaler.core.model.decision import Decision, Stage, Step
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.idle import IdleFloor
from autoscaler.core.ways.stuck_drain import report_stuck_drain
from autoscaler.core.ways.way import Way
from autoscaler.policy import Mode

FIRST_BACKOFF = 15.0
LONGEST_BACKOFF = 600.0
FORGET_REVERTS_AFTER = 2 * LONGEST_BACKOFF


def pause_after(reverts: int) -> float:
    """Between tries, when another writer keeps undoing them."""
    return min(FIRST_BACKOFF * 2.0 ** min(reverts - 1, 10), LONGEST_BACKOFF)


class Resizing(Way):
    """A target whose pods Kubernetes keeps at the size that we write."""

    _idle_pods: tuple[str, ...] = ()

    def count(self, hold: Finding | None) -> Count:
        target, workers = self.target, self.target.workers
        lacking = max(target.size - workers.active - workers.held, 0) * workers.known
        return Count(target.size, lacking, workers.started)

    def charge(self, draft: Draft) -> Charge:
        target = self.target
        return Charge(
            wanted=0 if draft.left_alone else draft.workers,
            # A write may have landed that the spec does not show yet.
            size=fillable(max(target.size, target.pending.size), target.job),
            filled_to=fillable(target.size, target.job),
            fixed=draft.left_alone,
            ever_resized=target.ever_resized,
        )

    def step(self, draft: Draft) -> None:
        if draft.left_alone:
            return
        wanted = draft.workers
        self._count_reverts(draft)
        if (floor := self._floor(draft)) is not None and floor.workers > wanted:
            draft.add(floor)
        report_stuck_drain(self.policy, draft, "give them work, or use scaleDown.mode idle", self.now)
        if (contest := self._contest(draft)) is not None:
            self._give_way(draft, contest)

    def actions(self, decision: Decision) -> list[Action]:
        if not decision.changes_target or self.policy.dry_run:
            return []
        if not self.now.reached(self.target.pending.retry_at):
            return []
        if decision.follows_cap(decision.desired):
            return [Resize(decision, decision.desired)] if self._is_at_leisure() else []
        return [self._resize(decision)]

    def _is_at_leisure(self) -> bool:
        """A write that only tidies up is not worth making at every pod event."""
        return self.observation.on_tick or self.target.pending.failed

    def _resize(self, decision: Decision) -> Resize:
        size = decision.desired
        shrinks = size < self.target.size
        return Resize(
            decision,
            size,
            protects=shrinks and self.policy.mode is not Mode.IMMEDIATE,
            removes=max(self.target.size - size, 0),
            idle_pods=self._idle_pods if shrinks else (),
        )

    def _floor(self, draft: Draft) -> Stage | None:
        wanted, current, cap = draft.workers, draft.count.current, draft.bounds.cap
        if wanted >= current or self.policy.mode is Mode.IMMEDIATE:
            return None
        if not self.target.workers.known:
            message = f"{wanted} wanted, but the pods cannot be watched just now"
            return Stage(Step.FLOOR, current, Reason.PODS_UNKNOWN, message)
        if cap is not None and wanted >= cap >= self.target.workers.started:
            return None  # The Job controller already keeps to the cap.
        return self._protective_floor(draft)

    def _protective_floor(self, draft: Draft) -> Stage:
        idle = self._idle_floor(draft.queue)
        self._idle_pods = idle.removable
        return Stage(Step.FLOOR, idle.workers, Reason.WORKERS_BUSY, f"{draft.workers} wanted; {idle.message}")

    @abstractmethod
    def _idle_floor(self, queue: Reading | Missing | None) -> IdleFloor: ...

    def _count_reverts(self, draft: Draft) -> None:
        history, now = draft.history, self.now
        if history.written is not None and history.written != self.target.size:
            draft.history = replace(history, written=None, reverts=history.reverts + 1, reverted_at=now.stamp)
        elif history.reverts and now.reached(history.reverted_at + FORGET_REVERTS_AFTER):
            draft.history = replace(history, reverts=0)

    def _contest(self, draft: Draft) -> Finding | None:
        """Reports repeated reverts, and returns that until the next try is due. One by hand is no contest."""
        reverts = draft.history.reverts
        if reverts < 2:
            return None
        pause = pause_after(reverts - 1)
        message = (
            f"another writer has undone our change {reverts} times, so we wait {pause:g}s between tries; "
            "make it ignore this field"
        )
        draft.conditions.append(Finding(Reason.CONTESTED, message))
        return None if self.now.reached(draft.history.reverted_at + pause) else draft.conditions[-1]

    def _give_way(self, draft: Draft, contest: Finding) -> None:
        if draft.workers != draft.count.current:
            draft.add(Stage(Step.HOLD, draft.count.current, contest.reason, contest.message))
