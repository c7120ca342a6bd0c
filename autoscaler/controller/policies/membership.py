"""A policy's place in a budget, and how well we can see what its targets hold."""

from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.reconcile.active_policy import ActivePolicy
from autoscaler.controller.reconcile.budget import Budgets
from autoscaler.core.budget.problems import BudgetProblem, presumed_workers, watches_down, watches_forbidden
from autoscaler.core.budget.terms import Terms, terms_of
from autoscaler.kube import Forbidden
from autoscaler.policy import BudgetClaim


class BudgetMembership:
    """The writer of a policy's budget and terms. Of several possible budgets, its targets join the first."""

    def __init__(self, active: ActivePolicy, budgets: Budgets) -> None:
        self.workloads: set[Workload] = set()
        self.unheld_workers = 0  # Those of its namespace, while its target is unknown.
        self._active = active
        self._budgets = budgets
        self._claim: BudgetClaim | None = None
        self._terms: list[Terms] = []
        self._down_since: float | None = None
        self._has_seen = False

    def follow(self, *, broken: bool) -> None:
        active, policy = self._active, self._active.policy
        claim = policy.budget if policy else None
        former = active.terms if claim == self._claim else None
        self.end()
        config = active.services.reloader.config
        self._terms = terms_of(policy, active.namespace, config, former, broken=broken) if policy else []
        self._claim, active.terms = claim, next(iter(self._terms), None)
        active.budget = self._budgets.named(active.terms.budget) if active.terms else None
        for terms in self._terms:
            self._budgets.named(terms.budget).add_policy(self._problem, terms)

    def end(self) -> None:
        for terms in self._terms:
            self._budgets.named(terms.budget).remove_policy(self._problem)

    def _problem(self, terms: Terms) -> BudgetProblem | None:
        active = self._active
        policy, informers = active.policy, active.informers
        if policy is None or active.budget is None or terms.dry_run:
            return None
        name, is_batch = f"{active.namespace}/{active.name}", policy.target.is_batch
        if not informers or any(not each.current and not each.refused for each in informers):
            now = active.services.clock.now()
            self._down_since = self._down_since or now
            return watches_down(terms, name, now - self._down_since, is_batch=is_batch, seen=self._has_seen)
        self._down_since, self._has_seen = None, all(each.synced for each in informers)
        if errors := [str(each.error) for each in informers if isinstance(each.error, Forbidden)]:
            every = len(errors) == len(informers)
            return watches_forbidden(
                terms, name, errors[0], is_batch=is_batch, seen=self._has_seen, all_of_them=every
            )
        if not terms.presumed and not self.unheld_workers:
            return None
        places = sum(map(active.budget.places_of, self.workloads))
        held = places if terms == active.terms else 0
        return presumed_workers(
            terms, name, in_other_budget=places - held, unheld=self.unheld_workers, held=held
        )
