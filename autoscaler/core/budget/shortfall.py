"""What a share that is smaller than a demand does to the ETA and to a deadline."""

from msgspec.structs import replace

from autoscaler.core.budget.charges import workers_wanted
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.forecast import work_left
from autoscaler.core.goals.wording import span
from autoscaler.core.model.decision import Demand, Share
from autoscaler.core.model.observation import Finding, JobPhase, Observation
from autoscaler.core.model.reasons import Reason


def with_share(
    demand: Demand, share: Share, learned: Learned, observation: Observation, now: float
) -> Demand:
    """The demand, with the outlook for the workers that it is granted and not for those that it wants."""
    target, claim, workers = demand.target, demand.policy.budget, share.granted
    if claim is None or workers >= workers_wanted(demand) or target.job.phase is not JobPhase.RUNNING:
        return demand
    allows = f"budget {claim.name} allows {workers} of the {demand.workers} workers wanted"
    if demand.left_alone:
        last = demand.stages[-1]
        demand = replace(
            demand, stages=(*demand.stages[:-1], replace(last, message=f"{last.message}; {allows}"))
        )
    work, wall = work_left(demand.policy, learned, observation, target, now), observation.wall(now)
    takes = None if work is None or (work.waiting and not workers) else work.seconds(workers)
    demand = replace(demand, eta=None if takes is None else wall + takes)
    if demand.deadline is None or (left := demand.deadline - wall) <= 0:
        return demand
    if (takes <= left) if takes is not None else workers > 0:
        return demand
    need = "" if takes is None else f", which need {span(takes)}"
    advice = share.cause or "raise budget.priority, or have the budget's limit raised"
    warning = Finding(Reason.DEADLINE_AT_RISK, f"{span(left)} left, and {allows}{need}; {advice}")
    others = (each for each in demand.conditions if each.reason is not Reason.DEADLINE_AT_RISK)
    return replace(demand, conditions=(*others, warning))
