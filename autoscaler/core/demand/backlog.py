"""Noticing items that no Job is left to take."""

from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason


def abandoned_backlog(observation: Observation, drafts: list[Draft], now: Now) -> None:
    """Given a queue whose targets are all left alone, report on the newest if none will work again."""
    queue = observation.queue
    if not isinstance(queue, Reading) or not queue.depth or not drafts:
        return
    if any(draft.stages[-1].reason not in (Reason.SEALED, Reason.FINISHED) for draft in drafts):
        return
    newest = max(drafts, key=lambda draft: draft.target.created_at)
    job = newest.target.job
    if job.from_cron and newest.stages[-1].reason is Reason.FINISHED:
        return  # The items wait for the next run.
    # The Job's time is rounded down to a second.
    if job.finished_at is not None and not now.sampled_since(queue, job.finished_at + 1 - now.wall_offset):
        return  # The reading may still count items that the last pods took.
    if newest.stages[-1].reason is Reason.SEALED:
        message = f"{queue.depth:g} items wait, and this Job starts no more pods; create a new Job"
        newest.conditions.append(Finding(Reason.SEALED_WITH_BACKLOG, message))
    else:
        message = f"{queue.depth:g} items wait, and this Job has finished; create a new Job"
        newest.conditions.append(Finding(Reason.FINISHED_WITH_BACKLOG, message))
