"""What the rules for launching observe, remember and do."""

import math
from typing import ClassVar

from msgspec import Struct

from autoscaler.core.model.actions import Action, SizeChange
from autoscaler.core.model.history import Memory
from autoscaler.core.model.observation import Finding, Observed

TEMPLATE_LABEL = "batch-autoscaler/template"


class WorkerJob(Struct, frozen=True, gc=False):
    """The little that is kept of one worker's Job."""

    uid: str
    name: str
    revision: str | None = None  # Of the template. None unless it was launched.
    suspended: bool = False
    has_failed_pod: bool = False
    ended_at: float | None = None  # When its outcome was settled, or it was deleted.
    succeeded: bool = False
    created_at: float = 0.0
    podless_since: float | None = None  # While the Job controller has taken it up, and counts no pod of it.
    queue: str | None = None  # Of Kueue's.
    withdrawn: bool = False
    works_on: str | None = None  # The queue that it was launched for, with `queue.each`.


class Template(Observed, frozen=True, gc=False):
    """A CronJob that Jobs are launched from. Its target's size is the number of them that are unfinished."""

    one_item: ClassVar[bool] = True

    revision: str = ""  # Changes with its jobTemplate.
    problem: str | None = None  # Why no worker can be made from it.
    launched_at: float = -math.inf  # When its newest Job appeared.
    exits_known_since: float = -math.inf  # A worker may have ended before that, and be forgotten.
    jobs: tuple[WorkerJob, ...] = ()  # The unfinished and the lately ended ones. Their pods are the target's.
    launched: int = 0  # Running totals: of Jobs, of those that failed, and of pods.
    failed: int = 0
    pods_created: int = 0
    to_expire: int = 0  # Finished Jobs that would be kept for too long.
    queue: str | None = None  # Of Kueue's, that its Jobs go to.


class Brake(Struct, frozen=True, gc=False):
    """The evidence that workers end without moving their queue."""

    strikes: int = 0  # Rounds of workers that ended in vain, each begun after the last was judged.
    since: float = -math.inf  # When the queue was sampled for the last strike, or last moved.
    failed: bool = False  # The workers of the last strike all failed.
    longest_run: float = 0.0  # Of those that ended in vain.
    false_alarms: int = 0  # Times that it held back successful workers which then moved the queue.
    in_doubt: bool = False  # It has held back such workers, and the queue has not fallen since.
    # The last sample. Without data there is no depth.
    sampled_at: float = -math.inf
    depth: float | None = None
    in_flight: float | None = None
    throughput: float | None = None


class LaunchMemory(Memory, frozen=True, gc=False):
    """What one pass over a template hands to the next."""

    revision: str
    level: int  # The workers that it keeps up. Replacing one that has exited is no growth.
    brake: Brake = Brake()
    withdrawals: int = 0  # Rounds of stuck Jobs in a row.
    withdrawn_at: float = -math.inf
    obstacle: Finding | None = None  # What the last of them met, until a worker has got past it.
    of_queues: Memory | None = None  # With `queue.each`.


class Launch(SizeChange, frozen=True, gc=False):
    """Creating Jobs from a template, until it has `size` unfinished ones."""

    only_replaces: bool = False
    queues: tuple[str, ...] = ()  # With `queue.each`, the one that each new Job is to work on.

    @property
    def is_routine(self) -> bool:
        return self.only_replaces  # A backlog of one-item workers would raise an Event for each item.


class WithdrawJobs(Action, frozen=True, gc=False):
    """Ending Jobs that do not run, so that they never will."""

    jobs: tuple[WorkerJob, ...]


class ExpireJobs(Action, frozen=True, gc=False):
    """Having Kubernetes delete a template's finished Jobs soon."""
