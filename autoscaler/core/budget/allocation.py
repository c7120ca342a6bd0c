"""Dividing one budget by priority, minimum and weight, within each namespace's limit."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from msgspec.structs import replace

from autoscaler.core.budget.service import Party
from autoscaler.core.budget.turns import share_out
from autoscaler.core.goals.wording import span
from autoscaler.core.model.allotment import Allotment
from autoscaler.core.model.decision import Share, Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# Below every priority that a policy can state. What is held at it delays others' growth, and shrinks nobody.
LAST = -math.inf

NamespaceLimits = Mapping[str, float]
_NO_LIMITS: NamespaceLimits = {}


class BudgetRequest(Party, frozen=True, gc=False):
    """One target's claim, in workers."""

    priority: float = 0
    fixed: bool = False  # It keeps what it holds, and gets more only of what nobody else wants.
    dry_run: bool = False
    seniority: tuple[float, str] = (0.0, "")  # The older target wins a tie.
    namespace: str = ""
    most: int = 0  # That it may ever want.
    frees_within: float = 0.0  # The seconds that it takes to give a place back.
    priority_at_risk: float | None = None
    at_risk: int = 0  # The workers that have that priority now.


class _Allowance:
    """What more each namespace can be charged against the others."""

    def __init__(self, limits: NamespaceLimits) -> None:
        self._left = dict(limits)

    def charge(self, request: BudgetRequest, workers: int) -> float:
        """Returns the units that count."""
        units = workers * request.cost
        if request.namespace in self._left:
            units = min(units, self._left[request.namespace])
            self._left[request.namespace] -= units
        return units


def units_used(requests: Sequence[BudgetRequest], limits: NamespaceLimits) -> float:
    allowance = _Allowance(limits)
    return sum(allowance.charge(request, request.held) for request in requests)


def allocate(
    limit: float, requests: Sequence[BudgetRequest], limits: NamespaceLimits = _NO_LIMITS
) -> list[Allotment]:
    real = _in_parts(limit, [request for request in requests if not request.dry_run], limits)
    if len(real) == len(requests):
        return real
    # A dry run is shown what it would get. The others' shares are made without it.
    imagined, others = _in_parts(limit, requests, limits), iter(real)
    return [imagined[i] if request.dry_run else next(others) for i, request in enumerate(requests)]


def _in_parts(limit: float, requests: Sequence[BudgetRequest], limits: NamespaceLimits) -> list[Allotment]:
    """A request has a second part at another priority if it is fixed and wants more, or if it is at risk."""
    firsts, seconds = list(requests), {}
    for index, r in enumerate(requests):
        if r.fixed and r.wanted > r.places:
            seconds[index] = BudgetRequest(
                r.wanted - r.places, 0, cost=r.cost, priority=LAST, namespace=r.namespace
            )
        elif r.at_risk and r.priority_at_risk is not None and not r.fixed:
            n = r.at_risk
            places, minimum, kept = min(r.places, n), min(r.minimum, n), min(r.kept, n)
            seconds[index] = replace(
                r,
                wanted=n,
                places=places,
                terminating=0,
                minimum=minimum,
                kept=kept,
                priority=r.priority_at_risk,
            )
            firsts[index] = replace(
                r,
                wanted=r.wanted - n,
                places=r.places - places,
                minimum=r.minimum - minimum,
                kept=r.kept - kept,
            )
    shares = _within_limits(limit, [*firsts, *seconds.values()], limits)
    for index, second in zip(seconds, shares[len(requests) :], strict=True):
        first = shares[index]
        shares[index] = Allotment(
            first.entitled + second.entitled,
            first.granted + second.granted,
            requests[index].held,
            second.cause or first.cause,
            exact=first.granted if requests[index].fixed else first.exact + second.exact,
        )
    return shares[: len(requests)]


