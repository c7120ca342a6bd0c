"""A demand in the making: the one mutable value of the core, which never outlives a call."""

from msgspec import Struct

from autoscaler.core.model.decision import Bounds, Demand, Stage
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.policy import Policy


class Draft(Struct):
    """A target's demand while its stages are being added."""

    target: Target
    bounds: Bounds
    history: TargetHistory
    stages: list[Stage] = []
    conditions: list[Finding] = []
    left_alone: bool = False
    blocked: Finding | None = None
    missing: Missing | None = None
    urgent: bool = False  # A wait or a deadline needs this growth, however small.
    steady: bool = True
    eta: float | None = None
    deadline: float | None = None
    needs: dict[str, Stage] | None = None

    @property
    def workers(self) -> int:
        return self.stages[-1].workers

    def add(self, stage: Stage | None) -> None:
        if stage is not None:
            self.stages.append(stage)

    def add_passing(self, stage: Stage | None) -> None:
        """Add a stage that time will undo."""
        if stage is not None:
            self.stages.append(stage)
            self.steady = False

    def finish(self, policy: Policy, queue: Reading | Missing | None, item_duration: float | None) -> Demand:
        return Demand(
            policy,
            queue,
            self.target,
            self.bounds,
            tuple(self.stages),
            self.history,
            tuple(self.conditions),
            self.left_alone,
            self.steady,
            self.eta,
            self.deadline,
            item_duration,
            needs=self.needs,
        )
