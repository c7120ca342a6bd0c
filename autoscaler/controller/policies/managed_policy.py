"""One policy at work: the version in force, what the operator's config allows it, and its targets."""

from typing import Any

from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.policies.membership import BudgetMembership
from autoscaler.controller.policies.poller import Poller, QueueKey
from autoscaler.controller.policies.stand_in import stand_in_for, stand_in_rank
from autoscaler.controller.policies.versions import PolicyVersions
from autoscaler.controller.reconcile.active_policy import ActivePolicy
from autoscaler.controller.reconcile.budget import Budgets
from autoscaler.controller.reconcile.reconciler import Reconciler
from autoscaler.controller.reconcile.target_state import TargetState
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import Gone, Resource
from autoscaler.policy import Policy
from autoscaler.policy.ownership import Precedence
from autoscaler.telemetry.reports import PolicyReport

# A policy and its target are often applied moments apart.
_NOT_FOUND_AFTER = 10.0


class ManagedPolicy:
    """A policy of a ConfigMap, from its first sighting until it is removed."""

    def __init__(self, services: Services, budgets: Budgets, versions: PolicyVersions) -> None:
        self.versions = versions
        self.namespace = versions.config_map.namespace
        self.resource: Resource | None = None  # What `target.kind` stands for, once that is known.
        self.active = ActivePolicy(services, self.namespace, versions.name)
        self._services = services
        self.membership = BudgetMembership(self.active, budgets)
        self._poller = Poller(self.active, self._found_no_targets)
        self._closed = False
        self._empty_since: float | None = None

    @property
    def policy(self) -> Policy | None:
        return None if self._closed else self.active.policy

    @property
    def is_broken(self) -> bool:
        """With no usable version, it resizes nothing: see stand_in.py."""
        return self.versions.in_force is None

    @property
    def precedence(self) -> Precedence:
        versions = self.versions
        rank = stand_in_rank(versions.parsed.readable) if self.is_broken else versions.created_at
        return Precedence(rank, versions.name)

    @property
    def target_is_unknown(self) -> bool:
        unreadable = self.is_broken and self.versions.parsed.readable.target is None
        return unreadable or Reason.UNKNOWN_KIND in self.versions.problems

    def refresh(self) -> None:
        """Take up the policy's text and the operator's config as they now are."""
        self.versions.choose_version()
        active, poller, policy = self.active, self._poller, self.versions.in_force or self._stand_in()
        old, old_refusals, old_hold = active.policy, poller.refusals, active.hold
        active.policy = policy
        self.membership.follow(broken=self.is_broken)
        for reconciler in poller.reconcilers.values():
            reconciler.follow_policy()
        if policy is None:
            self.resource, active.informers = None, ()
            poller.ticker.stop()
            return
        if old is None or (old.target.kind, old.target.api_version) != (
            policy.target.kind,
            policy.target.api_version,
        ):
            self.resource = None
        if old is not None and old.target.launch != policy.target.launch:
            active.informers = ()  # Until the next rematch it holds targets of the other sort.
        self._apply_refusals(policy)
        if (old, old_refusals, old_hold) == (policy, poller.refusals, active.hold):
            return
        if old is None or old.all_queues != policy.all_queues or old_refusals != poller.refusals:
            poller.drop_readings()
        poller.ticker.stop()
        poller.wake()

    def depend_on(self, informers: tuple[Informer[Any], ...]) -> None:
        """Called again whenever the health of one of them changes."""
        self.active.informers = informers
        if informers and not self.is_broken:
            errors = [each.error for each in informers if each.error and not isinstance(each.error, Gone)]
            lasting = any(each.refused or not each.synced for each in informers)
            # A passing outage would raise an Event for every policy, on a server that is struggling.
            self.versions.set_problem(Reason.WATCH_FAILED, str(errors[0]) if errors and lasting else None)
        self._poller.wake()
        if self.active.budget is not None:
            self.active.budget.changed()

    def role_changed(self) -> None:
        """Another process has been deciding, or is about to."""
        self._poller.drop_readings()
        for reconciler in self._poller.reconcilers.values():
            reconciler.forget()
        self._poller.wake()
        self.versions.tell()

    def close(self) -> None:
        """Its targets are taken from it at the next rematch."""
        self._closed, self.active.informers = True, ()
        self._poller.ticker.stop()
        self.membership.end()

    def adopt(self, state: TargetState, key: QueueKey) -> Reconciler:
        reconciler = self._poller.open(key)
        reconciler.add(state)
        self.membership.workloads.add(state.workload)
        self._found_targets()
        return reconciler

    def release(self, state: TargetState, key: QueueKey, *, for_good: bool) -> None:
        self._poller.reconcilers[key].remove(state, for_good=for_good)
        self.membership.workloads.discard(state.workload)
        self._poller.close_if_empty(key)

    def overdue_by(self) -> float:
        return self._poller.ticker.overdue_by()

    def report(self) -> PolicyReport:
        versions = self.versions
        return PolicyReport(
            self.namespace,
            versions.name,
            valid=Reason.INVALID_POLICY not in versions.problems,
            in_force=not self.is_broken,
            targets=sum(reconciler.targets for reconciler in self._poller.reconcilers.values()),
            problems=tuple(versions.problems.values()),
            warnings=tuple(map(str, versions.parsed.warnings)),
        )

    def _stand_in(self) -> Policy | None:
        settings, old = self._services.settings, self.active.policy
        parts = self.versions.parsed.readable
        new = stand_in_for(parts, alone=not settings.policy_selector, dry_run=settings.dry_run)
        return old if old == new else new

    def _apply_refusals(self, policy: Policy) -> None:
        refusals = self._services.reloader.refusals(policy, self.namespace)
        budget = "; ".join(str(each) for each in refusals if each.field.startswith("budget"))
        self._poller.refusals = {
            field: Missing(Reason.SOURCE_UNAVAILABLE, source)
            for field in policy.queue_fields()
            if (source := "; ".join(str(each) for each in refusals if each.field.startswith(f"{field}.")))
        }
        self.active.hold = Finding(Reason.BUDGET_UNAVAILABLE, budget) if budget else None
        if self.is_broken:
            message = f"policy {self.versions.name} is invalid, so the size stays as it is"
            self.active.hold = Finding(Reason.INVALID_POLICY, message)

    def _found_targets(self) -> None:
        self._empty_since = None
        self.versions.set_problem(Reason.TARGET_NOT_FOUND, None)

    def _found_no_targets(self, policy: Policy) -> None:
        target, now = policy.target, self._services.clock.now()
        # A selector or a CronJob has no Jobs much of the time.
        if (
            self.is_broken
            or self.target_is_unknown
            or target.name is None
            or (target.kind == "CronJob" and not target.launch)
            or Reason.POLICY_CONFLICT in self.versions.problems
        ):
            self._found_targets()
        elif self._empty_since is None:
            self._empty_since = now
        elif now - self._empty_since >= _NOT_FOUND_AFTER:
            message = f"namespace {self.namespace} has no {target.kind} named {target.name}"
            self.versions.set_problem(Reason.TARGET_NOT_FOUND, message)
