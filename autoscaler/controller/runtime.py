"""What the parts of one controller share."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from autoscaler.controller.operator import Operator
from autoscaler.controller.scheduler import Scheduler
from autoscaler.controller.settings import Settings
from autoscaler.controller.tasks import Tasks
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.history import History
from autoscaler.core.model.observation import Observation
from autoscaler.core.shrink.drain.lag import SIGHTINGS_KEPT, Lag, Sighting, estimate_lag, is_news
from autoscaler.kube import CachedDiscovery, EventRecorder, JobResizer, KubeClient, ScaleResizer
from autoscaler.policy import Policy
from autoscaler.telemetry.logs import Log
from autoscaler.telemetry.metrics import Metrics

# Gets everything that went into a decision and came out of it, so that it can be replayed.
DecisionHook = Callable[[Policy, Observation, History, float, Sequence[Decision]], None]


class LagMeter:
    """Pools all Jobs' samples: one Job controller serves them all."""

    def __init__(self) -> None:
        self._sightings: deque[Sighting] = deque(maxlen=SIGHTINGS_KEPT)
        self._estimate = Lag()
        self.round_trips: deque[float] = deque(maxlen=8)  # Of our writes to Jobs.
        self.resumed_at: float | None = None

    @property
    def lag(self) -> float:
        return self._estimate.seconds

    @property
    def doubt(self) -> float:
        return self._estimate.doubt

    @property
    def round_trip(self) -> float:
        """A slow one, but not the slowest."""
        return sorted(self.round_trips)[-2:][0] if self.round_trips else 0.0

    def add(self, sighting: Sighting, happened_at: float) -> None:
        if self.resumed_at is not None and happened_at >= self.resumed_at:
            self.resumed_at = None
        if is_news(sighting, self._estimate):
            self._sightings.append(sighting)
            self._estimate = estimate_lag(self._sightings)

    def distrust(self) -> None:
        """A step that was timed by the estimate has cost a pod."""
        self._sightings.clear()
        self._estimate = Lag(self.lag)


@dataclass(eq=False)
class Runtime:
    settings: Settings
    client: KubeClient
    discovery: CachedDiscovery
    jobs: JobResizer
    scales: ScaleResizer
    operator: Operator
    events: EventRecorder
    metrics: Metrics
    log: Log
    scheduler: Scheduler
    vital: Tasks  # If one of these fails, the process ends.
    chores: Tasks  # If one of these fails, it is logged.
    is_active: Callable[[], bool]  # Leading, with every policy known, and not stopping.
    on_decision: DecisionHook | None = None
    took_over_at: float | None = None
    stopping: bool = False
    lag: LagMeter = field(default_factory=LagMeter)
    failing_watches: set[object] = field(default_factory=set)
