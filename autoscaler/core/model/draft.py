"""A decision in the making, which never outlives a pass, and the count of workers that it starts from."""

import math

from msgspec import Struct

from autoscaler.core.model.allotment import Allotment
from autoscaler.core.model.decision import Bounds, Stage
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.oldest import OldestItem
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.workers import PodFacts


class Count(Struct, frozen=True, gc=False):
    """All that the shared stages know of how a target's workers are run."""

    current: int  # The workers that it has, or is going to get, if we do nothing.
    lacking: int = 0  # Those of them that should have a pod by now, and have none.
    arrivals: int = 0  # Rises while pods keep coming.
    # Those of them that have an item or will take one. None if a worker without an item does no harm.
    in_use: int | None = None
    # For workers that are replaced one by one: the number that is kept up, and its rise since the last pass.
    level: int | None = None
    grown: int = 0
    exits_known_since: float = -math.inf  # An older sample may count items that unknown workers have taken.
    last_start: float | None = None  # Of a worker, if one may be started just to look for abandoned items.
    inert: int = 0  # Those of the current workers that have no pod, and are going to take no item.
    needs_notice: bool = False  # Its workers are replaced, unless it is told in time that items may run out.


class Draft(Struct):
    """A target's decision while its stages are being added."""

    target: Target
    count: Count
    bounds: Bounds
    history: TargetHistory
    queue: Reading | Missing | None = None
    stages: list[Stage] = []
    conditions: list[Finding] = []
    left_alone: bool = False
    stuck: Finding | None = None  # Why the workers that are on their way do not come.
    stuck_pods: list[PodFacts] = []  # They hold a place, and take no item.
    missing: Missing | None = None
    urgent: bool = False  # A wait or a deadline needs this growth, however small.
    share: Allotment | None = None
    can_yield_for: float | None = None  # Seconds, before it has to take `budget.priorityWhenAtRisk`.
    items_may_run_out: bool = False  # Before the next reading. Only set if the count needs notice.
    eta: float | None = None
    deadline: float | None = None
    item_duration: float | None = None
    oldest: OldestItem | None = None  # If the way knows better than the queue's own estimate.
    needs: dict[str, Stage] | None = None

    @property
    def workers(self) -> int:
        return self.stages[-1].workers

    @property
    def inert(self) -> int:
        return self.count.inert + len(self.stuck_pods)

    def add(self, stage: Stage | None) -> None:
        if stage is not None:
            self.stages.append(stage)
