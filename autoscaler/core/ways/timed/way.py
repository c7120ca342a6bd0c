"""A Job whose pods start as they are made, so a shrink has to come between a pod and its successor."""

import math
from functools import lru_cache
from itertools import accumulate

from msgspec.structs import replace

from autoscaler.core.model.decision import Stage, Step, Summary
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.job_controller import FILLED_WITHIN
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Observation, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.job import ResizedJob
from autoscaler.core.ways.timed.floor import drain_floor, settled_by
from autoscaler.core.ways.timed.model import DrainMemory, Timing
from autoscaler.policy import Mode, Policy

_NOTHING = DrainMemory()


@lru_cache
def timed_summary(mode: Mode, why: str = "its pods have no gate") -> Summary:
    protection = ("timed", f"a shrink can lose a pod, because {why}") if mode is Mode.DRAIN else None
    return Summary("a Job without the gate", "parallelism", protection=protection)


class TimedJob(ResizedJob):
    """A worker is a pod, and the Job controller keeps their number at `parallelism`."""

    def __init__(
        self,
        policy: Policy,
        observation: Observation,
        target: Target,
        now: Now,
        timing: Timing,
        memory: DrainMemory | None,
    ) -> None:
        super().__init__(policy, observation, target, now)
        self._timing = timing
        self._known = memory or _NOTHING
        self.memory = memory

    def step(self, draft: Draft) -> None:
        if draft.left_alone:
            self.memory = None
            return
        if draft.history.unknown_change_at is not None and self._known.inherited_size is None:
            self._known = replace(self._known, inherited_size=self.target.size)
        if self._is_paced():
            self._track_filling()
        self.memory = None if self._known == _NOTHING else self._known
        super().step(draft)

    def summary(self) -> Summary:
        return timed_summary(self.policy.mode)

    def _track_filling(self) -> None:
        size, before = self.target.size, self._known.filling
        places = self._within_cap(size) - self._filled_places()
        if places <= 0:
            self._known = replace(self._known, filling=None)
        elif before is None or places < before[0] or size > before[1]:
            self._known = replace(self._known, filling=(places, size, self.now.stamp))

    def _floor(self, draft: Draft) -> Stage | None:
        if self.policy.mode is Mode.DRAIN and (restored := self._overtaken(draft.history)):
            message = (
                f"{draft.workers} wanted, but a pod was created just before the last step, and drain keeps it"
            )
            return Stage(Step.FLOOR, restored, Reason.DRAINING, message)
        return super()._floor(draft)

    def _protective_floor(self, draft: Draft) -> Stage:
        if self.policy.mode is not Mode.DRAIN:
            return super()._protective_floor(draft)
        wanted, size, filling = draft.workers, self.target.size, self._known.filling
        if filling is not None and not self.now.reached(filling[2] + FILLED_WITHIN):
            message = f"{wanted} wanted, but the Job controller may still be making pods for {size}"
            return Stage(Step.FLOOR, size, Reason.DRAINING, message)
        floor = drain_floor(self.target, self._timing, self.observation.controller_lag, self.now.read())
        if floor.workers > wanted and floor.falls_at is not None:
            self.now.reached(floor.falls_at)  # The next tick would be too late for the step.
        message = f"{wanted} wanted; only drain keeps {floor.workers}, until started pods finish"
        return Stage(Step.FLOOR, floor.workers, Reason.DRAINING, message)

    def _overtaken(self, history: TargetHistory) -> int | None:
        """The size that takes back our last step, if a pod was created while that step was on its way.

        The Job controller deletes such a pod once it has seen it, and by then the pod may be at work. A step
        can be on its way for long: after an API server restart, until the Job controller's watch is back.
        """
        size, workers = self.target.size, self.target.workers
        if workers.active <= size or not workers.known:
            return None
        settling = settled_by(self.target, self.observation.controller_lag)
        pods = workers.started + sum(not self.now.reached(at) for at in settling)
        restored = int(min(pods, size + self._given_up(history)))
        return restored if restored > size else None

    def _given_up(self, history: TargetHistory) -> float:
        """How far the size has lately been lowered, by us or perhaps by the leader before us."""
        if history.written is None:
            is_untouched = self._known.inherited_size == self.target.size
            return math.inf if is_untouched and history.is_inherited(self.now) else 0
        return max(accumulate(-step for step in reversed(history.recent_steps(self.now))), default=0)
