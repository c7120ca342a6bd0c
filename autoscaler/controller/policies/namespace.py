"""One namespace's policies and workloads, and which belongs to which. Nothing reaches across namespaces."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.kinds.adapter import Workload, kind_of
from autoscaler.controller.kinds.registry import open_adapter, workloads_in
from autoscaler.controller.policies.kind_resolver import KindResolver
from autoscaler.controller.policies.managed_policy import ManagedPolicy
from autoscaler.controller.policies.poller import QueueKey, queue_key
from autoscaler.controller.reconcile.reconciler import Reconciler
from autoscaler.controller.reconcile.target_state import TargetState
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import NotFound
from autoscaler.policy.ownership import Ownership, Precedence
from autoscaler.telemetry.reports import TargetReport

# Changes to policies come in bursts, and each rematch looks at every workload.
_GATHER = 0.02


class _Holding(NamedTuple):
    """A target, with the policy and the queue that have it."""

    state: TargetState
    owner: ManagedPolicy
    key: QueueKey
    reconciler: Reconciler


class Namespace:
    """The matcher of one namespace: it hands each workload to the policy that owns it."""

    def __init__(self, services: Services, name: str) -> None:
        self.policies: dict[str, ManagedPolicy] = {}
        self._services = services
        self._holdings: dict[str, _Holding] = {}
        self._caches = Caches(name, self._health_changed)
        self._kinds = KindResolver(services, self.rematch_soon)
        self._ownership = Ownership[ManagedPolicy]()
        self._lost: dict[
            ManagedPolicy, dict[str, str]
        ] = {}  # For each loser, what it lost and to whom, by UID.
        self._rematch = services.timer(self.rematch)

    def reports(self) -> Iterator[TargetReport]:
        return (holding.state.report for holding in self._holdings.values())

    def rematch_soon(self) -> None:
        self._rematch.set(self._services.clock.now() + _GATHER)

    def rematch(self) -> None:
        self._rematch.cancel()
        if self._services.role.stopping:
            return
        self._ownership = Ownership()
        for managed in self.policies.values():
            self._kinds.resolve(managed)
            self._enter(managed)
        losers, self._lost = self._lost, {}
        for workload in workloads_in(self._caches):
            self._assign(workload)
        for loser in losers:
            self._report_conflict(loser)
        needed = {informer for managed in self.policies.values() for informer in managed.mandate.informers}
        pod_caches = (holding.state.workload.pod_cache for holding in self._holdings.values())
        self._caches.close_all_but(needed | {cache.informer for cache in pod_caches if cache})

    def assign(self, workload: Workload) -> None:
        self._forget_conflicts(workload)
        self._assign(workload)

    def withdraw(self, workload: Workload) -> None:
        self._forget_conflicts(workload)
        self._release(workload)

    def _enter(self, managed: ManagedPolicy) -> None:
        """Enter its claim, and open the watches that it needs."""
        policy, resource, versions = managed.policy, managed.resource, managed.versions
        informers: tuple[Informer[Any], ...] = ()
        if policy is not None and resource is not None:
            precedence = Precedence(math.inf if managed.is_caretaker else versions.created_at, versions.name)
            self._ownership.add(managed, precedence, kind_of(resource), policy.target)
            informers = open_adapter(self._services, self._caches, resource, self).informers_for(policy)
        if informers != managed.mandate.informers:
            self._check_informers(managed, informers)

    def _assign(self, workload: Workload) -> None:
        # Until the next rematch, the claims may still name a policy that has been deleted.
        claimants = [
            each
            for each in self._ownership.claimants(*workload.claimed_as())
            if each.policy and (workload.job.gated or not each.is_caretaker)
        ]
        if not claimants:
            self._release(workload)
            return
        ref, (owner, *losers) = workload.ref, claimants
        assert owner.policy is not None
        key, holding = queue_key(owner.policy, workload), self._holdings.get(ref.uid)
        if holding is None or (holding.owner, holding.key) != (owner, key):
            state = TargetState(workload, owner.mandate) if holding is None else holding.state
            if holding is not None:
                holding.owner.release(state, holding.key, for_good=False)
            holding = self._holdings[ref.uid] = _Holding(state, owner, key, owner.adopt(state, key))
        workload.follow(holding.reconciler)
        for loser in (each for each in losers if not each.is_caretaker):
            message = f"{ref.resource.kind}/{ref.name} belongs to policy {owner.versions.name}"
            self._lost.setdefault(loser, {})[ref.uid] = message
            self._report_conflict(loser)

    def _release(self, workload: Workload) -> None:
        if (holding := self._holdings.pop(workload.ref.uid, None)) is not None:
            holding.owner.release(holding.state, holding.key, for_good=True)

    def _forget_conflicts(self, workload: Workload) -> None:
        for loser, lost in self._lost.items():
            if lost.pop(workload.ref.uid, None):
                self._report_conflict(loser)

    def _report_conflict(self, loser: ManagedPolicy) -> None:
        first = next(iter(self._lost.get(loser, {}).values()), None)
        advice = "the older ConfigMap wins, then the first name; narrow or delete one of them"
        loser.versions.set_problem(Reason.POLICY_CONFLICT, first and f"{first}: {advice}")

    def _health_changed(self) -> None:
        if self._rematch.is_set:
            self.rematch()  # So that no decision is made before a listed HPA or CronJob has been matched.
        for managed in self.policies.values():
            self._check_informers(managed, managed.mandate.informers)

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
