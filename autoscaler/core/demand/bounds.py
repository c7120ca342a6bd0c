"""The limits on a target's size: bounds, the pin and the cap."""

from autoscaler.core.demand.schedule import open_window
from autoscaler.core.model.decision import Bounds, Stage, Step
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Target
from autoscaler.core.model.reasons import Reason
from autoscaler.limits import MAX_SIZE
from autoscaler.policy import PINNED_ANNOTATION, Policy

MAX_INDEXED_PARALLELISM = 100_000


def bounds_of(policy: Policy, target: Target, now: Now) -> Bounds:
    job = target.job
    lowest, highest = policy.min, policy.max
    if lowest is None:
        # Parked at 0, these would never end.
        lowest = int(job.runs_to_completion and (job.completions is None or job.from_cron))
    window = open_window(policy.schedule, now.read() + now.wall_offset) if policy.schedule else None
    if window is not None:
        lowest = lowest if window.min is None else window.min
        highest = highest if window.max is None else window.max
    cap = None if policy.target.elastic else job.remaining
    return Bounds(min(lowest, highest), highest, cap, window is not None)


def within_bounds(workers: int, bounds: Bounds) -> Stage | None:
    if bounds.min <= workers <= bounds.max:
        return None
    whose = "the open schedule window's " if bounds.scheduled else ""
    if workers > bounds.max:
        return Stage(Step.BOUNDS, bounds.max, Reason.AT_MAX, f"{workers} wanted; {whose}max is {bounds.max}")
    return Stage(Step.BOUNDS, bounds.min, Reason.AT_MIN, f"{workers} wanted; {whose}min is {bounds.min}")


def pinned(target: Target) -> Stage | None:
    pin = target.annotations.pinned
    if pin is None:
        return None
    return Stage(
        Step.PIN, min(pin, MAX_SIZE), Reason.PINNED, f"the {PINNED_ANNOTATION} annotation says {pin}"
    )


def within_cap(workers: int, bounds: Bounds, target: Target) -> Stage | None:
    job, cap = target.job, bounds.cap
    if job.indexed and min(workers, workers if cap is None else cap) > MAX_INDEXED_PARALLELISM:
        message = f"Kubernetes allows an Indexed Job at most {MAX_INDEXED_PARALLELISM} pods"
        return Stage(Step.CAP, MAX_INDEXED_PARALLELISM, Reason.PARALLELISM_LIMIT, message)
    if cap is None or workers <= cap:
        return None
    if job.completions == 1:
        message = (
            "the Job has 1 completion, the default, so it runs one pod; recreate it with completions set "
            "to the number of items, or with only parallelism set"
        )
        return Stage(Step.CAP, cap, Reason.SINGLE_COMPLETION, message)
    message = f"{workers} wanted; {cap} of {job.completions} completions remain"
    return Stage(Step.CAP, cap, Reason.REMAINING_COMPLETIONS, message)
