"""Which targets are to be left alone, and why."""

from autoscaler.core.model.observation import Finding, JobPhase, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import PAUSED_ANNOTATION, Policy
from autoscaler.policy.annotations import Pause


def reason_to_leave_alone(policy: Policy, target: Target, other: Finding | None) -> Finding | None:
    """`other` is a reason that its way of running workers or its policy has."""
    if target.job.phase is JobPhase.FINISHED:
        return Finding(Reason.FINISHED, "the Job has finished")
    if True in (target.annotations.paused, target.annotations.all_paused):
        return Finding(Reason.PAUSED, how_to_resume(target, pause=True))
    if target.annotations.problems:
        # Whoever wrote it meant to take control, and we cannot tell how.
        return Finding(Reason.INVALID_ANNOTATION, "; ".join(target.annotations.problems))
    if target.deleting:
        return Finding(Reason.DELETING, "it is being deleted")
    return other or _job_reason(policy, target)


def how_to_resume(target: Target, pause: Pause) -> str:
    places = (
        (target.annotations.paused, f"the {PAUSED_ANNOTATION} annotation"),
        (target.annotations.all_paused, "paused from the operator's config"),
    )
    return f"remove {' and '.join(place for value, place in places if value == pause)} to resume"


def _job_reason(policy: Policy, target: Target) -> Finding | None:
    job = target.job
    if job.manager is not None:
        return Finding(Reason.MANAGED_ELSEWHERE, f"{job.manager} manages this Job; size it there")
    if job.phase is JobPhase.SUSPENDED and not job.is_queued:
        return Finding(Reason.SUSPENDED, "the Job is suspended; set spec.suspend to false to resume")
    if job.phase is JobPhase.FINISHING or job.remaining == 0:
        return Finding(Reason.FINISHING, "the Job is about to finish")
    if target.sealed:
        return Finding(
            Reason.SEALED,
            "a pod of this Job without completions has succeeded, so it starts no more; "
            "create a new Job for further work",
        )
    if policy.target.elastic and not (job.indexed and job.completions == target.size):
        return Finding(
            Reason.NOT_ELASTIC,
            "target.elastic needs an Indexed Job whose completions equal its parallelism",
        )
    return None
