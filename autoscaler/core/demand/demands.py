"""Demand: what each target on one queue asks for."""

from collections.abc import Mapping

from msgspec.structs import replace

from autoscaler.core.budget.fairness import Claim, fair_shares
from autoscaler.core.demand import bounds as limits
from autoscaler.core.demand import launching, smoothing
from autoscaler.core.demand.backlog import abandoned_backlog
from autoscaler.core.demand.capacity import (
    all_pods_fail,
    blockage,
    failing_pods,
    stops_growth,
    track_shortfall,
)
from autoscaler.core.demand.draft import Draft
from autoscaler.core.demand.gone_pods import without_gone_pods
from autoscaler.core.demand.holds import count_reverts, reason_to_leave_alone
from autoscaler.core.demand.sizing import add_outlook, set_goals
from autoscaler.core.demand.surplus import abandoned_items, cut_surplus, places_in_use, workers_with_an_item
from autoscaler.core.goals.estimates.holders import Holders
from autoscaler.core.goals.estimates.learning import Learned, learn
from autoscaler.core.model.decision import Demand, Stage, Step
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Observation, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.shrink.gate import left_alone
from autoscaler.policy import Policy


def demands(
    policy: Policy,
    observation: Observation,
    histories: Mapping[str, TargetHistory],
    learned: Learned,
    now: float,
) -> tuple[list[Demand], Learned]:
    observation, own_pods = without_gone_pods(policy, observation, learned.own_pods)
    learned = learn(policy, replace(learned, own_pods=own_pods), observation, now)
    drafts = [
        _begin(policy, observation, target, histories.get(target.uid), now) for target in observation.targets
    ]
    live = [draft for draft in drafts if not draft.left_alone]
    if live:
        set_goals(policy, observation, learned, drafts, now)
    for draft in live:
        _smooth(policy, draft, now)
    if not (policy.target.launch and policy.dry_run):  # Then the workers are another scaler's.
        _report_abandoned_items(observation, learned.holders, live)
    if policy.target.launch:
        launching.launch_only_for_items(policy, observation, learned.holders, drafts)
    else:
        _avoid_surplus(policy, observation, learned.holders, drafts)
    for draft in live:
        _limit(policy, draft, now)
        if draft.target.template is not None:
            launching.apply_brake(observation, draft, draft.target.template, now)
    for draft in drafts:
        add_outlook(policy, observation, learned, draft, now)
    if not live:
        abandoned_backlog(observation, drafts)
    return [draft.finish(policy, observation.queue, learned.item_duration) for draft in drafts], learned


def _begin(
    policy: Policy, observation: Observation, target: Target, history: TargetHistory | None, now: float
) -> Draft:
    bounds = limits.bounds_of(policy, target, observation.wall(now))
    if finding := reason_to_leave_alone(policy, target, observation.hold):
        target = left_alone(target, finding.reason)
        # Starting afresh means that it does not shrink the moment it is ours again.
        afresh = TargetHistory(target.current)
        draft = Draft(target, bounds, afresh, left_alone=True)
        draft.add(Stage(Step.HOLD, target.current, finding.reason, finding.message))
        if finding.reason in _NEEDS_ATTENTION:
            draft.conditions.append(finding)
        return draft
    history = count_reverts(history or _first_history(observation, target), target.spec_size, now)
    if target.template is not None:
        history = launching.follow_template(history, target, target.template, now)
    history = track_shortfall(history, target, now)
    draft = Draft(target, bounds, history, blocked=blockage(history, target, now))
    if draft.blocked is not None:
        draft.conditions.append(draft.blocked)
    # A shortfall becomes a blockage with time, and a failure stops being its likely cause.
    lasting = draft.blocked is not None and draft.blocked.reason is not Reason.FAILURE_BACKOFF
    draft.steady = not policy.schedule and (history.short_since is None or lasting)
    if failing := failing_pods(target):
        draft.conditions.append(failing)
        draft.steady = False  # A pod that has restarted recovers with time alone.
        if all_pods_fail(target):
            draft.blocked = failing
    return draft


def _first_history(observation: Observation, target: Target) -> TargetHistory:
    if observation.took_over_at is None or not target.ever_resized:
        return TargetHistory(target.current)
    # The leader before us may just have used up its rate limit, or taken a drain step.
    size = target.current
    return TargetHistory(size, unknown_change_at=observation.took_over_at, inherited_size=size)


