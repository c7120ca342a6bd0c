"""Noticing, in time, that a queue's items may run out."""

from autoscaler.core.demand.surplus import workers_with_an_item
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.observation import Observation, is_one_item
from autoscaler.core.model.readings import Reading, sure_readings
from autoscaler.policy import Policy

# The items that the workers hold, and one for the successor of each. We hear of a pod's end in time.
_ROUNDS = 2
# Other workers take items unseen, until the next sample.
_UNSEEN_FOR, _SHORTEST_ITEM = 60.0, 1.0


def note_scarcity(policy: Policy, observation: Observation, learned: Learned, drafts: list[Draft]) -> None:
    """Tells the targets that need notice whether a worker's successor might find no item."""
    queue = observation.queue
    if not isinstance(queue, Reading) or not any(d.count.needs_notice and d.workers for d in drafts):
        return
    needed = 0.0
    for draft in drafts:
        workers = draft.target.workers.active if draft.left_alone else max(draft.workers, draft.count.current)
        if is_one_item(policy, draft.target):
            cap = draft.bounds.cap
            needed += _ROUNDS * workers if cap is None else min(_ROUNDS * workers, cap)
        elif draft.bounds.cap is not None:  # Without completions, a worker that ends has no successor.
            needed += workers * (_ROUNDS + _UNSEEN_FOR / (learned.item_duration or _SHORTEST_ITEM))
    readings = sure_readings(policy, queue)
    items = max((workers_with_an_item(policy, observation, learned.holders, r) for r in readings), default=0)
    for draft in drafts:
        draft.items_may_run_out = items < needed
