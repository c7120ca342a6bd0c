"""Events, log lines and the status of one target. docs/reasons.md lists the Events."""

from enum import StrEnum

from autoscaler.controller.reconcile.active_policy import ActivePolicy
from autoscaler.controller.reconcile.removals import Removal
from autoscaler.core.model.actions import SizeChange
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import whole
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Setback
from autoscaler.core.ways.gated.model import GATE
from autoscaler.kube import ObjectRef
from autoscaler.policy import Mode
from autoscaler.telemetry.meters import counts_the_same
from autoscaler.telemetry.reports import TargetReport
from autoscaler.telemetry.status import keep, keep_change
from autoscaler.telemetry.waits import wait_of

# A target that a new leader finds within this time was its predecessor's.
_INHERITED_WITHIN = 60.0


class EventReason(StrEnum):
    """The Events' own reasons. Each condition and policy problem is a Warning under its reason too."""

    SCALED_UP = "ScaledUp"
    SCALED_DOWN = "ScaledDown"
    DRY_RUN = "DryRun"
    WORK_INTERRUPTED = "WorkInterrupted"
    WORKER_EVICTED = "WorkerEvicted"
    SHRUNK_BY_ANOTHER_WRITER = "ShrunkByAnotherWriter"
    LEFT_AT_ZERO = "LeftAtZero"
    LEFT_GATED = "LeftGated"
    JOBS_WITHDRAWN = "JobsWithdrawn"
    PROTECTION_CHANGED = "ProtectionChanged"


