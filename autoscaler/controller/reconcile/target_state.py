"""Everything that is remembered about one target, and the outcomes of the writes to it."""

from collections.abc import Awaitable
from enum import Enum, auto
from functools import partial

from msgspec.structs import replace

from autoscaler.controller.actions.send import HistoryUpdate, Reply, send
from autoscaler.controller.actions.write import Outcome, Phase, Write
from autoscaler.controller.kinds.adapter import Resizable, Workload
from autoscaler.controller.reconcile.active_policy import ActivePolicy
from autoscaler.controller.reconcile.removals import Removals
from autoscaler.controller.reconcile.reporting import Reporter
from autoscaler.core.model.actions import Action, Resize, SizeChange
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import NOTHING_PENDING, JobPhase, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.launched.model import ExpireJobs, WithdrawJobs
from autoscaler.kube import KubeError, Transient
from autoscaler.policy import Policy
from autoscaler.telemetry.reports import TargetReport


class _Lane(Enum):
    """Which writes wait for each other. A failure in one lane holds up no other."""

    SIZE = auto()
    PODS = auto()
    CLEAN_UP = auto()  # No decision waits for it.


def _lane_of(action: Action) -> _Lane:
    if isinstance(action, SizeChange):
        return _Lane.SIZE
    return _Lane.CLEAN_UP if isinstance(action, ExpireJobs) else _Lane.PODS


