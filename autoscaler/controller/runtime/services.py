"""What the parts of one controller share."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from autoscaler.controller.runtime.clock import Clock
from autoscaler.controller.runtime.config_reloader import ConfigReloader
from autoscaler.controller.runtime.settings import ControllerSettings
from autoscaler.controller.runtime.supervisor import Supervisor, Tasks, Timer
from autoscaler.controller.runtime.work_queue import WorkQueue
from autoscaler.core.model.observation import Observation
from autoscaler.core.plan import History, Plan
from autoscaler.core.scrapes import FirstChecks
from autoscaler.core.ways.timed.lag import LagMeter
from autoscaler.kube import CachedDiscovery, EventRecorder, KubeClient, SharedStream
from autoscaler.policy import Policy
from autoscaler.telemetry.logs import Log
from autoscaler.telemetry.metrics import Metrics

# Gets everything that went into a pass and came out of it, so that it can be replayed.
DecisionHook = Callable[[Policy, Observation, History, float, Plan], None]


@dataclass(eq=False)
class Role:
    """Whether this process may act. Only the process itself changes it."""

    is_leader: Callable[[], bool]
    took_over_at: float | None = None  # Set while it leads, knows every policy and is not stopping.
    stopping: bool = False

    @property
    def active(self) -> bool:
        return self.took_over_at is not None and self.is_leader()


@dataclass(eq=False)
class AutoGate:
    """Whether plain Jobs are labelled, so that their pods get the gate. None until the cluster has said."""

    is_on: bool | None


@dataclass(eq=False)
class RunningStream:
    """A watch of the whole cluster, and how many informers share it."""

    stream: SharedStream
    task: asyncio.Task[None]
    users: int = 0


@dataclass(frozen=True, eq=False)
class Services:
    """The clients, the clock and the like of one controller. Tests run several in one process."""

    settings: ControllerSettings
    clock: Clock
    supervisor: Supervisor
    client: KubeClient
    discovery: CachedDiscovery
    reloader: ConfigReloader
    events: EventRecorder
    metrics: Metrics
    log: Log
    work: WorkQueue
    vital: Tasks  # If one of these fails, the process ends.
    chores: Tasks  # If one of these fails, the supervisor reports it.
    role: Role
    auto_gate: AutoGate = field(default_factory=lambda: AutoGate(is_on=False))
    on_decision: DecisionHook | None = None
    lag_meters: dict[str, LagMeter] = field(default_factory=dict)  # Of each namespace with a policy.
    first_checks: FirstChecks = field(default_factory=FirstChecks)
    streams: dict[Hashable, RunningStream] = field(default_factory=dict)

    def lag_in(self, namespace: str) -> float:
        """How far the Job controller's view of its pods is behind ours."""
        meter = self.lag_meters.get(namespace)
        return 0.0 if meter is None else meter.estimate.seconds

    def timer(self, callback: Callable[[], object]) -> Timer:
        return Timer(self.clock, self.supervisor, callback)
