"""Telling pods that are on their way from pods that are not coming."""

from msgspec.structs import replace

from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers

# A healthy controller creates a pod within a second or two.
PATIENCE = 5.0
# The Job controller's longest back-off after a pod fails.
LONGEST_FAILURE_BACKOFF = 600.0
CRASH_LOOP = "CrashLoopBackOff"
# A container in a crash loop runs now and then, so it has recovered only once it has run this long.
RECOVERED_AFTER = 30.0


def note_stuck_workers(draft: Draft, now: Now) -> None:
    """Sets `draft.stuck`, and reports the cause."""
    target, count, history = draft.target, draft.count, draft.history
    if not target.workers.unschedulable and (not count.lacking or _follows_eviction(target)):
        if history.short_since is not None:
            draft.history = replace(history, short_since=None)
    elif history.short_since is None or count.arrivals > history.short_at:
        draft.history = replace(history, short_since=now.stamp, short_at=count.arrivals)
    since = draft.history.short_since
    if since is not None and now.reached(since + PATIENCE):
        draft.stuck = _why_lacking(target, count.lacking, now)
        draft.conditions.append(draft.stuck)
    if failing := _failing_pods(target.workers, now):
        pod, cause = min(failing)
        advice = "read its logs" if cause == CRASH_LOOP else "read its Events"
        message = f"{len(failing)} of {target.workers.active} pods cannot run: {pod} is in {cause}; {advice}"
        draft.conditions.append(Finding(Reason.PODS_FAILING, message))
        # One bad pod, or one bad node, says nothing of the next.
        if not target.workers.ready and 0 < target.workers.started <= len(failing):
            draft.stuck = draft.conditions[-1]


def _follows_eviction(target: Target) -> bool:
    """The Job controller pauses after one as after a failure, but nothing is wrong with the workers."""
    workers = target.workers
    is_last = bool(workers.setbacks) and workers.setbacks[-1].eviction is not None
    return is_last and target.job.runs_to_completion and not workers.terminating


def _why_lacking(target: Target, lacking: int, now: Now) -> Finding:
    workers = target.workers
    if workers.unschedulable:
        return Finding(
            Reason.UNSCHEDULABLE,
            f"{workers.unschedulable} pods fit on no node; add nodes, or check the pods' requests",
        )
    if workers.last_failure is not None and not now.reached(workers.last_failure + LONGEST_FAILURE_BACKOFF):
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


def _failing_pods(workers: Workers, now: Now) -> list[tuple[str, str]]:
    """Each with the cause."""
    return [
        (pod.name, pod.trouble or CRASH_LOOP)
        for pod in workers.pods
        if pod.trouble
        or (pod.restarted_at is not None and not now.reached(pod.restarted_at + RECOVERED_AFTER))
    ]


def stop_growth(draft: Draft) -> Stage | None:
    """Asking a Job for more would only store up a surge. Pending pods, though, are what brings new nodes."""
    stuck, current = draft.stuck, draft.count.current
    if stuck is None or stuck.reason is Reason.UNSCHEDULABLE or not draft.target.observed.workers_exit:
        return None
    return Stage(Step.CAPACITY, current, stuck.reason, stuck.message) if draft.workers > current else None