def _within_limits(limit: float, requests: list[BudgetRequest], limits: NamespaceLimits) -> list[Allotment]:
    """A namespace first divides its own limit, by the same rules. Its targets then ask for no more."""
    limited = defaultdict(list)
    for index, request in enumerate(requests):
        if request.namespace in limits:
            limited[request.namespace].append(index)
    at_home: dict[int, Allotment] = {}
    for namespace, indexes in limited.items():
        own = _by_priority(limits[namespace], [requests[index] for index in indexes], _NO_LIMITS, {})
        at_home.update(zip(indexes, own, strict=True))
    asked = list(requests)
    for index, share in at_home.items():
        minimum = min(requests[index].minimum, share.entitled)
        asked[index] = replace(requests[index], wanted=share.entitled, minimum=minimum)
    shares = _by_priority(limit, asked, limits, at_home)
    for index, share in at_home.items():
        if shares[index].granted == share.granted < requests[index].wanted:
            cause = f"its namespace's limit is {limits[requests[index].namespace]:g}"
            shares[index] = replace(shares[index], cause=cause)
        if shares[index].exact >= share.entitled:  # Its turns are those within its namespace.
            found = shares[index]
            shares[index] = replace(share, entitled=found.entitled, granted=found.granted, cause=found.cause)
    return shares


def _by_priority(
    limit: float, requests: Sequence[BudgetRequest], limits: NamespaceLimits, at_home: Mapping[int, Share]
) -> list[Allotment]:
    shares = [Allotment(request.places, request.places, request.held) for request in requests]
    # What each is due depends only on what all want and on whose turn it is, so it does not flap.
    undivided, dues = limit, _Allowance(limits)
    holdings = _Allowance(limits)
    free = limit - sum(holdings.charge(request, request.held) for request in requests)
    is_clogged = any(request.standing.is_slow for request in requests)
    ranked = sorted(range(len(requests)), key=lambda i: -requests[i].priority)
    for _, group in groupby(ranked, key=lambda i: requests[i].priority):
        tier = list(group)
        undivided -= sum(dues.charge(requests[i], requests[i].held) for i in tier if requests[i].fixed)
        indexes = [i for i in tier if not requests[i].fixed]
        peers = [requests[i] for i in indexes]
        at_most = [at_home[i].granted if i in at_home else requests[i].wanted for i in indexes]
        dealt = share_out(undivided, free, peers, is_clogged=is_clogged, at_most=at_most)
        for index, peer, share in zip(indexes, peers, dealt, strict=True):
            shares[index] = share
            undivided -= dues.charge(peer, share.entitled)
            # Places still owed to this priority are kept from the lower ones as they come free.
            free -= holdings.charge(peer, max(share.entitled - peer.places, 0))
    return shares


def within_share(policy: Policy, draft: Draft, share: Allotment) -> Stage | None:
    wanted, claim, risk = draft.workers, policy.budget, draft.history.risk if draft.workers else None
    if claim is None:
        return None
    raised = f"{risk.workers} have priority {claim.priority_when_at_risk} for the deadline" if risk else ""
    if wanted <= share.granted:
        return (
            Stage(Step.BUDGET, wanted, Reason.PRIORITY_RAISED, f"of {wanted} workers, {raised}")
            if risk
            else None
        )
    if share.awaits_turn and not share.granted and not draft.bounds.min:
        reason = Reason.AWAITING_TURN
        message = f"{wanted} wanted; budget {claim.name} has too few places for all, so they take turns"
    elif share.granted < share.entitled:
        reason = Reason.BUDGET_WAITING
        message = f"due {share.entitled} of budget {claim.name}; waiting for other pods to end"
    elif share.granted < min(draft.bounds.min, wanted):
        reason = Reason.BUDGET_BELOW_MIN
        message = f"budget {claim.name} has room for {share.granted}, below min ({draft.bounds.min})"
    else:
        reason = Reason.BUDGET_SHARE
        message = f"{wanted} wanted; its share of budget {claim.name} is {share.granted}"
    if draft.can_yield_for is not None:
        raised = f"its deadline lets it yield for about {span(draft.can_yield_for)} more"
    return Stage(Step.BUDGET, share.granted, reason, "; ".join(filter(None, (message, share.cause, raised))))
