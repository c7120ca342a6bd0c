"""What a target, or what is left of one, is charged against a budget."""

import math

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.allocation import LAST, BudgetRequest
from autoscaler.core.budget.service import TURN
from autoscaler.core.budget.terms import Terms
from autoscaler.core.goals.estimates.learning import Learned, startup_time
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.job_controller import BATCH_PERIOD, FILLED_WITHIN
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import JobFacts, JobPhase, Target, is_one_item
from autoscaler.policy import Mode, Policy

# A policy and its Job are often deleted moments apart. Pods that outlast this are no longer our concern.
DEPARTED_FOR = 30.0
# A turn lasts long enough that starting its workers is a small part of it.
STARTS_IN_A_TURN = 10
LONG_ITEM = 1.5  # Times the usual.


class Charge(Struct, frozen=True, gc=False):
    """What a target's way of running workers tells its budget."""

    wanted: int
    size: int  # The workers that it holds places for, whatever its pods show.
    # The size up to which Kubernetes starts pods without asking us. None if it is we who start each worker.
    filled_to: int | None
    fixed: bool  # It is left alone, so it keeps what it holds.
    ever_resized: bool
    turn: float = math.inf  # As in `Party`.
    frees_within: float = 0.0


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


def pods_made(target: Target) -> int:
    workers = target.workers
    return workers.active + workers.terminating + len(workers.unacknowledged)


def request_of(draft: Draft, charge: Charge, terms: Terms, set_aside: int) -> BudgetRequest:
    """`set_aside` are places that its size and its pods do not show."""
    target, cap, wanted, fixed = draft.target, draft.bounds.cap, charge.wanted, charge.fixed
    size = max(charge.size, set_aside)
    places = max(size if cap is None else min(size, cap), target.workers.active)
    if fixed and not terms.dry_run and not terms.charges(ever_resized=charge.ever_resized):
        return BudgetRequest(max(wanted, places), max(wanted, places), cost=0.0, fixed=True)
    return BudgetRequest(
        wanted=max(wanted, places) if fixed else wanted,
        places=places,
        terminating=target.workers.terminating,
        minimum=min(draft.bounds.min, wanted),
        cost=terms.cost,
        priority=terms.priority,
        weight=terms.weight,
        fixed=fixed,
        dry_run=terms.dry_run,
        seniority=(target.created_at, target.uid),
        kept=0 if draft.bounds.least is None else min(places, wanted),
        namespace=terms.namespace,
        turn=charge.turn,
        most=draft.bounds.max,
        frees_within=charge.frees_within,
        priority_at_risk=terms.priority_at_risk,
        at_risk=min(draft.history.risk.workers, wanted) if draft.history.risk else 0,
    )


def with_pace(charge: Charge, policy: Policy, learned: Learned, draft: Draft, now: Now) -> Charge:
    """How soon the target can give a place back, and how often it may be asked to."""
    if policy.mode is Mode.IMMEDIATE or charge.fixed:
        return charge
    startup = startup_time(policy, learned)
    turn = 0.0 if charge.filled_to is None else max(TURN, _roughly(STARTS_IN_A_TURN * startup))
    # Until an item has been timed, it takes at least as long as the oldest has so far.
    first = draft.target.workers.running_since[:1] if is_one_item(policy, draft.target) else ()
    takes = learned.item_duration or (now.stamp - first[0] if first else 0.0)
    return replace(charge, turn=turn, frees_within=_roughly(LONG_ITEM * takes + startup))


def _roughly(seconds: float) -> float:
    """Rounded up, since each change of a request has the budget divided again."""
    return 1.5 ** math.ceil(math.log(max(seconds, 1.0), 1.5))


def places_before_demand(size: int, job: JobFacts, pods: int | None, *, fills_itself: bool) -> int:
    """For a target that has not been decided for yet. `pods` are those that may work, or None if unseen.

    Unless it `fills_itself`, its size starts no worker without us.
    """
    if pods is not None and not fills_itself:
        return pods
    size = fillable(size if job.remaining is None else min(size, job.remaining), job)
    return max(size, pods or 0)


def holding(terms: Terms, places: int, terminating: int = 0, *, wanted: int = 0) -> BudgetRequest:
    """Units that are taken, with no say in who is due what."""
    return BudgetRequest(
        wanted, places, terminating, cost=terms.cost, priority=LAST, fixed=True, namespace=terms.namespace
    )


def fillable(size: int, job: JobFacts) -> int:
    """The part of a size for which pods are still made."""
    may_run = job.phase in (JobPhase.RUNNING, JobPhase.ENDLESS) or job.is_queued
    makes_pods = may_run and not job.manager and not job.is_sealed()
    return size if makes_pods else 0