class TargetState:
    """A target that a policy holds.

    Only the reconciler of its queue changes its history. A write leaves an update for the next pass.
    """

    __slots__ = (
        "_active",
        "_removals",
        "_reporter",
        "_size",
        "_tenure",
        "_updates",
        "_writes",
        "history",
        "workload",
    )

    def __init__(self, workload: Workload, active: ActivePolicy) -> None:
        self.workload = workload
        self.history: TargetHistory | None = None
        self._active = active
        self._tenure = 0  # Rises when it leaves a queue, which voids what was decided there.
        self._updates: tuple[HistoryUpdate, ...] = ()
        self._writes: dict[_Lane, Write] = {}
        self._size = workload.size  # As last seen or written, to tell another writer's shrink.
        self._removals: Removals | None = None
        self._reporter = Reporter(workload.ref, active)

    @property
    def report(self) -> TargetReport:
        return self._reporter.report

    @property
    def is_over(self) -> bool:
        """Whether it has finished, and can no longer bear on the other targets of its queue."""
        decision, pods = self.report.decision, self.workload.pods
        finished = decision is not None and decision.reason is Reason.FINISHED and not decision.conditions
        return finished and (pods is None or pods.is_quiet)

    def is_in_flux(self, now: float) -> bool:
        """Whatever ends that enqueues it again."""
        writes = (write for lane, write in self._writes.items() if lane is not _Lane.CLEAN_UP)
        return any(write.phase(now) is Phase.SENDING for write in writes) or not self.workload.size_is_known

    def join(self, active: ActivePolicy) -> None:
        self._active = active
        self._reporter.move_to(active)

    def leave(self) -> None:
        self._tenure += 1

    def abandon(self) -> None:
        """No policy holds it any more."""
        workload, decision = self.workload, self.report.decision
        was_scaling = decision and not decision.policy.dry_run and self._active.services.role.active
        lives_on = (
            workload.is_readable and not workload.deleting and workload.job.phase is not JobPhase.FINISHED
        )
        if lives_on and workload.gated and self._active.services.role.active:
            self._reporter.left_gated()
        elif was_scaling and lives_on and workload.size == 0:
            self._reporter.left_at_zero()
        self._reporter.retire()
        workload.unfollow()

    def forget(self) -> None:
        """Start afresh, as after a restart."""
        self.history, self._updates, self._size = None, (), self.workload.size
        for write in self._writes.values():
            write.reset()
        self._reporter.forget()

    def catch_up(self, now: float) -> None:
        """Take in what has come of its writes."""
        workload, write, size_is_sure = self.workload, self._writes.get(_Lane.SIZE), True
        if write is not None:
            size_is_sure = write.phase(now) is not Phase.SENDING and write.pending().lost_at is None
            if not self.is_in_flux(now) and (landed := write.resolve(workload.version, workload.size, now)):
                self._landed(landed, now)
        for update in self._updates:
            self.history = self.history and update(self.history)
        self._updates = ()
        if isinstance(workload, Resizable):
            self._count_removals(workload, now, size_is_sure=size_is_sure)

    def observe(self, policy: Policy, now: float) -> Target:
        target, in_flux, pending = self.workload.observe(policy, now), self.is_in_flux(now), NOTHING_PENDING
        if paused := self._active.services.reloader.config.paused:
            target = replace(target, annotations=target.annotations.under(paused))
        if (write := self._writes.get(_Lane.SIZE)) is not None:
            pending = write.pending()
        if (write := self._writes.get(_Lane.PODS)) is not None:
            pending = replace(pending, pods_retry_at=write.pending().retry_at)
        if self.report.write_failure or self.report.side_failure:
            pending = replace(pending, is_reported=True)
        if in_flux or pending is not NOTHING_PENDING:
            return replace(target, in_flux=in_flux, pending=pending)
        return target

    def record(self, decision: Decision) -> None:
        self._reporter.decided(decision)
        if (not decision.changes_target or decision.policy.dry_run) and _Lane.SIZE in self._writes:
            self._writes[_Lane.SIZE].nothing_to_write()

    def apply(self, action: Action) -> None:
        active, tenure, lane = self._active, self._tenure, _lane_of(action)
        services, write = active.services, self._writes.setdefault(lane, Write())
        if lane is _Lane.CLEAN_UP and write.phase(services.clock.now()) is not Phase.IDLE:
            return

        def is_wanted() -> bool:
            same_policy = self._tenure == tenure and active.policy is action.decision.policy
            return same_policy and active.can_decide()

        write.start(action, self.workload.version)
        sending = send(services, self.workload, action, is_wanted, self._expect_removals)
        services.chores.spawn(self._await_reply(action, write, sending), "write")

    async def _await_reply(self, action: Action, write: Write, sending: Awaitable[Reply]) -> None:
        """The outcome is reported at once, as there may be no next pass."""
        services = self._active.services
        try:
            update, error = await sending
        except Exception as raised:
            update, error = None, raised
        now = services.clock.now()
        outcome = write.end(error, now)
        self._updates += (update,) if update else ()
        if isinstance(action, SizeChange):
            services.metrics.writes.labels(outcome).inc()
        if error is not None and not isinstance(error, KubeError):
            services.supervisor.report(error)
        elif not isinstance(action, SizeChange):
            if isinstance(action, WithdrawJobs) and error is None:
                self._reporter.withdrew([job.name for job in action.jobs])
            if outcome is not Outcome.WITHDRAWN and self.workload.is_readable:
                self._reporter.side_write_ended(error)
        elif error is None:
            services.metrics.write_duration.observe(now - action.decision.at)
            self._landed(action, now)
        elif outcome is Outcome.FAILED and self.workload.is_readable:
            self._reporter.write_failed(error)
        if self._removals and isinstance(action, Resize) and error and not isinstance(error, Transient):
            self._removals.retract(action)
        self.workload.changed()

    def _landed(self, change: SizeChange, now: float) -> None:
        self._updates += (partial(change.landed, at=now),)
        self._size = change.size
        self._reporter.resized(change)

    def _count_removals(self, workload: Resizable, now: float, *, size_is_sure: bool) -> None:
        decision, deleted = self.report.decision, workload.take_deleted_pods()
        before, size = self._size or 0, workload.size or 0
        if size != before and size_is_sure:
            self._size = size
            if decision and not decision.left_alone and not decision.policy.dry_run and size < before:
                deleted += self._open_removals().expect_foreign(before, size, decision.policy.mode, now)
        foreign = None
        for pod, at in deleted:
            if (removal := self._open_removals().attribute(pod, at)) and removal.foreign:
                foreign = removal.foreign
            elif removal:
                self._reporter.removed(removal)
                workload.note_removal(pod, removal.mode)
        if foreign and decision:
            self._reporter.removed_by_another(decision.summary.size_field, *foreign)

    def _open_removals(self) -> Removals:
        self._removals = self._removals or Removals()
        return self._removals

    def _expect_removals(self, action: Resize) -> None:
        if action.removes:
            self._open_removals().expect(action, self._active.services.clock.now())
