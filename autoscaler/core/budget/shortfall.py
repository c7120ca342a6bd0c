"""What a share that is smaller than a demand does to the ETA and to a deadline."""

from msgspec.structs import replace

from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.forecast import work_left
from autoscaler.core.goals.wording import span
from autoscaler.core.model.allotment import Allotment
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, JobPhase, Observation
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy


def report_shortfall(
    policy: Policy, observation: Observation, learned: Learned, draft: Draft, share: Allotment, now: Now
) -> None:
    """Give it the outlook for the workers that it is granted, and not for those that it wants."""
    target, claim, workers = draft.target, policy.budget, share.granted
    if claim is None or target.job.phase is not JobPhase.RUNNING:
        return
    allows = f"budget {claim.name} allows {workers} of the {draft.workers} workers wanted"
    if draft.left_alone:
        draft.stages[-1] = replace(draft.stages[-1], message=f"{draft.stages[-1].message}; {allows}")
    work = work_left(policy, learned, observation, target, now.stamp)
    takes = None if work is None or (work.waiting and not workers) else work.seconds(workers)
    draft.eta = None if takes is None else now.stamp + now.wall_offset + takes
    if draft.deadline is None or (left := now.left_until(draft.deadline)) <= 0:
        return
    if claim.raised_priority is not None and not draft.left_alone:
        # Yielding, and then the wait for places at the higher priority, are part of the plan.
        reach = max(min(share.within_reach, draft.bounds.ceiling), workers)
        if reach > workers and (work is None or work.seconds(reach) <= left):
            return
    if (takes <= left) if takes is not None else workers > 0:
        return
    need = "" if takes is None else f", which need {span(takes)}"
    field = "priority" if claim.raised_priority is None else "priorityWhenAtRisk"
    advice = share.cause or f"raise budget.{field}, or have the budget's limit raised"
    warning = Finding(Reason.DEADLINE_AT_RISK, f"{span(left)} left, and {allows}{need}; {advice}")
    draft.conditions = [*(each for each in draft.conditions if each.reason is not warning.reason), warning]
