"""Which targets are to be left alone, and why."""

from msgspec.structs import replace

from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Finding, JobPhase, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import PAUSED_ANNOTATION, Policy

FIRST_BACKOFF = 15.0
LONGEST_BACKOFF = 600.0
FORGET_REVERTS_AFTER = 2 * LONGEST_BACKOFF


def reason_to_leave_alone(policy: Policy, target: Target, policy_hold: Finding | None) -> Finding | None:
    if target.job.phase is JobPhase.FINISHED:
        return Finding(Reason.FINISHED, "the Job has finished")
    if target.annotations.paused:
        return Finding(Reason.PAUSED, f"remove the {PAUSED_ANNOTATION} annotation to resume")
    if target.annotations.problems:
        # Whoever wrote it meant to take control, and we cannot tell how.
        return Finding(Reason.INVALID_ANNOTATION, "; ".join(target.annotations.problems))
    if target.deleting:
        return Finding(Reason.DELETING, "it is being deleted")
    if target.hpa is not None and not policy.dry_run:  # A dry run may shadow an HPA.
        message = f"HorizontalPodAutoscaler {target.hpa} also scales it; delete that, or the policy"
        return Finding(Reason.HPA_CONFLICT, message)
    if target.unreadable is not None:
        return Finding(Reason.TARGET_UNREADABLE, target.unreadable)
    if target.template is not None and target.template.problem is not None:
        return Finding(Reason.INVALID_TEMPLATE, target.template.problem)
    return policy_hold or _job_reason(policy, target)


def _job_reason(policy: Policy, target: Target) -> Finding | None:
    job = target.job
    if job.manager is not None:
        return Finding(Reason.MANAGED_ELSEWHERE, f"{job.manager} manages this Job; size it there")
    if job.phase is JobPhase.SUSPENDED:
        return Finding(Reason.SUSPENDED, "the Job is suspended; set spec.suspend to false to resume")
    if job.phase is JobPhase.FINISHING or job.remaining == 0:
        return Finding(Reason.FINISHING, "the Job is about to finish")
    if target.sealed:
        return Finding(
            Reason.SEALED,
            "a pod of this Job without completions has succeeded, so it starts no more; "
            "create a new Job for further work",
        )
    if policy.target.elastic and not (job.indexed and job.completions == target.current):
        return Finding(
            Reason.NOT_ELASTIC,
            "target.elastic needs an Indexed Job whose completions equal its parallelism",
        )
    return None


def count_reverts(history: TargetHistory, current: int, now: float) -> TargetHistory:
    if history.written is not None and history.written != current:
        return replace(history, written=None, reverts=history.reverts + 1, reverted_at=now)
    if history.reverts and now - history.reverted_at >= FORGET_REVERTS_AFTER:
        return replace(history, reverts=0)
    return history


def contest(history: TargetHistory) -> tuple[Finding, float] | None:
    """After repeated reverts: what to report, and when to try again. One change by hand is no contest."""
    if history.reverts < 2:
        return None
    pause = min(FIRST_BACKOFF * 2 ** min(history.reverts - 2, 10), LONGEST_BACKOFF)
    message = (
        f"another writer has undone our change {history.reverts} times, so we wait {pause:g}s between tries; "
        "make it ignore this field"
    )
    return Finding(Reason.CONTESTED, message), history.reverted_at + pause
