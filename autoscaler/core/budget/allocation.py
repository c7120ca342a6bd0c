"""Dividing one budget by priority, minimum and weight."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.fairness import Claim, fair_shares
from autoscaler.core.model.decision import Demand, Share, Stage, Step
from autoscaler.core.model.reasons import Reason


class BudgetRequest(Struct, frozen=True, gc=False):
    """One target's claim, in workers."""

    wanted: int
    places: int  # What it may run without asking: its size, or its pods if they are more.
    terminating: int = 0
    minimum: int = 0
    cost: float = 1.0
    priority: int = 0
    weight: float = 1.0
    fixed: bool = False  # We do not resize it, so it keeps what it holds.
    dry_run: bool = False
    seniority: tuple[float, str] = (0.0, "")  # The older target wins a tie.

    @property
    def held(self) -> int:
        return self.places + self.terminating


def allocate(limit: float, requests: Sequence[BudgetRequest]) -> list[Share]:
    shares = _allocate(limit, [replace(r, fixed=True) if r.dry_run else r for r in requests])
    if not any(request.dry_run for request in requests):
        return shares
    # A dry run is shown what it would get, and takes nothing from the others.
    imagined = _allocate(limit, requests)
    return [imagined[i] if request.dry_run else shares[i] for i, request in enumerate(requests)]


def _allocate(limit: float, requests: Sequence[BudgetRequest]) -> list[Share]:
    shares = [Share(request.places, request.places, request.held) for request in requests]
    # What each is due depends only on what all want, so it does not flap as pods come and go.
    undivided = limit - sum(request.held * request.cost for request in requests if request.fixed)
    free = limit - sum(request.held * request.cost for request in requests)
    movable = sorted((i for i, r in enumerate(requests) if not r.fixed), key=lambda i: -requests[i].priority)
    for _, tier in groupby(movable, key=lambda i: requests[i].priority):
        indexes = list(tier)
        peers = [requests[index] for index in indexes]
        due = _entitlements(undivided, peers)
        kept = [min(peer.places, entitled) for peer, entitled in zip(peers, due, strict=True)]
        claims = [Claim(kept[i], due[i], peer.cost, peer.weight, peer.places) for i, peer in enumerate(peers)]
        granted = fair_shares(max(free, 0) + _cost(kept, peers), claims)
        undivided -= _cost(due, peers)
        # Places still owed to this priority are kept from the lower ones as they come free.
        free -= _cost(due, peers) - _cost(kept, peers)
        for index, entitled, grant in zip(indexes, due, granted, strict=True):
            shares[index] = Share(entitled, grant, requests[index].held)
    return shares


def _entitlements(total: float, peers: Sequence[BudgetRequest]) -> list[int]:
    minimums = fair_shares(total, [Claim(0, p.minimum, p.cost, p.weight, p.places) for p in peers])
    claims = [
        Claim(low, p.wanted, p.cost, p.weight, p.places) for low, p in zip(minimums, peers, strict=True)
    ]
    return fair_shares(total, claims)


def _cost(workers: Sequence[int], requests: Sequence[BudgetRequest]) -> float:
    return sum(count * request.cost for count, request in zip(workers, requests, strict=True))


def within_share(demand: Demand, share: Share) -> Stage | None:
    wanted, claim = demand.workers, demand.policy.budget
    if claim is None or wanted <= share.granted:
        return None
    if share.granted < share.entitled:
        message = f"due {share.entitled} of budget {claim.name}; waiting for other pods to end"
        return Stage(Step.BUDGET, share.granted, Reason.BUDGET_WAITING, message)
    if share.granted < min(demand.bounds.min, wanted):
        message = f"budget {claim.name} has room for {share.granted}, below min ({demand.bounds.min})"
        return Stage(Step.BUDGET, share.granted, Reason.BUDGET_BELOW_MIN, message)
    message = f"{wanted} wanted; its share of budget {claim.name} is {share.granted}"
    return Stage(Step.BUDGET, share.granted, Reason.BUDGET_SHARE, message)
