"""What a target, or what is left of one, is charged against a budget."""

from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.model.decision import Demand
from autoscaler.core.model.observation import JobFacts, JobPhase

# A policy and its Job are often deleted moments apart. Pods that outlast this are no longer our concern.
DEPARTED_FOR = 30.0


def request_of(demand: Demand, now: float) -> BudgetRequest:
    claim, target = demand.policy.budget, demand.target
    assert claim is not None
    given_up, until = demand.history.given_up
    # The cluster may be acting on a size that the spec does not show yet, or no longer shows.
    size = _fillable(max(target.current, target.pending.size, given_up if now < until else 0), target.job)
    size = 0 if target.sized_by_gate else size
    return BudgetRequest(
        wanted=demand.workers,
        places=max(
            size if demand.bounds.cap is None else min(size, demand.bounds.cap), target.workers.active
        ),
        terminating=target.workers.terminating,
        minimum=min(demand.bounds.min, demand.workers),
        cost=claim.cost,
        priority=claim.priority,
        weight=claim.weight,
        fixed=demand.left_alone,
        dry_run=demand.policy.dry_run,
        seniority=(target.created_at, target.uid),
    )


def request_before_demand(size: int, job: JobFacts, pods: int, cost: float) -> BudgetRequest:
    """A target that has not been decided for yet is charged for what it holds."""
    places = max(0 if job.gated else _fillable(size, job), pods)
    return BudgetRequest(places, places, cost=cost, fixed=True)


def request_after_departure(pods: int, cost: float) -> BudgetRequest:
    return BudgetRequest(0, pods, cost=cost, fixed=True)


def is_still_charged(*, terminating: bool, departed_for: float) -> bool:
    """For a pod of a target that has left the budget."""
    return terminating or departed_for < DEPARTED_FOR


def _fillable(size: int, job: JobFacts) -> int:
    """The part of a size for which pods are still made."""
    makes_pods = job.phase in (JobPhase.RUNNING, JobPhase.ENDLESS) and not job.manager and not job.is_sealed()
    return size if makes_pods else 0
