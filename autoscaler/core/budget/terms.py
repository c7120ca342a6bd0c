"""The terms on which a policy's targets draw on a budget, whatever is wrong with the policy."""

import math

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.allocation import LAST
from autoscaler.policy import BudgetConfig, OperatorConfig, Policy


class Terms(Struct, frozen=True, gc=False):
    """A policy's claim, as far as the operator's config lets it count."""

    budget: str
    namespace: str = ""
    cost: float = 1.0
    priority: float = 0
    weight: float = 1.0
    dry_run: bool = False
    refused: bool = False
    presumed: bool = False  # The claim does not name this budget, and may have meant it.
    priority_at_risk: float | None = None

    def charges(self, *, ever_resized: bool) -> bool:
        """A refused claim counts only for a target whose workers may have come from the budget."""
        return not self.dry_run and (ever_resized or not self.refused)


def stated_terms(policy: Policy, namespace: str = "") -> Terms:
    claim = policy.budget
    assert claim is not None
    terms = Terms(claim.name, namespace, claim.cost, claim.priority, claim.weight, policy.dry_run)
    return replace(terms, priority_at_risk=claim.raised_priority)


def terms_of(
    policy: Policy, namespace: str, config: OperatorConfig, former: Terms | None, *, broken: bool
) -> list[Terms]:
    """One for each budget that it is charged to. `former` are the terms that this same claim has had.

    That is never a budget that the namespace may not use, or any namespace could drain any budget.
    """
    claim = policy.budget
    if claim is None:
        return []
    refused = any(config.budget_refusals(claim, namespace))
    if not refused and not broken:
        return [stated_terms(policy, namespace)]
    kept = Terms(claim.name, namespace, priority=LAST, dry_run=policy.dry_run)
    usable = {name: budget for name, budget in config.budgets.items() if budget.grant(namespace) is not None}
    if claim.name not in config.budgets:
        # Only one budget can pace a target's workers, so with several each worker takes all that it could.
        cost = claim.cost if len(usable) == 1 else math.inf
        return [
            replace(kept, budget=name, cost=min(cost, _highest_cost(budget, namespace)), presumed=True)
            for name, budget in usable.items()
        ]
    if former is not None and not (broken or former.refused or former.presumed):
        # The config has changed under it. What it was given is still held.
        return [replace(kept, cost=former.cost)]
    if claim.name not in usable:
        return []
    cost = min(claim.cost, _highest_cost(usable[claim.name], namespace))
    return [replace(kept, cost=cost, refused=refused)]


def _highest_cost(budget: BudgetConfig, namespace: str) -> float:
    """The most that the config lets one worker cost. A limit of 0 refuses no cost."""
    grant = budget.grant(namespace)
    return min(filter(None, (budget.limit, grant.limit if grant else None)), default=1.0)
