"""Demand: what each target on one queue asks for."""

from msgspec.structs import replace

from autoscaler.core.demand import bounds as limits
from autoscaler.core.demand import pauses, smoothing
from autoscaler.core.demand.backlog import abandoned_backlog
from autoscaler.core.demand.capacity import note_stuck_workers, stop_growth
from autoscaler.core.demand.missing_data import start_for_gathered_items
from autoscaler.core.demand.scarcity import note_scarcity
from autoscaler.core.demand.sizing import set_goals
from autoscaler.core.demand.surplus import avoid_surplus
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.staffing import idle_workers_leave
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# Why a target may be left alone with no need for anyone to act.
_ROUTINE_HOLDS = frozenset(
    (Reason.PAUSED, Reason.SUSPENDED, Reason.FINISHING, Reason.FINISHED, Reason.DELETING, Reason.SEALED)
)


def begin(
    policy: Policy,
    observation: Observation,
    target: Target,
    count: Count,
    hold: Finding | None,
    history: TargetHistory | None,
    now: Now,
) -> Draft:
    bounds = limits.bounds_of(policy, target, now)
    if hold is not None:
        # Starting afresh means that it does not shrink the moment it is ours again.
        stages = [Stage(Step.HOLD, count.current, hold.reason, hold.message)]
        conditions = [] if hold.reason in _ROUTINE_HOLDS else [hold]
        afresh = TargetHistory(count.current, stalled_since=history.stalled_since if history else None)
        return Draft(target, count, bounds, afresh, None, stages, conditions, True)
    if history is None:
        # The leader before us may just have used up its rate limit, or taken a drain step.
        took_over_at = observation.took_over_at if target.ever_resized else None
        history = TargetHistory(count.current, unknown_change_at=took_over_at)
    bounds = pauses.with_pauses(bounds, target, count)
    return Draft(target, count, bounds, history.with_change(count.grown, now.stamp))


def find_demands(
    policy: Policy, observation: Observation, learned: Learned, drafts: list[Draft], now: Now
) -> None:
    """Adds the stages from the goal to the cap."""
    for draft in drafts:
        draft.queue, draft.item_duration = observation.queue, learned.item_duration
    live = [draft for draft in drafts if not draft.left_alone]
    if not live:
        abandoned_backlog(observation, drafts, now)
        return
    for draft in live:
        note_stuck_workers(draft, now)
    set_goals(policy, observation, learned, drafts, now)
    down = 0.0 if idle_workers_leave(policy, learned, observation) else policy.scale_down.stabilize
    for draft in live:
        _smooth(policy, draft, down, now)
        draft.add(pauses.keep_level(draft))
    avoid_surplus(policy, observation, learned.holders, drafts, now)
    live[0].add(start_for_gathered_items(policy, learned, observation, drafts))
    for draft in live:
        draft.add(stop_growth(draft))
        _fall_back(policy, draft, now)
        useful = draft.workers
        draft.add(limits.within_bounds(draft.workers, draft.bounds))
        draft.add(limits.pinned(draft.target))
        draft.add(pauses.within_pauses(draft, useful))
        draft.add(limits.within_cap(draft.workers, draft.bounds, draft.target))
    note_scarcity(policy, observation, learned, drafts)


def _smooth(policy: Policy, draft: Draft, down: float, now: Now) -> None:
    current, level, accepted = draft.count.current, draft.count.level, draft.history.accepted
    urgent = draft.urgent or draft.missing is not None  # A hold must not be rounded down to the last goal.
    draft.add(smoothing.tolerate(draft.workers, accepted, policy.tolerance, draft.bounds, urgent=urgent))
    draft.history = smoothing.remember(draft.history, draft.workers, policy, down, now)
    if (
        level is None or draft.workers > current
    ):  # Workers that leave by themselves have no shrink to put off.
        draft.add(smoothing.stabilize(draft.history, current, policy, down))
    draft.add(
        smoothing.limit_rate(draft.workers, current if level is None else level, draft.history, policy, now)
    )


def _fall_back(policy: Policy, draft: Draft, now: Now) -> None:
    since, fallback = draft.history.missing_since, policy.fallback
    if draft.missing is None:
        if since is not None:
            draft.history = replace(draft.history, missing_since=None)
        return
    if since is None:
        since = now.stamp
        draft.history = replace(draft.history, missing_since=since)
    if fallback is not None and now.reached(since + fallback.after) and draft.workers <= fallback.workers:
        message = f"no data for {fallback.after:g}s: {draft.missing.detail}"
        draft.add(Stage(Step.FALLBACK, fallback.workers, Reason.FALLBACK, message))
