"""What a division of a budget starts from, besides its targets' accounts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from autoscaler.core.budget.allocation import BudgetRequest, NamespaceLimits
from autoscaler.core.budget.charges import holding
from autoscaler.core.budget.ledger import Account, Ledger
from autoscaler.core.budget.problems import BudgetProblem
from autoscaler.core.budget.terms import Terms
from autoscaler.core.model.job_controller import BATCH_PERIOD
from autoscaler.policy import BudgetConfig


def first_division_at(took_over_at: float, lag: float) -> float:
    """Until then, the last leader's last writes may still be bringing pods."""
    return took_over_at + BATCH_PERIOD + lag


def ledger_to_divide(
    config: BudgetConfig,
    accounts: Mapping[str, Account],
    terms: Terms | None,
    unaccounted: Sequence[BudgetRequest],
    problems: Sequence[BudgetProblem],
    namespaces: Iterable[str],
) -> Ledger:
    """`namespaces` are those of its targets."""
    unseen = {problem.namespace for problem in problems if problem.unseen}
    limits = namespace_limits(config, {*namespaces, *unseen, *(each.namespace for each in unaccounted)})
    # What stops all growth comes first, then what is charged without being known.
    first = min(
        problems, key=lambda p: (not p.unseen, p.namespace in limits, not p.charge, p.cause), default=None
    )
    cause = "" if first is None else first.cause
    return Ledger(config.limit, accounts, True, terms, unaccounted, limits, unseen, cause)


def namespace_limits(config: BudgetConfig, namespaces: Iterable[str]) -> NamespaceLimits:
    if all(grant.limit is None for grant in config.namespaces.values()):
        return {}
    grants = ((name, config.grant(name)) for name in namespaces)
    return {name: grant.limit for name, grant in grants if grant is not None and grant.limit is not None}


def past_their_limits(requests: Iterable[BudgetRequest], limits: NamespaceLimits) -> list[str]:
    held: dict[str, float] = defaultdict(float)
    for request in requests:
        held[request.namespace] += request.held * request.cost
    return [
        f"namespace {name} holds {held[name]:g}, and is charged its limit of {limit:g}"
        for name, limit in limits.items()
        if round(held[name], 6) > limit
    ]


def reopened(account: Account, terms: Terms) -> Account:
    """For a target that has only just left, and may have a write on its way."""
    request = holding(terms, account.request.places, account.request.terminating)
    return replace(account, request=request, share=None, shared_for=None)
