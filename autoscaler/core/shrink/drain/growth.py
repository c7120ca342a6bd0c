"""Growing a Job in steps, and knowing when a step is still being filled.

A sync reads `parallelism` once and then creates its pods, by default 20 a second. A lower size does not stop
it: the pods start, and the next sync deletes them.
"""

from msgspec.structs import replace

from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Target
from autoscaler.core.model.reasons import Reason

# A second's work at the default rate, or in a large Job this part of its pods.
SMALLEST_STEP = 20
STEP_DIVISOR = 4
# With no new pod for this long, no sync is filling the places: a quota or a back-off stands in the way.
FILLED_WITHIN = 5.0


def _pods(target: Target) -> int:
    """Those that fill a place, finished ones that the Job controller has yet to replace included."""
    workers = target.workers
    return workers.active + workers.gated + sum(not end.acknowledged for end in workers.finishes)


def unfilled(target: Target) -> int:
    size, remaining = target.spec_size, target.job.remaining
    return max((size if remaining is None else min(size, remaining)) - _pods(target), 0)


def track_filling(history: TargetHistory, target: Target, now: float) -> TargetHistory:
    places, before = unfilled(target), history.filling
    if not places:
        return history if before is None else replace(history, filling=None)
    if before is not None and before[0] <= places and before[1] >= target.spec_size:
        return history
    return replace(history, filling=(places, target.spec_size, now))


def filling_until(history: TargetHistory) -> float:
    return 0.0 if history.filling is None else history.filling[2] + FILLED_WITHIN


def in_steps(wanted: int, target: Target) -> Stage | None:
    pods, size = _pods(target), target.spec_size
    reach = pods + max(SMALLEST_STEP, pods // STEP_DIVISOR)
    if wanted <= max(reach, size):
        return None
    message = f"{wanted} wanted; it grows in steps, each once the Job controller has made the last one's pods"
    return Stage(Step.PACE, size if unfilled(target) else max(reach, size), Reason.GROWING, message)
