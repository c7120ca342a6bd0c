"""Launched Jobs that do not run: saying why, launching few more like them, and giving up their places.

Such a Job may get its pod at any moment, so it counts towards every limit until it has been withdrawn. Only
then does its item get another Job. No Job is withdrawn that has a container running.
"""

from autoscaler.core.demand import capacity, stuck_pods
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.launched.jobs import Census, State
from autoscaler.core.ways.launched.model import Template, WorkerJob

# Enough waiting Jobs to use what comes free at once: this many, or this part of those under way.
FEW_WAITING = 3
WAITING_DIVISOR = 4

_WARNINGS = {
    State.REFUSED: (
        Reason.PODS_NOT_CREATED,
        "have no pod; look for a FailedCreate Event on {job.name}, from a quota or an admission rule",
    ),
    State.SUSPENDED: (Reason.SUSPENDED, "are suspended, and hold no item; resume or delete {job.name}"),
    State.RETRYING: (Reason.FAILURE_BACKOFF, "wait to replace a failed pod; backoffLimit 0 would end them"),
    State.LOST: (
        Reason.AWAITING_TERMINATION,
        "have a pod that has outlasted its grace period; check the node of {job.name}'s pod",
    ),
    State.QUEUED: (
        Reason.WAITING_FOR_QUOTA,
        "wait for Kueue to admit them to the queue {job.queue}; check that it exists, and its quota",
    ),
}


def report_obstacles(draft: Draft, census: Census, now: Now) -> None:
    for state, (reason, text) in _WARNINGS.items():
        jobs = census.jobs[state]
        if state is State.QUEUED:  # Every Job is, for a moment.
            jobs = [job for job in jobs if now.reached(job.created_at + capacity.PATIENCE)]
        if jobs and all(each.reason is not reason for each in draft.conditions):
            draft.conditions.append(Finding(reason, f"{len(jobs)} Jobs {text.format(job=jobs[0])}"))


def warning_of(draft: Draft) -> Finding | None:
    """Why its Jobs get no running pod."""
    causes = (Reason.PODS_NOT_CREATED, Reason.PODS_NOT_STARTING, Reason.PODS_FAILING)
    return next((each for each in draft.conditions if each.reason in causes), None)


def count_inert(census: Census, template: Template) -> int:
    """The Jobs without a pod whose items are better given to another Job."""
    retrying = [job for job in census.jobs[State.RETRYING] if _is_outdated(job, template)]
    not_ours = [job for job in census.jobs[State.REFUSED] if job.revision is None]  # Never withdrawn.
    return len(census.jobs[State.SUSPENDED]) + len(census.jobs[State.LOST]) + len(retrying) + len(not_ours)


def keep_few_waiting(draft: Draft, census: Census, template: Template) -> Stage | None:
    jobs = census.jobs
    if jobs[State.REFUSED]:
        waiting, step = [*jobs[State.REFUSED], *jobs[State.NEW], *jobs[State.QUEUED]], Step.BRAKE
    elif template.queue is not None or jobs[State.QUEUED]:
        waiting, step = jobs[State.QUEUED], Step.QUOTA
    else:
        return None
    room = max(FEW_WAITING, len(jobs[State.UNDER_WAY]) // WAITING_DIVISOR) - len(waiting)
    most = draft.count.current + max(room, 0)
    if draft.workers <= most:
        return None
    message = f"{draft.workers} wanted; more are launched as the {len(waiting)} waiting Jobs get their pods"
    return Stage(step, most, Reason.GROWING, message)


def overdue_jobs(draft: Draft, census: Census, withdrawals: int, now: Now) -> list[WorkerJob]:
    """Those that have been stuck for so long that another Job may fare better. The pauses double."""
    pause = min(stuck_pods.REPLACE_AFTER * 2 ** min(withdrawals, 10), stuck_pods.LONGEST_REPLACEMENT_PAUSE)
    stuck = [*census.jobs[State.REFUSED], *_with_stuck_pods(draft, census)]
    return [job for job in stuck if job.revision is not None and now.reached(job.created_at + pause)]


def jobs_in_the_way(draft: Draft, census: Census, template: Template) -> list[WorkerJob]:
    """Those that a mended template, or another target of the budget, needs the place of."""
    jobs, share = census.jobs, draft.share
    stuck = [*jobs[State.REFUSED], *jobs[State.CANNOT_RUN], *_with_stuck_pods(draft, census)]
    unwanted = [job for job in stuck if _is_outdated(job, template)]
    unwanted += [
        job for job in jobs[State.QUEUED] if _is_outdated(job, template) and job.queue != template.queue
    ]
    if share is not None and share.recalled:
        others = dict.fromkeys((*unwanted, *stuck, *jobs[State.QUEUED][::-1], *jobs[State.SUSPENDED]))
        launched = [job for job in others if job.revision is not None]
        unwanted += launched[: max(draft.count.current - share.entitled, 0)]
    return unwanted


def _with_stuck_pods(draft: Draft, census: Census) -> list[WorkerJob]:
    owners = {pod.owner for pod in draft.stuck_pods if pod.running_since is None}
    if owners:
        owners -= {pod.owner for pod in draft.target.workers.pods if pod.running_since is not None}
    jobs = (*census.jobs[State.UNDER_WAY], *census.jobs[State.CANNOT_RUN]) if owners else ()
    return [job for job in jobs if job.uid in owners and job.ended_at is None]


def _is_outdated(job: WorkerJob, template: Template) -> bool:
    return job.revision not in (None, template.revision)
