"""The record of a decision, which logs, Events, metrics, `explain` and the simulator all render."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy


class Step(StrEnum):
    """The stages, in order. A later one overrides an earlier one."""

    GOAL = "goal"
    SPARE = "spare"
    SHARE = "share"
    TOLERANCE = "tolerance"
    STABILIZATION = "stabilization"
    RATE_LIMIT = "rateLimit"
    SURPLUS = "surplus"
    CAPACITY = "capacity"
    FALLBACK = "fallback"
    BOUNDS = "bounds"
    PIN = "pin"
    CAP = "cap"
    BRAKE = "brake"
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

    @property
    def ceiling(self) -> int:
        return self.max if self.cap is None else min(self.max, self.cap)


class Share(Struct, frozen=True, gc=False):
    """A target's part of a budget, in workers."""

    entitled: int  # What it is due.
    granted: int  # What it may have now: the rest is not free yet.
    held: int
    cause: str = ""  # Why it goes short, if there is more to that than the others' demands.


class Demand(Struct, frozen=True, gc=False):
    """What one target asks for, before budgets and the scale-down mode have their say."""

    policy: Policy
    queue: Reading | Missing | None
    target: Target
    bounds: Bounds
    stages: tuple[Stage, ...]  # The goal, then each stage that changed the number.
    history: TargetHistory
    conditions: tuple[Finding, ...] = ()
    left_alone: bool = False
    steady: bool = True  # Time alone will not change it.
    eta: float | None = None  # When the Job should finish. Wall.
    deadline: float | None = None  # Wall.
    item_duration: float | None = None
    needs: Mapping[str, Stage] | None = None  # The goal of each of `queues` that has data, by its name.

    @property
    def workers(self) -> int:
        return self.stages[-1].workers


class Decision(Struct, frozen=True, gc=False):
    """The size that a target should have, with every stage that led to it."""

    at: float
    demand: Demand
    stages: tuple[Stage, ...]
    reason: Reason
    message: str
    history: TargetHistory
    conditions: tuple[Finding, ...] = ()
    share: Share | None = None
    idle_pods: tuple[str, ...] = ()  # Those that a shrink may remove, in the order in which they should go.
    controller_lag: float = 0.0
    wall_offset: float = 0.0
    steady: bool = True
    recheck_at: float | None = None  # A drain step falls due then, sooner than the next tick.
    contested_until: float = 0.0

    @property
    def target(self) -> Target:
        return self.demand.target

    @property
    def desired(self) -> int:
        return self.stages[-1].workers

    @property
    def mode(self) -> str:
        """How the target shrinks."""
        return "launch" if self.target.template is not None else self.demand.policy.mode.value

    @property
    def changes_target(self) -> bool:
        return self.stages[-1].workers != self.demand.target.spec_size

    def follows_cap(self, size: int) -> bool:
        """Whether that size only tidies up: a Job runs no more pods than it has completions left."""
        cap = self.demand.bounds.cap
        return cap is not None and cap <= size < self.target.spec_size

    @property
    def missing(self) -> Missing | None:
        queue = self.demand.queue
        return queue.gap if isinstance(queue, Reading) else queue
