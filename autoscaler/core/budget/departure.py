"""What a target is still charged after it has left a budget."""

from typing import NamedTuple

from autoscaler.core.budget.charges import DEPARTED_FOR, FormerSize, follow, give_up


class Departure(NamedTuple):
    """A target that has left. It is over once it is charged for no workers."""

    at: float
    refills_to: int  # One that was not deleted goes on replacing the pods that end.
    former: FormerSize | None
    workers: int


def depart(size: int, pods: int, now: float, lag: float, *, lives_on: bool) -> Departure:
    """`size` is what Kubernetes may still be filling."""
    former = give_up(size, pods, now, lag) if size else None
    return Departure(now, size if lives_on else 0, former, max(size, pods))


def recounted(departure: Departure, active: int, terminating: int, now: float, lag: float) -> Departure:
    former = follow(departure.former, active + terminating, now, lag)
    if departure.refills_to and active:
        former = give_up(departure.refills_to, 0, now, lag)
    pods = max(active + terminating, former.size if former else 0)
    workers = pods if now - departure.at < DEPARTED_FOR else terminating
    return departure._replace(former=former, workers=workers)
