"""Noticing a shrink that waits for workers which do not end."""

from msgspec.structs import replace

from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, is_one_item
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

STUCK_AFTER = 600.0
STUCK_AFTER_ITEMS = 3
# Pods that outlive an empty queue are waiting for items, not working on them.
STUCK_ON_EMPTY_AFTER = 60.0


def report_stuck_drain(
    policy: Policy, draft: Draft, advice: str, now: Now, patience: float = STUCK_AFTER
) -> None:
    """`patience` is with workers that may be busy."""
    last, history, queue = draft.stages[-1], draft.history, draft.queue
    if last.reason is not Reason.DRAINING:
        if history.held_since is not None:
            draft.history = replace(history, held_since=None)
        return
    if history.held_since is None or last.workers < history.held_at:
        draft.history = replace(history, held_since=now.stamp, held_at=last.workers)
        return
    if isinstance(queue, Reading) and queue.depth == 0 == queue.in_flight:
        patience, cause = STUCK_ON_EMPTY_AFTER, "pods are waiting on an empty queue"
    else:
        patience = max(patience, STUCK_AFTER_ITEMS * (draft.item_duration or 0))
        one_item = is_one_item(policy, draft.target)
        cause = "no pod has finished for a long time" if one_item else "these workers are long-lived"
    if now.reached(history.held_since + patience):
        message = f"the drain stands at {history.held_at}: {cause}; {advice}"
        draft.conditions.append(Finding(Reason.DRAIN_STUCK, message))
