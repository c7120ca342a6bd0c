"""The record of a decision, which logs, Events, metrics, `explain` and the simulator all render."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.oldest import OldestItem
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy


class Step(StrEnum):
    """The stages, in order. A later one overrides an earlier one."""

    GOAL = "goal"
    SPARE = "spare"
    SHARE = "share"
    STUCK = "stuck"
    TOLERANCE = "tolerance"
    STABILIZATION = "stabilization"
    RATE_LIMIT = "rateLimit"
    SURPLUS = "surplus"
    CAPACITY = "capacity"
    FALLBACK = "fallback"
    BOUNDS = "bounds"
    PIN = "pin"
    PAUSE = "pause"
    CAP = "cap"
    BRAKE = "brake"
    QUOTA = "quota"
    BUDGET = "budget"
    PACE = "pace"
    FLOOR = "floor"
    HOLD = "hold"


class Stage(Struct, frozen=True, gc=False):
    """One step's number, and why."""

    step: Step
    workers: int
    reason: Reason
    message: str


class Bounds(Struct, frozen=True, gc=False):
    """The limits in force. `cap` is the completions that remain."""

    min: int
    max: int
    cap: int | None = None
    scheduled: bool = False
    least: int | None = None  # While shrinking is paused. It overrides `max`.
    most: int | None = None  # While growth is paused. It overrides `min`.

    @property
    def ceiling(self) -> int:
        return self.max if self.cap is None else min(self.max, self.cap)

    def paused(self, workers: int) -> int:
        """What the one-way pauses make of a number."""
        return max(workers if self.most is None else min(workers, self.most), self.least or 0)


class Share(Struct, frozen=True, gc=False):
    """A target's part of a budget, in workers."""

    entitled: int  # What it is due.
    granted: int  # What it may have now: the rest is not free yet.
    held: int
    cause: str = ""  # Why it goes short, if there is more to that than the others' demands.
    recalled: bool = False  # It holds more than it is due, and another target waits for that.


class Summary(Struct, frozen=True, gc=False):
    """What a way of running workers has to say about a target, for people and for metrics."""

    way: str
    size_field: str
    mode: str | None = None  # How it shrinks, if the policy has no say in that.
    needs_no_write: bool = False  # A number takes effect when it is decided.
    figures: Mapping[str, int] = {}  # By the name of their metric.
    protection: tuple[str, str] | None = None  # What keeps a drain from removing pods: a code, and a clause.
    has_gate: bool = False  # Its new pods wait for us now.


class Decision(Struct, frozen=True, gc=False):
    """The size that a target should have, with every stage that led to it."""

    at: float
    policy: Policy
    queue: Reading | Missing | None
    target: Target
    summary: Summary
    bounds: Bounds
    current: int
    wanted: int  # Before the budget and the way of running had their say.
    stages: tuple[Stage, ...]  # The goal, then each stage that changed the number.
    reason: Reason
    message: str
    conditions: tuple[Finding, ...]
    left_alone: bool
    share: Share | None
    eta: float | None  # When the Job should finish. Wall.
    deadline: float | None  # Wall.
    needs: Mapping[str, Stage] | None  # The goal of each of `queues` that has data, by its name.
    wall_offset: float
    oldest: OldestItem | None = None
    oldest_of_each: Mapping[str, OldestItem] | None = None  # Of `queues`, by name.

    @property
    def desired(self) -> int:
        return self.stages[-1].workers

    @property
    def mode(self) -> str:
        """How the target shrinks."""
        return self.summary.mode or self.policy.mode.value

    @property
    def changes_target(self) -> bool:
        return self.stages[-1].workers != self.target.size

    def follows_cap(self, size: int) -> bool:
        """Whether that size only tidies up: a Job runs no more pods than it has completions left."""
        cap = self.bounds.cap
        return cap is not None and cap <= size < self.target.size

    @property
    def missing(self) -> Missing | None:
        return self.queue.gap if isinstance(self.queue, Reading) else self.queue
