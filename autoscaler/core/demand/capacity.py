"""Telling pods that are on their way from pods that are not coming."""

from msgspec.structs import replace

from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Finding, JobPhase, Target
from autoscaler.core.model.reasons import Reason

# A healthy controller creates a pod within a second or two.
PATIENCE = 5.0
# The Job controller's longest back-off after a pod fails.
LONGEST_FAILURE_BACKOFF = 600.0


def _uncreated(target: Target) -> int:
    job, workers = target.job, target.workers
    if not workers.known or (job.phase is JobPhase.RUNNING and job.started_at is None):
        return 0
    size = min(target.current, target.spec_size)
    if target.template is not None:
        size -= target.template.retrying + target.template.suspended
    expected = size if job.remaining is None else min(size, job.remaining)
    # A pod that has just succeeded is about to be replaced or counted. A template's has left its size.
    leaving = workers.uncounted_successes if target.template is None else 0
    return max(expected - workers.active - workers.gated - leaving, 0)


def track_shortfall(history: TargetHistory, target: Target, now: float) -> TargetHistory:
    if not _uncreated(target) and not target.workers.unschedulable:
        return history if history.short_since is None else replace(history, short_since=None)
    started = target.workers.started
    if target.template is not None and not target.workers.unschedulable:
        started = target.template.pods_created  # In a busy stream, some new Job is always without its pod.
    if history.short_since is None or started > history.short_at:
        return replace(history, short_since=now, short_at=started)
    return history


def blockage(history: TargetHistory, target: Target, now: float) -> Finding | None:
    if history.short_since is None or now - history.short_since < PATIENCE:
        return None
    workers, lacking = target.workers, _uncreated(target)
    if workers.unschedulable:
        return Finding(
            Reason.UNSCHEDULABLE,
            f"{workers.unschedulable} pods fit on no node; add nodes, or check the pods' requests",
        )
    if workers.last_failure is not None and now - workers.last_failure < LONGEST_FAILURE_BACKOFF:
        return Finding(
            Reason.FAILURE_BACKOFF,
            f"{lacking} pods are held back after a pod failed; read the failed pods' logs",
        )
    if not target.job.replaces_terminating and workers.terminating:
        return Finding(
            Reason.AWAITING_TERMINATION,
            f"{lacking} pods wait for terminating ones to end (podReplacementPolicy: Failed)",
        )
    return Finding(
        Reason.PODS_NOT_CREATED,
        f"{lacking} pods have not been created; look for a ResourceQuota or a FailedCreate Event",
    )


def failing_pods(target: Target) -> Finding | None:
    troubled = target.workers.troubled
    if not troubled:
        return None
    pod, cause = min(troubled)
    advice = "read its logs" if cause == "CrashLoopBackOff" else "read its Events"
    message = f"{len(troubled)} of {target.workers.active} pods cannot run: {pod} is in {cause}; {advice}"
    return Finding(Reason.PODS_FAILING, message)


def all_pods_fail(target: Target) -> bool:
    """One bad pod, or one bad node, says nothing of the next."""
    return not target.workers.ready and 0 < target.workers.started <= len(target.workers.troubled)


def stops_growth(blocked: Finding | None, target: Target) -> bool:
    """Asking a Job for more would only store up a surge. Pending pods, though, are what brings new nodes."""
    uncreated = blocked is not None and blocked.reason is not Reason.UNSCHEDULABLE
    return uncreated and target.runs_jobs
