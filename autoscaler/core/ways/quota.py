"""Sizing a Job whose pods start only once Kueue has admitted them.

Kueue admits a rise of `parallelism` whole or not at all, and does not say how much would fit. So the Job
asks for a bounded step, and halves a step that is not admitted. The last, of one pod, keeps its place in
Kueue's queue. What was admitted is read from the pods: Kueue never releases more than that at once.

Kueue also evicts a Job whose pods stay short of Ready (`waitForPodsReady`), and it does not look again
while a step waits. So a step begins only once the Job's status has shown enough Ready pods for a while.
"""

from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.history import Quota
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.reasons import Reason

# With quota to spare, Kueue releases a pod within a second.
ADMITTED_WITHIN = 5.0
# For Kueue to read the same status as we did.
READY_FOR = 2.0
# Half of Kueue's default timeout, so that the Warning comes before the eviction.
READY_WITHIN = 900.0
# A step is at most this, or as much again as the Job has.
STEP = 20


def follow_quota(known: Quota | None, target: Target, released: int, now: Now) -> Quota:
    """`released` are the places of the Job's size that Kueue has let pods fill."""
    size, job = target.size, target.job
    is_held = bool(target.workers.held) or (job.is_queued and size > 0)
    known = known or Quota(size, released if is_held else size)
    admitted = size if released > known.admitted else min(known.admitted, size)
    if job.is_queued:
        admitted = 0
    refused = known.refused if known.refused is not None and known.refused > admitted else None

    # When a pod ends, Kueue releases one of the step in its place. That does not end the step's wait.
    held_since = known.held_since
    if size != known.size or admitted > known.admitted or (admitted == size and not is_held):
        held_since = None
    if is_held and held_since is None:
        held_since = now.stamp
    if is_held and held_since is not None and now.reached(held_since + ADMITTED_WITHIN):
        admitted = min(admitted, released + len(target.workers.unacknowledged))
        refused = size if admitted < size else refused

    needed = size if job.completions is None else min(size, job.completions)
    is_ready = admitted == size and job.ready + job.succeeded >= needed  # As Kueue counts them.
    is_same = (size, admitted, is_ready) == (known.size, known.admitted, known.is_ready)
    since = known.since if is_same and known.since is not None else now.stamp
    return Quota(size, admitted, refused, held_since, is_ready, since)


def within_quota(draft: Draft, quota: Quota, now: Now) -> Stage | None:
    """Also reports the wait."""
    wanted, size, admitted, refused = draft.workers, quota.size, quota.admitted, quota.refused
    if wanted <= admitted:
        return None
    assert quota.since is not None
    most = admitted + (max(STEP, admitted) if refused is None else max((refused - admitted) // 2, 1))
    reason, message = Reason.GROWING, f"{wanted} wanted; it grows in steps, each of which Kueue has to admit"
    if admitted < size:
        most = size if refused is None else min(most, size)
    elif not quota.is_ready:
        most = size
        message = f"{wanted} wanted; Kueue is asked for more once all {size} pods are Ready"
        if now.reached(quota.since + READY_WITHIN):
            reason, message = Reason.WAITING_FOR_QUOTA, f"{message}; find out why they are not"
    elif not now.reached(quota.since + READY_FOR):
        most = size
    if refused is not None and wanted >= refused and reason is Reason.GROWING:
        reason, message = Reason.WAITING_FOR_QUOTA, _about_the_wait(draft, wanted, admitted)
    if reason is Reason.WAITING_FOR_QUOTA:
        draft.conditions.append(Finding(reason, message))
    return Stage(Step.QUOTA, most, reason, message) if most < wanted else None


def _about_the_wait(draft: Draft, wanted: int, admitted: int) -> str:
    name = draft.target.job.quota_queue
    queue = f"Kueue's queue {name}" if name else "Kueue"
    advice = "raise its quota" if admitted else "check that the queue exists and has quota"
    return f"{wanted} wanted, and {queue} has admitted {admitted}; {advice}, or read the Job's Workload"
