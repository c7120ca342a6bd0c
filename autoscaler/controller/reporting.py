"""Events and log lines about targets. docs/reasons.md lists the Events."""

from enum import StrEnum

from autoscaler.controller.removals import Removal
from autoscaler.controller.runtime import Runtime
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import ObjectRef
from autoscaler.policy import Mode
from autoscaler.telemetry.reports import TargetReport
from autoscaler.telemetry.status import keep


class EventReason(StrEnum):
    """Besides these, each condition and policy problem is a Warning under its own reason."""

    SCALED_UP = "ScaledUp"
    SCALED_DOWN = "ScaledDown"
    DRY_RUN = "DryRun"
    WORK_INTERRUPTED = "WorkInterrupted"
    LEFT_AT_ZERO = "LeftAtZero"


def report_change(runtime: Runtime, ref: ObjectRef, report: TargetReport, decision: Decision) -> None:
    grew = decision.desired > decision.target.current
    report.scale_ups += grew
    report.scale_downs += not grew
    keep(report, decision, applied=True)
    runtime.log.info("scaled", **_fields(report, decision))
    if not decision.follows_cap:
        reason = EventReason.SCALED_UP if grew else EventReason.SCALED_DOWN
        runtime.events.record(ref, "Normal", reason, _describe(decision))


def report_dry_run(runtime: Runtime, ref: ObjectRef, report: TargetReport, decision: Decision) -> None:
    runtime.log.info("would scale", **_fields(report, decision))
    if not decision.follows_cap:
        runtime.events.record(ref, "Normal", EventReason.DRY_RUN, f"would set {_describe(decision)}")


def report_condition(runtime: Runtime, ref: ObjectRef, report: TargetReport, finding: Finding) -> None:
    runtime.log.warning(
        "needs attention", **_names(report), reason=finding.reason.value, message=finding.message
    )
    runtime.events.record(ref, "Warning", finding.reason, finding.message)


def report_removal(runtime: Runtime, ref: ObjectRef, report: TargetReport, removal: Removal) -> None:
    report.removed_pods += 1
    if removal.was_idle:
        return
    report.interrupted_pods += 1
    if removal.mode is not Mode.IMMEDIATE:
        message = f"a shrink removed the started pod {removal.pod}, which mode {removal.mode} meant to keep"
        runtime.log.warning("work interrupted", **_names(report), pod=removal.pod, mode=removal.mode.value)
        runtime.events.record(ref, "Warning", EventReason.WORK_INTERRUPTED, message)


def report_left_at_zero(runtime: Runtime, ref: ObjectRef, report: TargetReport) -> None:
    message = f"policy {report.policy} no longer applies, and nothing will scale this up from 0"
    runtime.log.warning("left at zero", **_names(report))
    runtime.events.record(ref, "Warning", EventReason.LEFT_AT_ZERO, message)


def _describe(decision: Decision) -> str:
    field = "replicas" if decision.target.job is None else "parallelism"
    text = f"{field} {decision.target.current} -> {decision.desired} ({decision.reason}): {decision.message}"
    # Being parked is routine, so it is told with the change and has no Warning of its own.
    parked = [condition.message for condition in decision.conditions if condition.reason is Reason.PARKED]
    return "; ".join([text, *parked])


def _names(report: TargetReport) -> dict[str, object]:
    return {"namespace": report.namespace, "kind": report.kind, "name": report.name, "policy": report.policy}


def _fields(report: TargetReport, decision: Decision) -> dict[str, object]:
    queue, target = decision.demand.queue, decision.target
    return _names(report) | {
        "from": target.current,
        "to": decision.desired,
        "reason": decision.reason.value,
        "message": decision.message,
        "depth": queue.depth if isinstance(queue, Reading) else None,
        "in_flight": queue.in_flight if isinstance(queue, Reading) else None,
        "started": target.workers.started,
        "remaining_completions": decision.demand.bounds.cap,
        "stages": " ".join(f"{stage.step}={stage.workers}" for stage in decision.stages),
    }
