"""What has become of each of a template's Jobs, from two watches that report in no order.

A Job stops counting as a worker in the same pass in which its exit is noted, and not while it has a pod that
may be at work.
"""

from collections import defaultdict
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from autoscaler.core.demand import capacity
from autoscaler.core.model.job_controller import CALM_AFTER
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Target
from autoscaler.core.model.workers import END_TIME, Finish, PodFacts
from autoscaler.core.ways.launched.model import Template, WorkerJob

# A pod that outlasts its grace period by this much is on a node that no longer answers.
OVERDUE_AFTER = 30.0


class State(Enum):
    """Where a Job is that counts towards `max`."""

    UNDER_WAY = auto()  # It has a pod that runs, or may be about to.
    NEW = auto()  # The Job controller has yet to make its pod.
    QUEUED = auto()  # Kueue has yet to admit it.
    SUSPENDED = auto()  # By a person.
    RETRYING = auto()  # Between a failed pod and its next.
    REFUSED = auto()  # The Job controller has tried to make its pod.
    CANNOT_RUN = auto()  # Its pod fits on no node, or none of its containers can run.
    LOST = auto()  # Its pod should have gone by now.


class Census(NamedTuple):
    """A template's Jobs by their state, and its target as they make it."""

    target: Target
    jobs: dict[State, list[WorkerJob]]


def take_census(target: Target, template: Template, now: Now) -> Census:
    jobs: dict[State, list[WorkerJob]] = defaultdict(list)
    if not template.jobs:
        return Census(target, jobs)
    workers, size, unseen_exits = target.workers, 0, []
    # A terminating pod works on through its grace period, and its Job may wait for it before making the next.
    unfinished = {job.uid for job in template.jobs if job.ended_at is None} if workers.leaving else ()
    leaving = [pod for pod in workers.leaving if pod.running_since is not None or pod.owner in unfinished]
    lost = {pod.owner for pod in leaving if now.reached((pod.gone_by or 0.0) + OVERDUE_AFTER)}
    pods = [*workers.pods, *(pod for pod in leaving if pod.owner not in lost)]
    pods_of = defaultdict(list)
    for pod in pods:
        pods_of[pod.owner].append(pod)
    failed = {end.owner: end.at for end in workers.finishes if not end.succeeded}
    succeeded = {end.owner for end in workers.finishes if end.succeeded}
    evicted = {each.owner for each in workers.setbacks if each.eviction}
    for job in template.jobs:
        own = pods_of.get(job.uid, [])
        if job.uid in lost and not own:
            size += 1
            jobs[State.LOST].append(job)
        elif own or (job.ended_at is None and job.uid not in succeeded):
            size += max(len(own), 1)
            jobs[_state(job, own, failed.get(job.uid), now)].append(job)
        elif job.ended_at is not None and not job.withdrawn:
            seen_exits = succeeded if job.succeeded else failed
            if job.uid not in seen_exits:
                unseen_exits.append(Finish(job.ended_at, None, job.succeeded, evicted=job.uid in evicted))
    workers = replace(
        workers.with_pods(pods, 0) if workers.leaving else workers,
        finishes=tuple(sorted((*workers.finishes, *unseen_exits), key=END_TIME)),
        last_failure=None,  # One Job's back-off holds up no other.
    )
    return Census(replace(target, size=size, workers=workers), jobs)


def _state(job: WorkerJob, pods: list[PodFacts], failed_at: float | None, now: Now) -> State:
    if pods:
        cannot_run = job.ended_at is None and all(_cannot_run(pod, now) for pod in pods)
        return State.CANNOT_RUN if cannot_run else State.UNDER_WAY
    if job.suspended:
        return State.SUSPENDED if job.queue is None else State.QUEUED
    # A Job's status may stand still through a back-off, so one that has not ended with its pod is in one.
    retries = job.has_failed_pod or (failed_at is not None and now.reached(failed_at + CALM_AFTER))
    patience = capacity.LONGEST_FAILURE_BACKOFF if retries else capacity.PATIENCE
    if job.podless_since is not None and now.reached(job.podless_since + patience):
        return State.REFUSED
    return State.RETRYING if retries else State.NEW


def _cannot_run(pod: PodFacts, now: Now) -> bool:
    if pod.unschedulable:
        return now.reached(pod.created_at + capacity.PATIENCE)
    return pod.crashed or (pod.running_since is None and bool(pod.trouble or pod.refusal))