class Reporter:
    """The writer of one target's `TargetReport`, which telemetry reads."""

    __slots__ = ("_active", "_has_moved", "_held_since", "_ref", "_warned", "report")

    def __init__(self, ref: ObjectRef, active: ActivePolicy) -> None:
        self._ref = ref
        self._warned: tuple[Reason, ...] = ()
        self.report = TargetReport(ref.namespace, ref.resource.kind, ref.name, active.name)
        self._active, self._has_moved = active, False
        self._held_since = active.services.clock.now()

    def move_to(self, active: ActivePolicy) -> None:
        if active.name != self.report.policy:
            self.retire()
            self._has_moved = True
            self._held_since = active.services.clock.now()
        self._active, self.report.policy = active, active.name

    def retire(self) -> None:
        """Its policy holds it no longer."""
        clock = self._active.services.clock
        self._active.services.metrics.meters.retire(
            self.report.label_text, self._ref.uid, clock.now() + clock.wall_offset()
        )

    def forget(self) -> None:
        """The counts begin again, or they would be added a second time to those of the leaders in between."""
        report, self._warned = self.report, ()
        report.decision = report.write_failure = report.side_failure = report.wait = None
        report.scale_ups = report.scale_downs = report.removed_pods = report.interrupted_pods = 0
        report.failed_pods = report.evicted_pods = 0

    def decided(self, decision: Decision) -> None:
        report, dry_run = self.report, decision.policy.dry_run
        previous, report.wait, report.decision = report.decision, wait_of(decision), decision
        if previous is None or not counts_the_same(previous, decision) or self._has_moved:
            self._count(decision)
        if (before := decision.current if previous is None else previous.desired) != decision.desired:
            keep_change(report, decision, before)
        resized = previous is None or previous.desired != decision.desired
        if previous and previous.summary.way != decision.summary.way:
            message = f"it was {previous.summary.way}, and is now scaled as {decision.summary.way}"
            self._active.services.events.record(self._ref, "Normal", EventReason.PROTECTION_CHANGED, message)
        # A change is kept when it has been applied.
        if (
            previous
            and (resized or previous.reason != decision.reason)
            and (dry_run or not decision.changes_target or decision.summary.needs_no_write)
        ):
            keep(report, decision, applied=False, resized=resized)
        if dry_run and resized and decision.changes_target:
            self._tell_change("would scale", EventReason.DRY_RUN, "would set ", decision, decision.desired)
        if dry_run or not decision.changes_target:
            report.write_failure = None
        if decision.conditions or self._warned:
            for condition in decision.conditions:
                if condition.reason not in self._warned and condition.reason is not Reason.PARKED:
                    self._warn(condition)
            self._warned = tuple(condition.reason for condition in decision.conditions)

    def resized(self, resize: SizeChange) -> None:
        report, grew = self.report, resize.size > resize.before
        if resize.is_routine:
            report.write_failure = None
            self._active.services.log.debug(
                "replaced", **self._names(), **_fields(resize.decision, resize.size)
            )
            return
        report.scale_ups += grew
        report.scale_downs += not grew
        report.write_failure = None
        keep(report, resize.decision, applied=True)
        reason = EventReason.SCALED_UP if grew else EventReason.SCALED_DOWN
        self._tell_change("scaled", reason, "", resize.decision, resize.size)

    def write_failed(self, error: Exception) -> None:
        self._active.services.metrics.errors.labels("write").inc()
        failure = Finding(Reason.WRITE_FAILED, str(error))
        if self.report.write_failure is None:
            self._warn(failure)
        self.report.write_failure = failure

    def side_write_ended(self, error: Exception | None) -> None:
        failure = None if error is None else Finding(Reason.WRITE_FAILED, str(error))
        if failure is not None:
            self._active.services.metrics.errors.labels("write").inc()
            if self.report.side_failure is None:
                self._warn(failure)
        self.report.side_failure = failure

    def withdrew(self, jobs: list[str]) -> None:
        services = self._active.services
        message = f"{len(jobs)} Jobs that did not run, such as {jobs[0]}, were ended to free their places"
        services.log.info("withdrew", **self._names(), message=message)
        services.events.record(self._ref, "Normal", EventReason.JOBS_WITHDRAWN, message)

    def removed_by_another(self, field: str, before: int, after: int) -> None:
        message = (
            f"another writer lowered {field} from {before} to {after}, which removed started pods; "
            f"kubectl apply and GitOps tools do that if the manifest sets {field}"
        )
        if self._active.may_warn():
            self._tell_warning(
                "work interrupted", EventReason.SHRUNK_BY_ANOTHER_WRITER, message, {"message": message}
            )

    def removed(self, removal: Removal) -> None:
        self.report.removed_pods += 1
        self.report.interrupted_pods += not removal.was_idle
        if not removal.was_idle and removal.mode is not Mode.IMMEDIATE:
            message = (
                f"a shrink removed the started pod {removal.pod}, which mode {removal.mode} meant to keep"
            )
            fields = {"pod": removal.pod, "mode": removal.mode.value}
            self._tell_warning("work interrupted", EventReason.WORK_INTERRUPTED, message, fields)

    def left_at_zero(self) -> None:
        message = f"policy {self.report.policy} no longer applies, and nothing will scale this up from 0"
        self._tell_warning("left at zero", EventReason.LEFT_AT_ZERO, message, {})

    def left_gated(self) -> None:
        message = (
            f"policy {self.report.policy} no longer applies, and nothing will open this Job's {GATE} gates"
        )
        self._tell_warning("left gated", EventReason.LEFT_GATED, message, {})

    def _count(self, decision: Decision) -> None:
        services, report = self._active.services, self.report
        self._has_moved = False
        meters, since = services.metrics.meters, self._held_since + decision.wall_offset
        if (
            meters.since is not None
            and self._held_since < (services.role.took_over_at or 0) + _INHERITED_WITHIN
        ):
            since = meters.since
        for setback in meters.follow(report.label_text, decision, report.wait, since):
            if setback.eviction is None:
                report.failed_pods += 1
            else:
                self._evicted(setback)

    def _evicted(self, setback: Setback) -> None:
        self.report.evicted_pods += 1
        message = (
            f"the cluster took away the pod {setback.pod} ({setback.eviction}), which counts as no failure "
            "here; a PodDisruptionBudget makes a node's drain wait for workers"
        )
        if self._active.may_warn():
            fields = {"pod": setback.pod, "reason": setback.eviction or ""}
            self._tell_warning("worker evicted", EventReason.WORKER_EVICTED, message, fields)

    def _warn(self, finding: Finding) -> None:
        if self._active.may_warn():
            fields = {"reason": finding.reason.value, "message": finding.message}
            self._tell_warning("needs attention", finding.reason, finding.message, fields)

    def _tell_warning(self, event: str, reason: str, message: str, fields: dict[str, str]) -> None:
        services = self._active.services
        services.log.warning(event, **self._names(), **fields)
        services.events.record(self._ref, "Warning", reason, message)

    def _tell_change(
        self, event: str, reason: EventReason, prefix: str, decision: Decision, size: int
    ) -> None:
        services = self._active.services
        services.log.info(event, **self._names(), **_fields(decision, size))
        if not decision.follows_cap(size):
            services.events.record(self._ref, "Normal", reason, prefix + _describe(decision, size))

    def _names(self) -> dict[str, str]:
        report = self.report
        return {
            "namespace": report.namespace,
            "kind": report.kind,
            "name": report.name,
            "policy": report.policy,
        }


def _describe(decision: Decision, size: int) -> str:
    target = decision.target
    text = f"{decision.summary.size_field} {target.size} -> {size} ({decision.reason}): {decision.message}"
    # Being parked is routine, so it is told with the change and has no Warning of its own.
    parked = [condition.message for condition in decision.conditions if condition.reason is Reason.PARKED]
    return "; ".join([text, *parked])


def _fields(decision: Decision, size: int) -> dict[str, object]:
    queue, target = whole(decision.queue), decision.target
    return {
        "from": target.size,
        "to": size,
        "reason": decision.reason.value,
        "message": decision.message,
        "depth": queue and queue.depth,
        "in_flight": queue and queue.in_flight,
        "started": target.workers.started,
        "remaining_completions": decision.bounds.cap,
        "stages": " ".join(f"{stage.step}={stage.workers}" for stage in decision.stages),
    }
