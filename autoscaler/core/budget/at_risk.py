"""`budget.priorityWhenAtRisk`: yielding for as long as a deadline allows, and no longer.

A Job is at risk from the last moment at which the workers that the higher priority would get it can still
finish in time. From then on it asks for no more than it needs, so it stays at risk, and does not flap.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from autoscaler.core.budget.allocation import BudgetRequest, NamespaceLimits, allocate
from autoscaler.core.budget.service import Standing
from autoscaler.core.goals.deadline import PLANNED_RISK, deadline_goal, why_unsupported
from autoscaler.core.goals.due import start_of
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.forecast import Work, work_left
from autoscaler.core.model.allotment import Allotment
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.history import Risk
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Observation, counts_completions
from autoscaler.core.model.readings import whole
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# Runs to time before yielding, and before believing that it cannot.
LEAST_EVIDENCE, GOOD_EVIDENCE = 3, 10
# The priority is given up again only if the Job could wait for this part of the time that is left.
CLEARLY_SAFE = 0.3


def with_reach(
    shares: list[Allotment], limit: float, requests: Sequence[BudgetRequest], limits: NamespaceLimits
) -> list[Allotment]:
    """Tell those with a second priority what it would get them, if all who share it wanted their most."""
    raised = {r.priority_at_risk for r in requests if r.priority_at_risk is not None and not r.fixed}
    if not raised:
        return shares

    def at_most(r: BudgetRequest) -> BudgetRequest:
        priority = r.priority if r.priority_at_risk is None or r.fixed else r.priority_at_risk
        # Only one with work left can come to be at risk.
        may_grow = priority in raised and not r.fixed and (r.priority_at_risk is None or r.wanted)
        wanted = max(r.most, r.wanted) if may_grow else r.wanted
        return replace(r, wanted=wanted, priority=priority, at_risk=0, standing=Standing())

    imagined = allocate(limit, [at_most(request) for request in requests], limits)
    rivals = (r for r in requests if r.places or r.priority_at_risk is None)
    slowest = max((request.frees_within for request in rivals), default=0.0)
    return [
        share
        if r.priority_at_risk is None
        else replace(share, within_reach=int(would.exact), handover=slowest)
        for r, share, would in zip(requests, shares, imagined, strict=True)
    ]


def weigh_risk(
    policy: Policy,
    observation: Observation,
    learned: Learned,
    draft: Draft,
    share: Allotment | None,
    now: Now,
) -> None:
    """Sets `history.risk`, or `can_yield_for`. `share` is the last that it was given."""
    target, risk = draft.target, draft.history.risk
    if draft.deadline is None or draft.left_alone or why_unsupported(policy, target):
        risk = None
    elif share is None:
        if draft.history.is_inherited(now) and (held := min(draft.count.current, draft.workers)):
            risk = Risk(held)  # The last leader may have found it at risk.
    elif draft.workers and (counts_completions(policy, target) or whole(observation.queue)):
        left = now.left_until(draft.deadline)
        allowed = max(draft.deadline - start_of(target, now.stamp + now.wall_offset), left)
        workers, margin = max(min(share.within_reach, draft.bounds.ceiling), 1), policy.goal.margin * allowed
        lead = min(share.handover, allowed / 2) + policy.scale_up.stabilize + 2 * policy.interval
        work = work_left(policy, learned, observation, target, now.stamp)
        if work is None:
            slack = left - lead - _untimed(draft, workers, policy, now)
            would_learn = slack > 0
        else:
            slack = _slack(work, workers, left - lead, margin)
            guesses_start = policy.worker.startup is None and not learned.runs.count and work.overhead > 0
            enough = GOOD_EVIDENCE if risk is not None and slack <= 0 else LEAST_EVIDENCE
            # A few more runs may show that there is no risk, if there is time to wait for them.
            at_best = (replace(work, overhead=0.0) if guesses_start else work).seconds(workers)
            has_time = left - lead - margin - at_best > LEAST_EVIDENCE * work.shape.mean
            would_learn = has_time and (work.shape.evidence < enough or (guesses_start and slack <= 0))
        was_at_risk = risk is not None and not risk.only_measures
        if would_learn and not was_at_risk:
            risk = Risk(1, only_measures=True)
        elif slack <= (CLEARLY_SAFE * left + lead if was_at_risk else 0):
            risk = Risk(_needed(policy, observation, learned, draft, now))
        else:
            risk, draft.can_yield_for = None, slack
    if risk != draft.history.risk:
        draft.history = replace(draft.history, risk=risk)


def _slack(work: Work, workers: int, left: float, margin: float) -> float:
    """How long it can stand still and yet meet the plan that the deadline's goal makes."""
    doubt = math.exp(work.shape.sigma / math.sqrt(max(work.shape.evidence, 1.0)))
    return left - max(doubt * work.seconds(workers) + margin, doubt * work.seconds(workers, PLANNED_RISK))


def _untimed(draft: Draft, workers: int, policy: Policy, now: Now) -> float:
    """While no item has finished: the least that the work takes, and the time for a few more to be timed."""
    began, queue = draft.target.workers.running_since[:1], whole(draft.queue)
    items = draft.bounds.cap or (queue.depth / policy.worker.concurrency if queue else 0)
    return (math.ceil(items / workers) + LEAST_EVIDENCE) * (now.stamp - began[0]) if began else 0.0


def _needed(policy: Policy, observation: Observation, learned: Learned, draft: Draft, now: Now) -> int:
    """Without the workers that `min`, a pin or another goal adds."""
    for_deadline = draft.stages[0].reason in (Reason.DEADLINE, Reason.DEADLINE_PASSED, Reason.NO_EVIDENCE)
    if for_deadline and all(stage.reason not in (Reason.AT_MIN, Reason.PINNED) for stage in draft.stages):
        return draft.workers
    current = draft.history.risk.workers if draft.history.risk else 0
    goal = deadline_goal(
        policy, learned, observation, draft.target, now, current=current, ceiling=draft.bounds.ceiling
    )
    return max(min(goal.workers, draft.workers), 1)
