"""One namespace's policies and workloads, and which belongs to which. Nothing reaches across namespaces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.kinds.adapter import Workload, kind_of
from autoscaler.controller.kinds.registry import open_adapter, workloads_in
from autoscaler.controller.policies.kind_resolver import KindResolver
from autoscaler.controller.policies.managed_policy import ManagedPolicy
from autoscaler.controller.policies.poller import QueueKey, queue_key
from autoscaler.controller.policies.stray_gates import StrayGates
from autoscaler.controller.policies.unheld_workers import count_unheld, watch_unheld
from autoscaler.controller.reconcile.reconciler import Reconciler
from autoscaler.controller.reconcile.target_state import TargetState
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import NotFound
from autoscaler.policy.ownership import Ownership
from autoscaler.telemetry.reports import TargetReport

# Changes to HPAs and CronJobs come in bursts, and each rematch looks at every workload.
_GATHER = 0.02
_RECOUNT_EVERY = 1.0


class _Holding(NamedTuple):
    """A target, with the policy and the queue that have it."""

    state: TargetState
    owner: ManagedPolicy
    key: QueueKey
    reconciler: Reconciler


class Namespace:
    """The matcher of one namespace: it hands each workload to the policy that owns it."""

    def __init__(self, services: Services, name: str, strays: StrayGates) -> None:
        self.policies: dict[str, ManagedPolicy] = {}
        self._services = services
        self._strays = strays
        self._holdings: dict[str, _Holding] = {}
        self._caches = Caches(name, self._health_changed)
        services.lag_meters[name] = self._caches.lag
        self._kinds = KindResolver(services, self.rematch_soon)
        self._ownership = Ownership[ManagedPolicy]()
        # For each workload that several claim, by its UID: the claims that lost, and to whom.
        self._contested: dict[str, tuple[int, str]] = {}
        self._losers: set[ManagedPolicy] = set()
        self._without_target: list[ManagedPolicy] = []  # And with a budget.
        self._recount = services.timer(lambda: services.work.submit(name, self._count_unheld))
        self._is_matched = True
        self._gathering = services.timer(lambda: services.work.submit(name, self._rematch_if_due))

    def reports(self) -> Iterator[TargetReport]:
        return (holding.state.report for holding in self._holdings.values())

    def rematch_soon(self) -> None:
        self._is_matched = False
        self._gathering.set(self._services.clock.now() + _GATHER)

    def rematch(self) -> None:
        self._gathering.cancel()
        self._is_matched = True
        if self._services.role.stopping:
            return
        self._without_target, claims = [], []
        for managed in self.policies.values():
            self._kinds.resolve(managed)
            if (policy := managed.policy) is not None and managed.resource is not None:
                claims.append((managed.precedence, managed, kind_of(managed.resource), policy.target))
            self._open_watches(managed)
        self._ownership, self._contested = Ownership(claims), {}
        for workload in workloads_in(self._caches):
            self._assign(workload)
        self._report_conflicts()
        self._count_unheld()
        needed = {informer for managed in self.policies.values() for informer in managed.active.informers}
        pod_caches = (holding.state.workload.pod_cache for holding in self._holdings.values())
        self._caches.close_all_but(needed | {cache.informer for cache in pod_caches if cache})

    def assign(self, workload: Workload) -> None:
        self._forget_conflicts(workload)
        self._assign(workload)

    def withdraw(self, workload: Workload) -> None:
        self._forget_conflicts(workload)
        self._release(workload)

    def _open_watches(self, managed: ManagedPolicy) -> None:
        policy, resource = managed.policy, managed.resource
        informers: tuple[Informer[Any], ...] = ()
        if policy is not None and resource is not None:
            adapter = open_adapter(self._services, self._caches, resource, policy, self)
            informers = adapter.informers_for(policy)
        managed.membership.unheld_workers = 0
        if policy is not None and managed.active.budget is not None and managed.target_is_unknown:
            self._without_target.append(managed)
            informers = watch_unheld(self._services, self._caches, self)
        if informers != managed.active.informers:
            self._check_informers(managed, informers)

    def _count_unheld(self) -> None:
        if self._without_target:
            held = [holding.state.workload for holding in self._holdings.values()]
            workers = count_unheld(self._caches, held)
            for managed in self._without_target:
                managed.membership.unheld_workers = workers
            self._recount.set(self._services.clock.now() + _RECOUNT_EVERY)

    def _assign(self, workload: Workload) -> None:
        claims = self._ownership.claims_on(*workload.claimed_as())
        for owner in self._ownership.ranked(claims):
            claims &= claims - 1  # Without the first.
            # Until the next rematch, the claims may still name a policy that has been deleted.
            if owner.policy is not None:
                break
        else:
            self._release(workload)
            return
        # Broken policies rank last.
        if owner.is_broken and not workload.gated and owner.active.budget is None:
            self._release(workload)
            return
        ref = workload.ref
        key, holding = queue_key(owner.policy, workload), self._holdings.get(ref.uid)
        if not workload.serves(owner.policy):
            self._release(workload)
        elif holding is None or (holding.owner, holding.key) != (owner, key):
            state = TargetState(workload, owner.active) if holding is None else holding.state
            if holding is not None:
                holding.owner.release(state, holding.key, for_good=False)
            self._strays.held.add(ref.uid)
            self._holdings[ref.uid] = _Holding(state, owner, key, owner.adopt(state, key))
        if ref.uid in self._holdings:
            workload.follow(self._holdings[ref.uid].reconciler)
        if claims and not next(self._ownership.ranked(claims)).is_broken:
            message = f"{ref.resource.kind}/{ref.name} belongs to policy {owner.versions.name}"
            self._contested[ref.uid] = (claims, message)
            self._services.work.submit(self._caches.namespace, self._report_conflicts)

    def _release(self, workload: Workload) -> None:
        if (holding := self._holdings.pop(workload.ref.uid, None)) is not None:
            self._strays.let_go(workload)
            holding.owner.release(holding.state, holding.key, for_good=True)

    def _forget_conflicts(self, workload: Workload) -> None:
        if self._contested.pop(workload.ref.uid, None):
            self._services.work.submit(self._caches.namespace, self._report_conflicts)

    def _report_conflicts(self) -> None:
        """Each policy that has lost a workload is told of the first."""
        advice = "the older ConfigMap wins, then the first name; narrow or delete one of them"
        former, self._losers, told = self._losers, set(), 0
        for claims, message in self._contested.values():
            for loser in self._ownership.ranked(claims & ~told):
                if loser.policy is not None and not loser.is_broken:
                    self._losers.add(loser)
                    loser.versions.set_problem(Reason.POLICY_CONFLICT, f"{message}: {advice}")
            told |= claims
        for loser in former - self._losers:
            loser.versions.set_problem(Reason.POLICY_CONFLICT, None)

    def _rematch_if_due(self) -> None:
        if not self._is_matched:
            self.rematch()

    def _health_changed(self) -> None:
        self._rematch_if_due()  # So that no decision is made before a listed HPA or CronJob has been matched.
        self._count_unheld()
        for managed in self.policies.values():
            self._check_informers(managed, managed.active.informers)

    def _check_informers(self, managed: ManagedPolicy, informers: tuple[Informer[Any], ...]) -> None:
        resource = managed.resource
        if resource is not None and any(
            each.synced and isinstance(each.error, NotFound) for each in informers
        ):
            # An upgrade of a CRD has retired the version that we found.
            self._services.discovery.forget(resource.group, resource.plural)
            managed.resource = None
            self.rematch_soon()
        managed.depend_on(informers)
