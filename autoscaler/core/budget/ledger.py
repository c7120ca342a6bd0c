"""A budget as one pass sees it.

A budget spans queues, and dividing it takes as long as it has claimants. So most passes only enter their
targets' requests and go by the shares that stand, and now and then one is asked to divide it afresh.
"""

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget import charges
from autoscaler.core.budget.allocation import LAST, BudgetRequest, NamespaceLimits, allocate
from autoscaler.core.budget.at_risk import with_reach
from autoscaler.core.budget.charges import Charge, FormerSize
from autoscaler.core.budget.service import TURN, Service, record_service
from autoscaler.core.budget.terms import Terms, stated_terms
from autoscaler.core.model.actions import Action
from autoscaler.core.model.allotment import Allotment
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.policy import Policy


class Account(Struct, frozen=True, gc=False):
    """One target's latest request, and its share with the request that it was given for."""

    request: BudgetRequest
    share: Allotment | None = None
    shared_for: BudgetRequest | None = None
    size: int = 0  # What Kubernetes was filling, when we last looked.
    former: FormerSize | None = None
    service: Service | None = None

    @property
    def is_stale(self) -> bool:
        return self.request != self.shared_for


class Ledger(Struct, frozen=True, gc=False):
    """A budget's limits and accounts."""

    limit: float
    accounts: Mapping[str, Account] = {}  # By UID.
    divide: bool = True
    terms: Terms | None = None  # Of this pass's policy, if the config has had a say in them.
    unaccounted: Sequence[BudgetRequest] = ()  # Held by targets with no account yet, or none any more.
    limits: NamespaceLimits = {}
    unseen: Collection[str] = ()  # The namespaces that may hold more than we can see.
    cause: str = ""  # What is amiss, for those who go short.


def open_accounts(
    policy: Policy, ledger: Ledger, due: Sequence[tuple[Draft, Charge]], now: Now, lag: float
) -> dict[str, Account]:
    """The accounts that these charges change, other queues' included if the budget is divided."""
    changed = {}
    for draft, charge in due:
        old = ledger.accounts.get(draft.target.uid)
        account = _updated(old, draft, charge, ledger.terms or stated_terms(policy), now, lag)
        if account != old:
            changed[draft.target.uid] = account
    if not ledger.divide:
        return changed
    everyone = sorted({**ledger.accounts, **changed}.items(), key=lambda item: item[1].request.seniority)
    requests = [_with_standing(account, now) for _, account in everyone]
    shares = _divide(ledger, requests)
    real = [(r, share) for r, share in zip(requests, shares, strict=False) if not r.dry_run]
    is_awaited = any(share.granted < share.entitled for _, share in real)
    is_scarce = any(share.granted < request.wanted for request, share in real)
    services = [
        record_service(account.service, request, share, now.stamp, is_scarce=is_scarce)
        for (_, account), request, share in zip(everyone, requests, shares, strict=False)
    ]
    turns = [  # A long turn counts from its last minute.
        each.held_since + (max(request.turn - TURN, 0.0) if request.turn < math.inf else 0.0)
        for request, each in zip(requests, services, strict=True)
        if each is not None and each.held_since is not None
    ]
    turned_at = max(turns) // (TURN / 2) * (TURN / 2) if turns else None  # Each change wakes all who wait.
    for (uid, account), share, service in zip(everyone, shares, services, strict=False):
        share = replace(
            share,
            cause=share.cause or (ledger.cause if share.granted < account.request.wanted else ""),
            recalled=is_awaited and share.entitled < account.request.places,
            exact=0.0,  # These have gone into its service, and change too often to wake it for.
            drift=0.0,
            turned_at=turned_at if share.awaits_turn else (service.held_since if service else None),
        )
        if account.is_stale or (account.share, account.service) != (share, service):
            changed[uid] = replace(account, share=share, shared_for=account.request, service=service)
    return changed


def _with_standing(account: Account, now: Now) -> BudgetRequest:
    request, service = account.request, account.service
    return (
        request if service is None else replace(request, standing=service.standing(request.places, now.stamp))
    )


def _updated(
    old: Account | None, draft: Draft, charge: Charge, terms: Terms, now: Now, lag: float
) -> Account:
    target, size = draft.target, charge.filled_to or 0
    if old is None:
        return Account(charges.request_of(draft, charge, terms, 0), size=size)
    former = old.former and charges.follow(old.former, charges.pods_made(target), now.read(), lag)
    if size < old.size:
        given_up = max(old.size, former.size if former else 0)
        former = charges.give_up(given_up, charges.pods_made(target), now.read(), lag)
    set_aside = former.size if former and not now.reached(former.until) else 0
    if charge.filled_to is None and old.share is not None:
        # Between a worker and its successor the place stays its own, as it would if Kubernetes filled it.
        leaving = max(target.workers.terminating - old.request.terminating, 0)
        own = old.share.granted if old.share.own is None else old.share.own
        set_aside = max(set_aside, min(min(old.request.places, own) - leaving, charge.wanted))
    return replace(old, request=charges.request_of(draft, charge, terms, set_aside), size=size, former=former)


def _divide(ledger: Ledger, requests: list[BudgetRequest]) -> list[Allotment]:
    """A namespace that we cannot see may hold all of its limit or, if it has none, all that looks free."""
    if any(namespace not in ledger.limits for namespace in ledger.unseen):
        return [_kept(request) for request in requests]
    presumed = [
        BudgetRequest(0, 1, cost=ledger.limits[namespace], priority=LAST, fixed=True, namespace=namespace)
        for namespace in ledger.unseen
    ]
    everyone = [*requests, *ledger.unaccounted, *presumed]
    return with_reach(allocate(ledger.limit, everyone, ledger.limits), ledger.limit, everyone, ledger.limits)


def usable_share(account: Account) -> Allotment | None:
    """None if the target wants to grow, and must wait for the next division."""
    request, share, shared_for = account.request, account.share, account.shared_for
    if share is None or shared_for is None:
        return None if request.wanted > request.places else _kept(request)
    if request == shared_for:
        return share
    if request.fixed and request.wanted <= request.places:
        return _kept(request)
    kept = max(min(share.granted, request.places), request.kept)
    turn_is_over = share.own is not None and request.places < min(shared_for.places, share.granted)
    if (
        not turn_is_over
        and replace(request, places=shared_for.places, terminating=shared_for.terminating) == shared_for
    ):
        # Only its pods have changed. What it was granted is still set aside for it.
        leaving = max(request.terminating - shared_for.terminating, 0)
        return replace(share, granted=max(share.granted - leaving, kept), held=request.held)
    return None if request.wanted > request.places else replace(share, granted=kept, held=request.held)


def share_for_work(ledger: Ledger, uid: str) -> Allotment | None:
    """Its last share, unless it wanted nothing then: that says nothing of what is within its reach."""
    account = ledger.accounts.get(uid)
    return account.share if account and account.shared_for and account.shared_for.wanted else None


def reserve(account: Account, actions: Sequence[Action]) -> Account:
    """A place is taken from the moment that we decide to ask for it."""
    places = max(account.request.places, *(action.places for action in actions))
    return replace(account, request=replace(account.request, places=places))


def _kept(request: BudgetRequest) -> Allotment:
    """While it is unknown what is free, a target may keep its places and take no more."""
    return Allotment(request.wanted, min(request.wanted, request.places), request.held)
