"""What the ways that resize a Job have in common.

A sync reads `parallelism` once and then creates its pods, by default 20 a second. A lower size does not stop
it: the pods start, and the next sync deletes them. So in mode drain a Job grows in steps.
"""

from msgspec.structs import replace

from autoscaler.core.headline import what_remains
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.decision import Decision, Stage, Step
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.idle import IdleFloor, by_in_flight, lowest_of
from autoscaler.core.ways.quota import follow_quota, within_quota
from autoscaler.core.ways.resizing import Resizing
from autoscaler.policy import Mode

# A second's work at the default rate, or in a large Job this part of its pods.
SMALLEST_STEP = 20
STEP_DIVISOR = 4


class ResizedJob(Resizing):
    """A Job whose `parallelism` we write."""

    _kept_pods = 0  # Those that fill a place, and that we alone keep from starting.
    _when_parked = "the Job is at parallelism 0"

    @property
    def _held_pods(self) -> int:
        """Those that fill a place, and that anyone keeps from starting."""
        return self._kept_pods + self.target.workers.held

    def count(self, hold: Finding | None) -> Count:
        return self._count(self.target.size, hold)

    def restrain(self, draft: Draft) -> None:
        target, job, quota = self.target, self.target.job, draft.history.quota
        if job.quota_queue is None or draft.left_alone or self.policy.dry_run:
            return
        if target.workers.known:
            ended = job.succeeded + job.failed_indexes if self.policy.target.elastic else 0
            quota = follow_quota(quota, target, target.workers.active + self._kept_pods + ended, self.now)
            draft.history = replace(draft.history, quota=quota)
            draft.add(within_quota(draft, quota, self.now))
        elif draft.workers > target.size:
            message = f"{draft.workers} wanted, but the pods, which show what Kueue admits, cannot be watched"
            draft.add(Stage(Step.QUOTA, target.size, Reason.PODS_UNKNOWN, message))

    def step(self, draft: Draft) -> None:
        if draft.left_alone:
            return
        if self._is_paced():
            draft.add(self._growth_step(draft.workers))
        super().step(draft)
        if not draft.workers:
            draft.conditions.append(Finding(Reason.PARKED, f"{self._when_parked} and {what_remains(draft)}"))

    def _count(self, current: int, hold: Finding | None) -> Count:
        target, workers, job = self.target, self.target.workers, self.target.job
        # A pod that has just succeeded is about to be replaced or counted.
        active, succeeded, lacking = workers.active, workers.uncounted_successes, 0
        if workers.known and job.started_at is not None:
            lacking = max(
                self._within_cap(min(current, target.size)) - active - self._held_pods - succeeded, 0
            )
        if hold is not None:
            in_use = active
        else:
            in_use = max(current - succeeded, min(active, current)) if workers.known else current
        return Count(current, lacking, workers.started, None if self.policy.target.elastic else in_use)

    def _within_cap(self, size: int) -> int:
        remaining = self.target.job.remaining
        return size if remaining is None else min(size, remaining)

    def _is_paced(self) -> bool:
        return self.observation.creates_slowly and self.policy.mode is Mode.DRAIN and not self.policy.dry_run

    def _filled_places(self) -> int:
        """Finished pods that the Job controller has yet to replace fill theirs too."""
        workers = self.target.workers
        return workers.active + self._held_pods + len(workers.unacknowledged)

    def _growth_step(self, wanted: int) -> Stage | None:
        size = self.target.size
        if wanted <= size:
            return None
        pods = self._filled_places()
        reach = pods + max(SMALLEST_STEP, pods // STEP_DIVISOR)
        if wanted <= reach:
            return None
        message = (
            f"{wanted} wanted; it grows in steps, each once the Job controller has made the last one's pods"
        )
        return Stage(
            Step.PACE, size if pods < self._within_cap(size) else max(reach, size), Reason.GROWING, message
        )

    def _floor(self, draft: Draft) -> Stage | None:
        job, current = self.target.job, draft.count.current
        if not self.policy.target.elastic or draft.workers >= current:
            return super()._floor(draft)
        ended = job.succeeded + job.failed_indexes + len(self.target.workers.unacknowledged)
        message = f"{ended} indexes have ended, and with no more than that the Job would be marked complete"
        return Stage(Step.FLOOR, min(ended + 1, current), Reason.ELASTIC_FLOOR, message)

    def _idle_floor(self, queue: Reading | Missing | None) -> IdleFloor:
        target, workers = self.target, self.target.workers
        floor = by_in_flight(self.policy, queue, target)
        # With a place to fill, it may have started a pod that we have not seen.
        if workers.active + workers.held != target.size:
            return floor
        # A pod that cannot start holds no item, and a Job sheds such pods first.
        stuck = workers.unschedulable + sum(
            pod.running_since is None and bool(pod.trouble) for pod in workers.pods
        )
        return lowest_of(floor, IdleFloor(workers.active - stuck))

    def _resize(self, decision: Decision) -> Resize:
        resize = super()._resize(decision)
        # A drain step races the Job controller, and so does the taking back of one.
        return replace(resize, urgent=resize.protects or decision.stages[-1].step is Step.FLOOR)
