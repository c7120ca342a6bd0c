"""What a target, or what is left of one, is charged against a budget."""

from msgspec import Struct

from autoscaler.core.budget.allocation import LAST, BudgetRequest
from autoscaler.core.budget.terms import Terms
from autoscaler.core.model.decision import Demand
from autoscaler.core.model.observation import JobFacts, JobPhase, Target
from autoscaler.core.shrink.drain.growth import FILLED_WITHIN
from autoscaler.core.shrink.drain.job_controller import BATCH_PERIOD

# A policy and its Job are often deleted moments apart. Pods that outlast this are no longer our concern.
DEPARTED_FOR = 30.0


class FormerSize(Struct, frozen=True, gc=False):
    """A size that a target no longer has. A sync that read it makes its pods all the same."""

    size: int
    pods: int  # When last counted.
    until: float


def give_up(size: int, pods: int, now: float, lag: float) -> FormerSize:
    return FormerSize(size, pods, now + lag + (FILLED_WITHIN if pods < size else BATCH_PERIOD))


def follow(former: FormerSize | None, pods: int, now: float, lag: float) -> FormerSize | None:
    """It is charged for as long as pods keep arriving for it."""
    if former is None or now >= former.until:
        return None
    return give_up(former.size, pods, now, lag) if former.pods < pods <= former.size else former


def size_being_filled(target: Target) -> int:
    """The size up to which Kubernetes starts pods without asking us."""
    return 0 if starts_each_worker(target) else _fillable(target.current, target.job)


def starts_each_worker(target: Target) -> bool:
    """Whether it is we who replace a worker that ends."""
    return target.gates is not None or target.template is not None


def pods_made(target: Target) -> int:
    workers = target.workers
    return workers.active + workers.terminating + sum(not end.acknowledged for end in workers.finishes)


def request_of(demand: Demand, terms: Terms, set_aside: int) -> BudgetRequest:
    """`set_aside` are places that its size and its pods do not show."""
    target, cap = demand.target, demand.bounds.cap
    # A write may have landed that the spec does not show yet.
    size = 0 if target.gates is not None else _fillable(max(target.current, target.pending.size), target.job)
    size = max(size, set_aside)
    places = max(size if cap is None else min(size, cap), target.workers.active)
    # A sealed Job's last gates must open before it can end, so it takes its turn like any other.
    fixed = demand.left_alone and not target.sized_by_gate
    wanted = workers_wanted(demand)
    resized = target.ever_resized or target.template is not None
    if fixed and not terms.dry_run and not terms.charges(ever_resized=resized):
        return BudgetRequest(max(wanted, places), max(wanted, places), cost=0.0, fixed=True)
    return BudgetRequest(
        wanted=max(wanted, places) if fixed else wanted,
        places=places,
        terminating=target.workers.terminating,
        minimum=min(demand.bounds.min, wanted),
        cost=terms.cost,
        priority=terms.priority,
        weight=terms.weight,
        fixed=fixed,
        dry_run=terms.dry_run,
        seniority=(target.created_at, target.uid),
        namespace=terms.namespace,
    )


def workers_wanted(demand: Demand) -> int:
    """Of a target that is left alone, we start only the pods at its gate."""
    target, job = demand.target, demand.target.job
    if not demand.left_alone:
        return demand.workers
    if target.gates is None or job.phase is not JobPhase.RUNNING or target.deleting:
        return 0
    at_hand = target.workers.active + target.workers.gated
    most = at_hand if target.sealed or job.manager else job.remaining
    return demand.workers if most is None else min(demand.workers, most)


def places_before_demand(size: int, job: JobFacts, pods: int | None) -> int:
    """For a target that has not been decided for yet. `pods` are the open ones, or None if unseen."""
    if job.gated and pods is not None:
        return pods
    size = _fillable(size if job.remaining is None else min(size, job.remaining), job)
    return max(size, pods or 0)


def holding(terms: Terms, places: int, terminating: int = 0, *, wanted: int = 0) -> BudgetRequest:
    """Units that are taken, with no say in who is due what."""
    return BudgetRequest(
        wanted, places, terminating, cost=terms.cost, priority=LAST, fixed=True, namespace=terms.namespace
    )


def _fillable(size: int, job: JobFacts) -> int:
    """The part of a size for which pods are still made."""
    makes_pods = job.phase in (JobPhase.RUNNING, JobPhase.ENDLESS) and not job.manager and not job.is_sealed()
    return size if makes_pods else 0
