"""Everything that is remembered about one target, and the outcomes of the writes to it."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from autoscaler.controller.actions.gates import open_gates, recount
from autoscaler.controller.actions.resize import resize
from autoscaler.controller.actions.write import Outcome, Phase, Write
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.reconcile.mandate import Mandate
from autoscaler.controller.reconcile.removals import Removals
from autoscaler.controller.reconcile.reporting import Reporter
from autoscaler.core.model.actions import Action, ExpireJobs, OpenGates, Recount, Resize
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.gates import Admission
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import NOTHING_PENDING, JobPhase, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.traits import Victims
from autoscaler.core.plan import after_resize
from autoscaler.core.shrink.gate import after_gate_replies, after_recount
from autoscaler.kube import Guard, KubeError, Transient
from autoscaler.policy import Policy
from autoscaler.telemetry.reports import TargetReport


class TargetState:
    """A target that a policy holds. Only the reconciler of its queue calls what changes it."""

    __slots__ = (
        "_expiry",
        "_gate_write",
        "_history",
        "_mandate",
        "_removals",
        "_reporter",
        "_size",
        "_tenure",
        "_write",
        "workload",
    )

    def __init__(self, workload: Workload, mandate: Mandate) -> None:
        self.workload = workload
        self._mandate = mandate
        self._tenure = 0  # Rises when it leaves a queue, which voids what was decided there.
        self._history: TargetHistory | None = None
        self._write = Write()
        # Apart, so that a failing resize keeps no gate shut.
        self._gate_write = Write() if workload.job.gated else None
        self._expiry: Write | None = None  # Apart too, and no decision waits for it.
        self._size = workload.size  # As last seen or written, to tell another writer's shrink.
        self._removals: Removals | None = None
        self._reporter = Reporter(workload.ref, mandate)

    @property
    def history(self) -> TargetHistory | None:
        return self._history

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
        writes = (self._write, self._gate_write) if self._gate_write else (self._write,)
        return any(write.phase(now) is Phase.SENDING for write in writes) or not self.workload.size_is_known

    def join(self, mandate: Mandate) -> None:
        self._mandate = mandate
        self._reporter.move_to(mandate)

    def leave(self) -> None:
        self._tenure += 1

    def abandon(self) -> None:
        """No policy holds it any more."""
        workload, decision = self.workload, self.report.decision
        was_scaling = decision and not decision.demand.policy.dry_run and self._mandate.services.role.active
        lives_on = (
            workload.is_readable and not workload.deleting and workload.job.phase is not JobPhase.FINISHED
        )
        if lives_on and workload.job.gated and self._mandate.services.role.active:
            self._reporter.left_gated()
        elif was_scaling and lives_on and workload.size == 0:
            self._reporter.left_at_zero()
        workload.unfollow()

    def forget(self) -> None:
        """Start afresh, as after a restart."""
        self._history, self._size = None, self.workload.size
        self._write.reset()
        self._reporter.forget()

    def count_removals(self, now: float) -> None:
        workload, decision = self.workload, self.report.decision
        deleted, before, size = workload.take_deleted_pods(), self._size or 0, workload.size or 0
        if (
            size != before
            and self._write.phase(now) is not Phase.SENDING
            and self._write.pending().lost_at is None
        ):
            self._size = size
            is_ours = decision and not decision.demand.left_alone and not decision.demand.policy.dry_run
            if decision and is_ours and size < before and workload.traits.victims is not Victims.NONE:
                deleted += self._open_removals().expect_foreign(
                    before, size, decision.demand.policy.mode, now
                )
        foreign = None
        for pod, at in deleted:
            if (removal := self._open_removals().attribute(pod, at)) and removal.foreign:
                foreign = removal.foreign
            elif removal:
                self._reporter.removed(removal)
                workload.note_removal(pod, removal.mode)
        if foreign:
            self._reporter.removed_by_another(workload.traits.size_field, *foreign)

    def observe(self, policy: Policy, now: float) -> Target:
        workload, write = self.workload, self._write
        in_flux = self.is_in_flux(now)
        if not in_flux and (landed := write.resolve(workload.version, workload.size, now)):
            self._resized(landed, now)
        target, pending = workload.observe(policy, now), write.pending()
        if target.gates and self._gate_write and (retry_at := self._gate_write.pending().retry_at) > now:
            target = replace(target, gates=replace(target.gates, retry_at=retry_at))
        if in_flux or pending is not NOTHING_PENDING:
            return replace(target, in_flux=in_flux, pending=pending)
        return target

    def remember(self, history: TargetHistory | None) -> None:
        self._history = history

    def record(self, decision: Decision) -> None:
        self._reporter.decided(decision)
        if not decision.changes_target or decision.demand.policy.dry_run:
            self._write.nothing_to_write()

    def apply(self, action: Action) -> None:
        mandate, tenure = self._mandate, self._tenure
        services = mandate.services

        def is_wanted() -> bool:
            same_policy = self._tenure == tenure and mandate.policy is action.decision.demand.policy
            return same_policy and mandate.can_decide()

        if isinstance(action, Resize):
            self._write.start(action, self.workload.version)
            sending = resize(
                services, self.workload, action, is_wanted, lambda: self._expect_removals(action)
            )
            services.chores.spawn(self._await_outcome(action, sending), "write")
        elif isinstance(action, ExpireJobs):
            self._expiry = self._expiry or Write()
            if self._expiry.phase(services.clock.now()) is Phase.IDLE:
                self._expiry.start(action, self.workload.version)
                services.chores.spawn(self._expire(self._expiry, is_wanted), "expire")
        else:
            assert self._gate_write is not None
            self._gate_write.start(action, self.workload.version)
            services.chores.spawn(self._handle_gates(action, self._gate_write, is_wanted), "gates")

    def _open_removals(self) -> Removals:
        self._removals = self._removals or Removals()
        return self._removals

    def _expect_removals(self, action: Resize) -> None:
        if action.removes:
            self._open_removals().expect(action, self._mandate.services.clock.now())

    async def _handle_gates(self, action: OpenGates | Recount, write: Write, is_wanted: Guard) -> None:
        services, error = self._mandate.services, None
        try:
            if isinstance(action, OpenGates):
                replies = await open_gates(services, self.workload.ref.namespace, action.pods, is_wanted)
                opened, refused, unsure, error = (
                    replies.opened,
                    replies.refused,
                    replies.unsure,
                    replies.error,
                )
                self._admit(
                    lambda each: after_gate_replies(each, opened=opened, refused=refused, unsure=unsure)
                )
            elif is_wanted():
                counts = await recount(services, self.workload, thorough=action.thorough)
                self._admit(lambda each: after_recount(each, *counts))
        except Exception as raised:
            error = raised
        self._end_side_write(write, error)

    async def _expire(self, write: Write, is_wanted: Guard) -> None:
        try:
            await self.workload.expire(is_wanted)
        except Exception as error:
            self._end_side_write(write, error)
        else:
            self._end_side_write(write, None)

    def _end_side_write(self, write: Write, error: Exception | None) -> None:
        services = self._mandate.services
        outcome = write.end(error, services.clock.now())
        if error is not None and not isinstance(error, KubeError):
            services.supervisor.report(error)
        elif outcome is not Outcome.WITHDRAWN and self.workload.is_readable:
            self._reporter.side_write_ended(error)
        self.workload.changed()

    def _admit(self, change: Callable[[Admission], Admission]) -> None:
        if self._history is not None and self._history.admission is not None:
            self._history = replace(self._history, admission=change(self._history.admission))

    async def _await_outcome(self, action: Resize, sending: Awaitable[None]) -> None:
        services, error = self._mandate.services, None
        try:
            await sending
        except Exception as raised:
            error = raised
        now = services.clock.now()
        outcome = self._write.end(error, now)
        services.metrics.writes.labels(outcome).inc()
        if error is None:
            services.metrics.write_duration.observe(now - action.decision.at)
            self._resized(action, now)
        elif not isinstance(error, KubeError):
            services.supervisor.report(error)
        elif outcome is Outcome.FAILED and self.workload.is_readable:
            self._reporter.write_failed(error)
        if self._removals and error is not None and not isinstance(error, Transient):
            self._removals.retract(action)
        self.workload.changed()

    def _resized(self, action: Resize, now: float) -> None:
        if self._history is not None:
            self._history = after_resize(self._history, action, now)
        self._size = action.size
        self._reporter.resized(action)
