"""A budget as one pass sees it.

A budget spans queues, and dividing it takes as long as it has claimants. So most passes only enter their
targets' requests and go by the shares that stand, and now and then one is asked to divide it afresh.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.allocation import BudgetRequest, allocate
from autoscaler.core.budget.charges import request_of
from autoscaler.core.model.actions import Action, OpenGates, Resize
from autoscaler.core.model.decision import Demand, Share


class Account(Struct, frozen=True, gc=False):
    """One target's latest request, and its share with the request that it was given for."""

    request: BudgetRequest
    share: Share | None = None
    shared_for: BudgetRequest | None = None

    @property
    def is_stale(self) -> bool:
        return self.request != self.shared_for


class Ledger(Struct, frozen=True, gc=False):
    """A budget's limit and accounts."""

    limit: float
    accounts: Mapping[str, Account] = {}  # By UID.
    divide: bool = True
    unaccounted: Sequence[BudgetRequest] = ()  # Held by targets with no account yet, or none any more.
    holdings_known: bool = True  # False while some claimant's pods cannot be watched.


def open_accounts(ledger: Ledger, demands: Sequence[Demand], now: float) -> dict[str, Account]:
    """The accounts that these demands change, other queues' included if the budget is divided."""
    changed = {}
    for demand in demands:
        request, old = request_of(demand, now), ledger.accounts.get(demand.target.uid)
        if old is None or old.request != request:
            changed[demand.target.uid] = Account(request) if old is None else replace(old, request=request)
    if not ledger.divide:
        return changed
    everyone = sorted({**ledger.accounts, **changed}.items(), key=lambda item: item[1].request.seniority)
    requests = [account.request for _, account in everyone]
    if ledger.holdings_known:
        shares = allocate(ledger.limit, [*requests, *ledger.unaccounted])
    else:
        shares = [_kept(request) for request in requests]
    for (uid, account), share in zip(everyone, shares, strict=False):
        if account.is_stale or account.share != share:
            changed[uid] = Account(account.request, share, account.request)
    return changed


def usable_share(account: Account) -> Share | None:
    """None if the target wants to grow, and must wait for the next division."""
    request, share, shared_for = account.request, account.share, account.shared_for
    if share is None or shared_for is None:
        return None if request.wanted > request.places else _kept(request)
    if request == shared_for:
        return share
    kept = min(share.granted, request.places)
    if replace(request, places=shared_for.places, terminating=shared_for.terminating) == shared_for:
        # Only its pods have changed. What it was granted is still set aside for it.
        leaving = max(request.terminating - shared_for.terminating, 0)
        return Share(share.entitled, max(share.granted - leaving, kept), request.held)
    return None if request.wanted > request.places else Share(share.entitled, kept, request.held)


def reserve(account: Account, actions: Sequence[Action]) -> Account:
    """A place is taken from the moment that we decide to ask for it."""
    places = account.request.places
    for action in actions:
        target = action.decision.target
        if isinstance(action, OpenGates):
            places = max(places, target.workers.active + len(action.pods))
        elif isinstance(action, Resize) and not target.sized_by_gate:
            places = max(places, action.size)
    return replace(account, request=replace(account.request, places=places))


def _kept(request: BudgetRequest) -> Share:
    """While it is unknown what is free, a target may keep its places and take no more."""
    return Share(request.wanted, min(request.wanted, request.places), request.held)
