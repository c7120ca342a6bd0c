"""The oldest waiting item, for reports under any goal."""

from autoscaler.core.goals.estimates.flow import Flow
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.oldest import OldestItem
from autoscaler.core.model.readings import Missing, Reading

_NONE_WAITS = {is_measured: OldestItem(None, is_measured) for is_measured in (False, True)}


def oldest_item(learned: Learned, queue: Reading | Missing | None) -> OldestItem | None:
    """Of all the policy's queues. None while the depth of any is unknown."""
    if not isinstance(queue, Reading) or not queue.is_whole:
        return None
    if not queue.parts:
        return _oldest(learned.flow, queue)
    each = oldest_of_each(learned, queue).values()
    waiting = [item for item in each if item.arrived_at is not None]
    is_measured = all(item.is_measured for item in waiting or each)
    return OldestItem(min((item.arrived_at or 0.0 for item in waiting), default=None), is_measured)


def oldest_of_each(learned: Learned, queue: Reading | Missing | None) -> dict[str, OldestItem]:
    """For those of `queues` that have data, by name."""
    flows, parts = learned.flows or {}, queue.parts if queue else ()
    return {name: _oldest(flows.get(name), part) for name, part in parts if isinstance(part, Reading)}


def _oldest(flow: Flow | None, reading: Reading) -> OldestItem:
    if not reading.depth:
        return _NONE_WAITS[reading.oldest_age is not None]
    if reading.oldest_age is not None:
        return OldestItem(reading.sampled_at - reading.oldest_age, True)
    # Arrivals are reckoned in fractions, and a sliver of an item is not one that waits.
    ahead = 0.0
    for arrived, count in flow.cohorts if flow else ():
        ahead += count
        if ahead >= min(reading.depth / 2, 0.5):
            return OldestItem(arrived, False)
    return OldestItem(reading.sampled_at, False)
