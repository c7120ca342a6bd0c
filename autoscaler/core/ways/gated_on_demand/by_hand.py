"""When a Job that `scale` has labelled can be given its lower size. No gate is opened until then."""

from autoscaler.core.model.job_controller import FILLED_WITHIN
from autoscaler.core.model.observation import JobFacts
from autoscaler.core.ways.gated.model import Gates
from autoscaler.core.ways.gated.way import spare_pods


def can_lower(job: JobFacts, gates: Gates, *, started: int, size: int, to: int, still_for: float) -> bool:
    """The pods were listed after the Job was read. `still_for` is the time since they last changed."""
    if still_for >= FILLED_WITHIN:  # Then unfilled places and unscheduled pods can go too.
        return started <= to
    is_filled = gates.counted >= (size if job.remaining is None else min(size, job.remaining))
    return is_filled and gates.counted - spare_pods(gates, 0, job.ready) <= to
