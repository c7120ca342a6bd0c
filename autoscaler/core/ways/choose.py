"""The one place that chooses a way of running workers. It does so afresh in each pass."""

from autoscaler.core.model.history import Memory
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Observation, Target
from autoscaler.core.ways.gated.model import Admission, Gates
from autoscaler.core.ways.gated.way import GatedJob
from autoscaler.core.ways.gated_on_demand.label import Gateable, Labelling
from autoscaler.core.ways.gated_on_demand.way import GatedOnDemand
from autoscaler.core.ways.launched.each.way import JobsForEachQueue
from autoscaler.core.ways.launched.model import LaunchMemory, Template
from autoscaler.core.ways.launched.way import LaunchedJobs
from autoscaler.core.ways.replicas.model import Scale
from autoscaler.core.ways.replicas.way import Replicas
from autoscaler.core.ways.timed.model import DrainMemory, Timing
from autoscaler.core.ways.timed.way import TimedJob
from autoscaler.core.ways.way import Way
from autoscaler.policy import Policy


def way_of(policy: Policy, observation: Observation, target: Target, memory: Memory | None, now: Now) -> Way:
    """A target that has changed its way starts without the memory of the last."""
    scene = policy, observation, target, now
    match target.observed:
        case Timing() as timing:
            return TimedJob(*scene, timing, memory if isinstance(memory, DrainMemory) else None)
        case Scale() as scale:
            return Replicas(*scene, scale)
        case Gates() as gates:
            return GatedJob(*scene, gates, memory if isinstance(memory, Admission) else None)
        case Gateable() as seen:
            return GatedOnDemand(*scene, seen, memory if isinstance(memory, Labelling) else None)
        case Template() as template:
            way = LaunchedJobs if policy.each is None else JobsForEachQueue
            return way(*scene, template, memory if isinstance(memory, LaunchMemory) else None)
    raise TypeError(f"no way of running workers observes a {type(target.observed).__name__}")
