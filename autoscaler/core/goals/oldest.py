"""The oldest waiting item, for reports under any goal."""

from autoscaler.core.goals.estimates.flow import Flow
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.oldest import AgeSource, OldestItem, estimate, oldest_among
from autoscaler.core.model.readings import Missing, Reading

_NONE_WAITS = {source: OldestItem(None, source) for source in AgeSource}


def oldest_item(learned: Learned, queue: Reading | Missing | None) -> OldestItem | None:
    """Of all the policy's queues. None while the depth of any is unknown."""
    if not isinstance(queue, Reading) or not queue.is_whole:
        return None
    if not queue.parts:
        return _oldest(learned.flow, queue)
    return oldest_among(oldest_of_each(learned, queue).values())


def oldest_of_each(learned: Learned, queue: Reading | Missing | None) -> dict[str, OldestItem]:
    """For those of `queues` that have data, by name."""
    flows, parts = learned.flows or {}, queue.parts if queue else ()
    return {name: _oldest(flows.get(name), part) for name, part in parts if isinstance(part, Reading)}


def _oldest(flow: Flow | None, reading: Reading) -> OldestItem:
    if not reading.depth:
        return _NONE_WAITS[AgeSource.ESTIMATED if reading.oldest_age is None else AgeSource.MEASURED]
    if reading.oldest_age is not None:
        return OldestItem(reading.sampled_at - reading.oldest_age, AgeSource.MEASURED)
    if flow is None:
        return OldestItem(reading.sampled_at, AgeSource.AT_LEAST)
    # The dates of the items that the first sample found are a plan's guess, and no matter for a report.
    arrived = max(_first_arrival(flow, reading), flow.first_at)
    return estimate(arrived, may_be_older=arrived == flow.first_at, may_be_younger=arrived <= flow.unpaced_at)


def _first_arrival(flow: Flow, reading: Reading) -> float:
    """Arrivals are reckoned in fractions, and a sliver of an item is not one that waits."""
    ahead = 0.0
    for arrived, count in flow.cohorts:
        ahead += count
        if ahead >= min(reading.depth / 2, 0.5):
            return arrived
    return reading.sampled_at
