"""Dividing one budget by priority, minimum and weight, within each namespace's limit."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.fairness import Claim, fair_shares
from autoscaler.core.model.decision import Share, Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# Below every priority that a policy can state. What is held at it delays others' growth, and shrinks nobody.
LAST = -math.inf

NamespaceLimits = Mapping[str, float]
_NO_LIMITS: NamespaceLimits = {}


class BudgetRequest(Struct, frozen=True, gc=False):
    """One target's claim, in workers."""

    wanted: int
    places: int  # What it may run without asking: its size, or its pods if they are more.
    terminating: int = 0
    minimum: int = 0
    cost: float = 1.0
    priority: float = 0
    weight: float = 1.0
    fixed: bool = False  # It keeps what it holds, and gets more only of what nobody else wants.
    dry_run: bool = False
    seniority: tuple[float, str] = (0.0, "")  # The older target wins a tie.
    namespace: str = ""
    kept: int = 0  # The places that it is due whatever the others want, as it may not shrink.

    @property
    def held(self) -> int:
        return self.places + self.terminating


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
) -> list[Share]:
    real = _with_leftovers(limit, [request for request in requests if not request.dry_run], limits)
    if len(real) == len(requests):
        return real
    # A dry run is shown what it would get. The others' shares are made without it.
    imagined, others = _with_leftovers(limit, requests, limits), iter(real)
    return [imagined[i] if request.dry_run else next(others) for i, request in enumerate(requests)]


def _with_leftovers(limit: float, requests: Sequence[BudgetRequest], limits: NamespaceLimits) -> list[Share]:
    wishes = {
        index: BudgetRequest(r.wanted - r.places, 0, cost=r.cost, priority=LAST, namespace=r.namespace)
        for index, r in enumerate(requests)
        if r.fixed and r.wanted > r.places
    }
    shares = _within_limits(limit, [*requests, *wishes.values()], limits)
    for index, more in zip(wishes, shares[len(requests) :], strict=True):
        own = shares[index]
        shares[index] = Share(own.entitled + more.entitled, own.granted + more.granted, own.held, more.cause)
    return shares[: len(requests)]


def _within_limits(limit: float, requests: list[BudgetRequest], limits: NamespaceLimits) -> list[Share]:
    """A namespace first divides its own limit, by the same rules. Its targets then ask for no more."""
    limited = defaultdict(list)
    for index, request in enumerate(requests):
        if request.namespace in limits:
            limited[request.namespace].append(index)
    at_home: dict[int, Share] = {}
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
    return shares


def _by_priority(
    limit: float, requests: Sequence[BudgetRequest], limits: NamespaceLimits, at_home: Mapping[int, Share]
) -> list[Share]:
    shares = [Share(request.places, request.places, request.held) for request in requests]
    # What each is due depends only on what all want, so it does not flap as pods come and go.
    undivided, dues = limit, _Allowance(limits)
    holdings = _Allowance(limits)
    free = limit - sum(holdings.charge(request, request.held) for request in requests)
    ranked = sorted(range(len(requests)), key=lambda i: -requests[i].priority)
    for _, group in groupby(ranked, key=lambda i: requests[i].priority):
        tier = list(group)
        undivided -= sum(dues.charge(requests[i], requests[i].held) for i in tier if requests[i].fixed)
        indexes = [i for i in tier if not requests[i].fixed]
        peers = [requests[i] for i in indexes]
        due = _entitlements(undivided, peers)
        claims = [
            Claim(
                min(p.places, n),
                min(n, at_home[i].granted) if i in at_home else n,
                p.cost,
                p.weight,
                p.places,
            )
            for i, p, n in zip(indexes, peers, due, strict=True)
        ]
        granted = fair_shares(max(free, 0) + sum(claim.low * claim.cost for claim in claims), claims)
        for index, peer, entitled, grant in zip(indexes, peers, due, granted, strict=True):
            shares[index] = Share(entitled, grant, peer.held)
            undivided -= dues.charge(peer, entitled)
            # Places still owed to this priority are kept from the lower ones as they come free.
            free -= holdings.charge(peer, max(entitled - peer.places, 0))
    return shares


def _entitlements(total: float, peers: Sequence[BudgetRequest]) -> list[int]:
    total = max(total, 0)
    minimums = fair_shares(
        total, [Claim(p.kept, max(p.minimum, p.kept), p.cost, p.weight, p.places) for p in peers]
    )
    claims = [
        Claim(low, p.wanted, p.cost, p.weight, p.places) for low, p in zip(minimums, peers, strict=True)
    ]
    return fair_shares(total, claims)


def within_share(policy: Policy, draft: Draft, share: Share) -> Stage | None:
    wanted, claim = draft.workers, policy.budget
    if claim is None or wanted <= share.granted:
        return None
    if share.granted < share.entitled:
        reason = Reason.BUDGET_WAITING
        message = f"due {share.entitled} of budget {claim.name}; waiting for other pods to end"
    elif share.granted < min(draft.bounds.min, wanted):
        reason = Reason.BUDGET_BELOW_MIN
        message = f"budget {claim.name} has room for {share.granted}, below min ({draft.bounds.min})"
    else:
        reason = Reason.BUDGET_SHARE
        message = f"{wanted} wanted; its share of budget {claim.name} is {share.granted}"
    return Stage(Step.BUDGET, share.granted, reason, f"{message}; {share.cause}" if share.cause else message)