_NEEDS_ATTENTION = frozenset(
    (
        Reason.INVALID_ANNOTATION,
        Reason.MANAGED_ELSEWHERE,
        Reason.HPA_CONFLICT,
        Reason.NOT_ELASTIC,
        Reason.BUDGET_UNAVAILABLE,
        Reason.TARGET_UNREADABLE,
        Reason.INVALID_POLICY,
        Reason.INVALID_TEMPLATE,
    )
)


def _smooth(policy: Policy, draft: Draft, now: float) -> None:
    current, accepted = draft.target.current, draft.history.accepted
    urgent = draft.urgent or draft.missing is not None  # A hold must not be rounded down to the last goal.
    draft.add(smoothing.tolerate(draft.workers, accepted, policy.tolerance, draft.bounds, urgent=urgent))
    draft.history = smoothing.remember(draft.history, draft.workers, policy, now)
    launched = draft.history.launching
    if launched is None or draft.workers > current:  # A template has no shrink to put off.
        draft.add_passing(smoothing.stabilize(draft.history, current, policy))
    current = current if launched is None else launched.level
    draft.add_passing(smoothing.limit_rate(draft.workers, current, draft.history, policy, now))


def _report_abandoned_items(observation: Observation, holders: Holders, live: list[Draft]) -> None:
    if holders.abandoned_at is None or not isinstance(observation.queue, Reading):
        return
    for draft in live:
        draft.steady = False
        if finding := abandoned_items(holders, observation.queue):
            draft.conditions.append(finding)


def _avoid_surplus(policy: Policy, observation: Observation, holders: Holders, drafts: list[Draft]) -> None:
    queue = observation.queue
    jobs = [draft for draft in drafts if not draft.left_alone and draft.target.traits.runs_to_completion]
    if not jobs or queue is None or policy.target.elastic:
        return
    if isinstance(queue, Missing):
        for draft in jobs:
            if draft.workers > draft.target.current:
                message = "no new pods while it is unknown whether they would find items"
                draft.add(Stage(Step.SURPLUS, draft.target.current, queue.reason, message))
        return
    in_use = [
        draft.target.current if queue.gap is not None else places_in_use(draft.target) for draft in jobs
    ]
    if all(draft.workers <= kept for draft, kept in zip(jobs, in_use, strict=True)):
        return
    useful = workers_with_an_item(
        policy, queue, (*observation.targets, *observation.departed), holders.orphans
    )
    useful -= sum(draft.target.workers.active for draft in drafts if draft.left_alone)
    claims = []
    for draft, kept in zip(jobs, in_use, strict=True):
        wanted = min(draft.workers, draft.bounds.ceiling)
        # A blocked Job's places stay empty, so they take no item from the others.
        useful += max(kept - draft.target.workers.started, 0) if draft.blocked and len(jobs) > 1 else 0
        claims.append(Claim(min(kept, wanted), wanted, holds=draft.target.current))
    for draft, claim, allowed in zip(jobs, claims, fair_shares(useful, claims), strict=True):
        if allowed < claim.high:
            draft.add_passing(cut_surplus(draft.workers, allowed, holders, queue))


def _limit(policy: Policy, draft: Draft, now: float) -> None:
    target, blocked = draft.target, draft.blocked
    if blocked is not None and stops_growth(blocked, target) and draft.workers > target.current:
        draft.add(Stage(Step.CAPACITY, target.current, blocked.reason, blocked.message))
    _fall_back(policy, draft, now)
    draft.add(limits.within_bounds(draft.workers, draft.bounds))
    draft.add(limits.pinned(target))
    draft.add(limits.within_cap(draft.workers, draft.bounds, target))


def _fall_back(policy: Policy, draft: Draft, now: float) -> None:
    since, fallback = draft.history.missing_since, policy.fallback
    if draft.missing is None:
        if since is not None:
            draft.history = replace(draft.history, missing_since=None)
        return
    if since is None:
        since = now
        draft.history = replace(draft.history, missing_since=now)
    if fallback is None:
        return
    if now - since < fallback.after:
        draft.steady = False
    elif draft.workers <= fallback.workers:
        message = f"no data for {fallback.after:g}s: {draft.missing.detail}"
        draft.add(Stage(Step.FALLBACK, fallback.workers, Reason.FALLBACK, message))
