"""Holding a target's size while a query has no data."""

import math

from msgspec.structs import replace

from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, is_one_item
from autoscaler.core.model.readings import Reading, whole
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# For new pods to be discovered and scraped twice, as a rate needs.
FIRST_SCRAPES = 150.0


def hold_without_data(observation: Observation, draft: Draft, first_item: float, now: Now) -> None:
    """`first_item` is the time that a running pod needs to finish one."""
    queue, current = observation.queue, draft.count.current
    missing = queue.gap if isinstance(queue, Reading) else queue
    # Workers often export inFlight and throughput, so those series come and go with them.
    of_workers = missing is not None and missing.reason is Reason.NO_SERIES and whole(queue) is not None
    due = _series_due(observation, draft, first_item, now) if of_workers else None
    if due != draft.history.series_due:
        draft.history = replace(draft.history, series_due=due)
    if missing is None:
        return
    held = max(draft.history.accepted, current)
    if due is not None and not now.reached(due):
        if draft.workers < current:
            message = f"the first workers have yet to be scraped: {missing.detail}"
            draft.stages[:] = [Stage(Step.GOAL, current, Reason.AWAITING_DATA, message)]
            draft.urgent = True
        return
    draft.missing = missing
    if missing.reason is not Reason.AWAITING_DATA:
        draft.conditions.append(Finding(missing.reason, missing.detail))
    if not draft.stages or draft.workers <= held:
        draft.stages[:] = [Stage(Step.GOAL, held, missing.reason, f"holding: {missing.detail}")]


def start_for_gathered_items(
    policy: Policy, learned: Learned, observation: Observation, drafts: list[Draft]
) -> Stage | None:
    """Items that were left to gather are still there, if no worker has run since they were last seen."""
    queue, startup = observation.queue, learned.startup
    if queue is None or whole(queue) or startup.slow is None or startup.loading_for:
        return None
    if any(d.workers or d.count.current or is_one_item(policy, d.target) for d in drafts):
        return None
    flows = [learned.flow] if policy.goal.max_wait else []
    flows += [(learned.flows or {}).get(each.name) for each in policy.queues if each.goal.max_wait]
    if not any(flow and flow.depth and not flow.busy and startup.newest <= flow.at for flow in flows):
        return None
    return Stage(Step.FALLBACK, 1, Reason.MAX_WAIT, "items were gathering when the data went missing")


def _series_due(observation: Observation, draft: Draft, first_item: float, now: Now) -> float | None:
    """When a target that is waking from 0 should have its series. None if it is not waking."""
    due = draft.history.series_due
    running = any(target.workers.running or not target.workers.known for target in observation.targets)
    if not running and draft.workers >= draft.count.current:
        return math.inf
    # A counter of finished items may not exist before the first.
    return now.stamp + FIRST_SCRAPES + first_item if due == math.inf else due
