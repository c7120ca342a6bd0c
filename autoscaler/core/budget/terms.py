"""The terms on which a policy's targets draw on a budget, whatever is wrong with the policy."""

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.budget.allocation import LAST
from autoscaler.policy import OperatorConfig, Policy
from autoscaler.policy.remnant import is_slip_for


class Terms(Struct, frozen=True, gc=False):
    """A policy's claim, as far as the operator's config lets it count."""

    budget: str
    namespace: str = ""
    cost: float = 1.0
    priority: float = 0
    weight: float = 1.0
    dry_run: bool = False
    refused: bool = False

    def charges(self, *, ever_resized: bool) -> bool:
        """A refused claim counts only for a target whose workers may have come from the budget."""
        return not self.dry_run and (ever_resized or not self.refused)


def stated_terms(policy: Policy, namespace: str = "") -> Terms:
    claim = policy.budget
    assert claim is not None
    return Terms(claim.name, namespace, claim.cost, claim.priority, claim.weight, policy.dry_run)


def terms_of(
    policy: Policy, namespace: str, config: OperatorConfig, former: Terms | None, *, broken: bool
) -> Terms | None:
    """`former` are the terms that this same claim has had. A `broken` policy's is what was legible."""
    claim = policy.budget
    if claim is None:
        return None
    refused = {problem.field for problem in config.budget_refusals(claim, namespace)}
    if not refused and not broken:
        return stated_terms(policy, namespace)
    if refused and former is not None and not former.refused:
        # The config has changed under it. What it was given is still held, if the budget still exists.
        return (
            replace(former, priority=LAST, dry_run=policy.dry_run) if claim.name in config.budgets else None
        )
    name = _budget_meant(claim.name, namespace, config)
    if name is None:
        return None
    too_costly = config.budget_refusals(claim.model_copy(update={"name": name}), namespace)
    cost = 1.0 if any(problem.field == "budget.cost" for problem in too_costly) else claim.cost
    return Terms(name, namespace, cost, LAST, 1.0, policy.dry_run, bool(refused))


def _budget_meant(name: str, namespace: str, config: OperatorConfig) -> str | None:
    """Never one that the namespace may not use, or any namespace could drain any budget."""
    usable = [each for each, budget in config.budgets.items() if budget.grant(namespace) is not None]
    if name in config.budgets:
        return name if name in usable else None
    alike = [each for each in usable if not name or is_slip_for(name, each)]
    return alike[0] if len(alike) == 1 else None
