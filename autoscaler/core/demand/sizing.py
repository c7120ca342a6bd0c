"""The first stage: the policy's goal as a number for each target on a queue."""

from msgspec.structs import replace

from autoscaler.core.budget.fairness import Claim, fair_shares
from autoscaler.core.demand.missing_data import hold_without_data
from autoscaler.core.demand.stuck_pods import replacements
from autoscaler.core.goals import busy_workers
from autoscaler.core.goals.deadline import deadline_goal, outlook, parked_with_deadline, why_unsupported
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.goal import Goal
from autoscaler.core.goals.queues import combine_goals, goal_of_each, queue_goal
from autoscaler.core.goals.staffing import idle_workers_leave
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import DEADLINE_ANNOTATION, Policy


def set_goals(
    policy: Policy, observation: Observation, learned: Learned, drafts: list[Draft], now: Now
) -> None:
    queue = observation.queue
    live = [draft for draft in drafts if not draft.left_alone]
    if isinstance(queue, Reading) and not policy.goal.is_deadline:
        goal, needs = _from_queues(policy, observation, queue, learned, drafts, now)
        total = goal.workers + policy.spare
        for draft, share in zip(live, _divide(total, drafts), strict=True):
            _adopt(draft, goal)
            draft.needs = needs
            if policy.spare:
                message = f"{policy.spare} spare on top of {goal.workers}: {goal.message}"
                draft.add(Stage(Step.SPARE, total, Reason.SPARE, message))
                draft.urgent = True  # Or the tolerance would let demand use them up.
            if share != total:
                message = f"its part of {total}, on a queue that {len(drafts)} targets share"
                draft.add(Stage(Step.SHARE, share, Reason.SHARED_QUEUE, message))
            if stage := replacements(draft, now):
                draft.add(stage)
                draft.urgent = True
    first_item = learned.startup.loading(policy) + (learned.item_duration or 0.0)
    for draft in live:
        if _plans_for_deadline(policy, draft):
            goal = deadline_goal(
                policy,
                learned,
                observation,
                draft.target,
                now,
                current=draft.count.current,
                ceiling=draft.bounds.ceiling,
            )
            if not draft.stages or goal.workers > draft.workers:
                draft.stages.clear()
                _adopt(draft, goal)
        hold_without_data(observation, draft, first_item, now)


def _from_queues(
    policy: Policy,
    observation: Observation,
    queue: Reading,
    learned: Learned,
    drafts: list[Draft],
    now: Now,
) -> tuple[Goal, dict[str, Stage] | None]:
    current = sum(d.target.workers.started if d.left_alone else d.count.current - d.inert for d in drafts)
    # A goal that holds the current size would otherwise gain the spare workers again on every pass.
    current = max(current - policy.spare, 0)
    # Even for unschedulable pods: the longer items wait, the more a wait goal would ask for.
    blocked = all(draft.stuck is not None for draft in drafts if not draft.left_alone)
    needs = None
    if busy_workers.lacks_in_flight(policy, observation, queue):
        queue = busy_workers.with_pods_in_flight(policy, learned.holders, observation, queue)
        observation = replace(observation, queue=queue)
    if policy.queues:
        goals = goal_of_each(policy, learned, observation, now, current=current, blocked=blocked)
        needs = {name: Stage(Step.GOAL, g.workers, g.reason, g.message) for name, g in goals.items()}
        goal = combine_goals(policy.combine, goals)
    else:
        goal = queue_goal(policy, learned, observation, queue, now, current=current, blocked=blocked)
    if not goal.urgent and busy_workers.would_strand_items(policy, observation, queue):
        goal = replace(goal, urgent=True)
    if idle_workers_leave(policy, learned, observation):
        return goal, needs
    return busy_workers.keep_one_while_items_flow(goal, queue, current), needs


def _plans_for_deadline(policy: Policy, draft: Draft) -> bool:
    """An annotation that the queries cannot support is reported, and the policy's own goal holds."""
    target = draft.target
    if policy.goal.is_deadline:
        return True
    if target.annotations.deadline is None or not target.job.runs_to_completion:
        return False
    problem = why_unsupported(policy, target)
    if problem and all(each.reason is not Reason.GOAL_UNSUPPORTED for each in draft.conditions):
        message = f"the {DEADLINE_ANNOTATION} annotation is ignored: {problem}"
        draft.conditions.append(Finding(Reason.GOAL_UNSUPPORTED, message))
    return not problem


def _adopt(draft: Draft, goal: Goal) -> None:
    draft.add(Stage(Step.GOAL, goal.workers, goal.reason, goal.message))
    draft.urgent = goal.urgent
    draft.conditions.extend(goal.conditions)


def _divide(total: int, drafts: list[Draft]) -> list[int]:
    """Shares for the targets that we scale. What one cannot use goes to the others."""
    live = [draft for draft in drafts if not draft.left_alone]
    if len(drafts) == 1:
        return [total]
    total = max(total - sum(draft.target.workers.started for draft in drafts if draft.left_alone), 0)
    if len(live) == 1:
        return [total]
    claims = [_claim(draft) for draft in live]
    shares = fair_shares(total, claims)
    if any(draft.stuck for draft in live):
        # A blocked target goes on asking, or it would never find out that it is free again.
        usable = [
            Claim(0, min(claim.high, draft.target.workers.started)) if draft.stuck else claim
            for draft, claim in zip(live, claims, strict=True)
        ]
        others = fair_shares(total, usable)
        shares = [shares[i] if draft.stuck else others[i] for i, draft in enumerate(live)]
    if total > sum(claim.high for claim in claims):
        # Spread what none can use, so that each one's reason names the limit that it is at.
        extra = -(-(total - sum(claim.high for claim in claims)) // len(live))
        shares = [share + extra for share in shares]
    return shares


def _claim(draft: Draft) -> Claim:
    bounds, pin = draft.bounds, draft.target.annotations.pinned
    if pin is not None:
        size = pin if bounds.cap is None else min(pin, bounds.cap)
        return Claim(bounds.paused(size), bounds.paused(size))
    low, high = bounds.paused(min(bounds.min, bounds.ceiling)), bounds.paused(bounds.ceiling)
    return Claim(low, high, holds=draft.history.accepted)


def add_outlook(policy: Policy, observation: Observation, learned: Learned, draft: Draft, now: Now) -> None:
    # Left alone, a Job can count on no more workers than it has.
    ceiling = draft.count.current if draft.left_alone else draft.bounds.paused(draft.bounds.ceiling)
    seen = outlook(policy, learned, observation, draft.target, now, workers=draft.workers, ceiling=ceiling)
    stands_still = draft.stuck is not None and not draft.target.workers.ready
    draft.eta, draft.deadline = None if stands_still else seen.eta, seen.deadline
    draft.conditions.extend(seen.conditions)
    is_parked = not draft.workers and not draft.target.workers.active
    if is_parked and (doomed := parked_with_deadline(draft.target, now)):
        draft.conditions.append(doomed)
