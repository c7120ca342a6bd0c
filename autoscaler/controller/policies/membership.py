"""A policy's place in a budget, and how well we can see what its targets hold."""

from autoscaler.controller.policies.caretaker import has_target
from autoscaler.controller.policies.versions import PolicyVersions
from autoscaler.controller.reconcile.budget import Budgets, Doubt
from autoscaler.controller.reconcile.mandate import Mandate
from autoscaler.core.budget.terms import terms_of
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import Forbidden
from autoscaler.policy import BudgetClaim, Policy

# A kind that never answers is one tenant's trouble, and must not freeze a budget for good.
_UNSEEN_TARGETS_PATIENCE = 60.0


class BudgetMembership:
    """The writer of a mandate's budget and terms."""

    def __init__(self, mandate: Mandate, versions: PolicyVersions, budgets: Budgets) -> None:
        self._mandate = mandate
        self._versions = versions
        self._budgets = budgets
        self._claim: BudgetClaim | None = None
        self._unseen_since: float | None = None
        self._has_seen = False

    def follow(self, policy: Policy | None) -> None:
        """`policy` is the version in force, or what stands in for it."""
        mandate, claim = self._mandate, policy.budget if policy else None
        former = mandate.terms if claim == self._claim else None
        self.end()
        self._claim, mandate.terms, mandate.budget = claim, None, None
        if policy is not None:
            config, broken = mandate.services.reloader.config, self._versions.in_force is None
            mandate.terms = terms_of(policy, mandate.namespace, config, former, broken=broken)
        if mandate.terms is not None:
            mandate.budget = self._budgets.named(mandate.terms.budget)
            mandate.budget.add_policy(self._doubt)

    def end(self) -> None:
        if self._mandate.budget is not None:
            self._mandate.budget.remove_policy(self._doubt)

    def _doubt(self) -> Doubt | None:
        mandate = self._mandate
        terms, policy, informers = mandate.terms, mandate.policy, mandate.informers
        if terms is None or policy is None or terms.dry_run:
            return None
        name = f"policy {mandate.namespace}/{mandate.name}"
        if not has_target(policy):
            cause = f"{name} is invalid, and its target cannot be made out"
            return None if terms.refused else Doubt(mandate.namespace, cause)
        if not informers and Reason.UNKNOWN_KIND in self._versions.problems:
            return None
        if not informers or any(not each.current and not each.refused for each in informers):
            return self._outage(name, hopeless=terms.refused or not policy.target.is_batch)
        self._unseen_since = None
        self._has_seen = all(each.synced for each in informers)
        forbidden = [each for each in informers if isinstance(each.error, Forbidden)]
        if not forbidden or terms.refused:
            return None
        # If we may see the rest of its namespace, this kind was never ours to scale.
        never_ours = not policy.target.is_batch and len(forbidden) < len(informers)
        cause = f"the targets of {name} cannot be watched: {forbidden[0].error}"
        return Doubt(mandate.namespace, cause, unseen=not (self._has_seen or never_ours))

    def _outage(self, name: str, *, hopeless: bool) -> Doubt | None:
        """A `hopeless` one is given up on in time, unless we have seen its targets."""
        now = self._mandate.services.clock.now()
        self._unseen_since = self._unseen_since or now
        lasting = now - self._unseen_since >= _UNSEEN_TARGETS_PATIENCE
        unseen = not (lasting and hopeless and not self._has_seen)
        return Doubt(self._mandate.namespace, f"the watches of {name} are not up", unseen, lasting)
