"""Which of a template's Jobs are workers, from what two watches report of them and their pods in no order.

A Job stops counting as a worker in the same pass in which its exit is noted, whichever watch tells first.
"""

from typing import NamedTuple

from msgspec.structs import replace

from autoscaler.core.model.observation import Target
from autoscaler.core.model.workers import END_TIME, Finish
from autoscaler.core.ways.launched.model import Template


class JobCount(NamedTuple):
    """A template's target with only the Jobs that are workers, and those of them that are due no pod."""

    target: Target
    retrying: int = 0  # Between a failed pod and their next.
    suspended: int = 0  # They wait to be admitted, by Kueue for instance.


def count_jobs(target: Target, template: Template) -> JobCount:
    if not template.jobs:
        return JobCount(target)
    workers, size, retrying, suspended = target.workers, target.size, 0, 0
    pod_lives = {pod.owner for pod in workers.pods}
    pod_cannot_run = {pod.owner for pod in workers.pods if pod.trouble}
    pod_ended = {end.owner for end in workers.finishes}
    pod_succeeded = {end.owner for end in workers.finishes if end.succeeded}
    leaving, unseen_exits = set(), []
    for job in template.jobs:
        uid = job.uid
        if job.ended_at is not None:
            is_seen = uid in pod_succeeded if job.succeeded else uid in pod_ended and uid not in pod_lives
            if not is_seen:
                unseen_exits.append(Finish(job.ended_at, None, job.succeeded))
            if not job.succeeded:
                leaving.add(uid)  # A deleted Job's pods hold their units beside its successor's.
            continue
        between_pods = job.has_failed_pod and uid not in pod_lives
        if uid in pod_succeeded:  # The Job says so only a second or two later.
            size -= 1
        elif job.revision not in (None, template.revision) and (between_pods or uid in pod_cannot_run):
            size -= 1  # Or it would keep a mended template's Jobs from starting.
            leaving.add(uid)
        else:
            retrying += between_pods
            suspended += job.suspended
    if not leaving.isdisjoint(pod_lives):
        staying = [pod for pod in workers.pods if pod.owner not in leaving]
        workers = workers.with_pods(staying, workers.terminating + len(workers.pods) - len(staying))
    finishes = tuple(sorted((*workers.finishes, *unseen_exits), key=END_TIME))
    workers = replace(workers, finishes=finishes, last_failure=None)  # One Job's back-off holds up no other.
    return JobCount(replace(target, size=size, workers=workers), retrying, suspended)
