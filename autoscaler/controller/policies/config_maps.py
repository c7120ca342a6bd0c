"""Follows the policy ConfigMaps, and keeps each policy in them at work."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.policies.intake import Intake, Revision
from autoscaler.controller.policies.managed_policy import ManagedPolicy
from autoscaler.controller.policies.namespace import Namespace
from autoscaler.controller.policies.stray_gates import StrayGates
from autoscaler.controller.policies.versions import PolicyVersions
from autoscaler.controller.reconcile.budget import Budgets
from autoscaler.controller.runtime.services import Services
from autoscaler.core.budget.problems import BudgetProblem, policies_unread
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import CONFIG_MAPS, ConfigMap, ObjectRef
from autoscaler.policy import POLICY_SELECTOR, Parsed, Problem
from autoscaler.policy.quota import NAMESPACE_QUOTA, entries_in

_NO_POLICY = Problem("the ConfigMap has no policy", suggestion="name each policy's key NAME.yaml")
# Each may have a megabyte, and a page is held whole.
_PAGE_SIZE = 25
# Past the quota, further ConfigMaps get an Event and no place in the status.
_SHOWN_REFUSALS = 100


@dataclass(slots=True)
class _ConfigMapRecord:
    """What is kept of a ConfigMap."""

    ref: ObjectRef
    fingerprint: int | None


class PolicyConfigMaps:
    """The cache of labelled ConfigMaps, and the namespaces that have any."""

    def __init__(
        self, services: Services, budgets: Budgets, strays: StrayGates, on_health: Callable[[], None]
    ) -> None:
        self._services = services
        self._budgets = budgets
        self._strays = strays
        self._records: dict[str, _ConfigMapRecord] = {}
        self._names: dict[str, tuple[str, ...]] = {}  # Of each ConfigMap's policies, by its UID.
        self._intakes: dict[str, Intake] = {}
        self.namespaces: dict[str, Namespace] = {}
        settings = services.settings
        scopes: tuple[str | None, ...] = tuple(dict.fromkeys(settings.watch_namespaces)) or (None,)
        self.informers = [
            Informer(
                services,
                CONFIG_MAPS,
                ConfigMap,
                scope,
                selector=",".join(filter(None, (POLICY_SELECTOR, settings.policy_selector))),
                page_size=_PAGE_SIZE,
                on_change=self._changed,
                on_delete=self._deleted,
                known_uids=partial(self._uids_in, scope),
                on_health=on_health,
            )
            for scope in scopes
        ]
        self._scopes = scopes
        budgets.unread = self._unread

    def policies(self) -> Iterator[ManagedPolicy]:
        return (managed for namespace in self.namespaces.values() for managed in namespace.policies.values())

    def config_changed(self) -> None:
        for managed in self.policies():
            managed.refresh()
        for namespace in self.namespaces.values():
            namespace.rematch()

    def _unread(self) -> Iterator[BudgetProblem]:
        """The namespaces whose policies we do not know, and which may already hold units of a budget."""
        services = self._services
        for scope, informer in zip(self._scopes, self.informers, strict=True):
            if scope is not None and not informer.synced:
                yield BudgetProblem(
                    scope, f"the policies of namespace {scope} cannot be listed: {informer.error}"
                )
        if (since := services.role.took_over_at) is not None:
            yield from policies_unread(services.work.held, services.clock.now() - since)

    def _uids_in(self, scope: str | None) -> list[str]:
        return [uid for uid, record in self._records.items() if scope in (None, record.ref.namespace)]

    def _take(self, revision: Revision) -> int:
        ref, record = revision.ref, self._records.get(revision.ref.uid)
        namespace, before = self.namespaces[ref.namespace], self._names.pop(ref.uid, ())
        policies = revision.policies
        if revision.refusal is not None and record is not None:
            record.fingerprint = None  # So that any change to it is another try.
            policies = self._refused(ref, before, revision.refusal)
        elif not policies and not revision.deleted:
            # Reported as an invalid policy, since it was meant to be one.
            policies = _invalid([f"{ref.name}/"], _NO_POLICY)
        for name, parsed in policies.items():
            managed = namespace.policies.get(name)
            if managed is None:
                versions = PolicyVersions(self._services, ref, revision.created_at, parsed)
                managed = namespace.policies[name] = ManagedPolicy(self._services, self._budgets, versions)
            versions, old = managed.versions, managed.policy
            versions.config_map, versions.created_at, versions.parsed = ref, revision.created_at, parsed
            managed.refresh()
            if managed.policy is not old and not managed.is_broken:
                self._services.log.info("policy loaded", namespace=ref.namespace, policy=name)
        self._remove(ref, [name for name in before if name not in policies])
        if policies:
            self._names[ref.uid] = tuple(policies)
        return entries_in(namespace.policies[name].policy for name in policies)

    def _caught_up(self, namespace: str) -> None:
        # At once: an edited policy must not decide for a target that it no longer claims.
        self.namespaces[namespace].rematch()
        if not self.namespaces[namespace].policies:
            del self.namespaces[namespace], self._intakes[namespace], self._services.lag_meters[namespace]

    def _changed(self, config_map: ConfigMap) -> None:
        metadata = config_map.metadata
        old, fingerprint = self._records.get(metadata.uid), hash(tuple(config_map.data.items()))
        if old is None or old.fingerprint != fingerprint:
            ref = ObjectRef(CONFIG_MAPS, metadata.namespace, metadata.name, metadata.uid)
            self._records[metadata.uid] = _ConfigMapRecord(ref, fingerprint)
            self._intake(ref.namespace).changed(ref, config_map)

    def _deleted(self, uid: str, _final: object) -> None:
        if (record := self._records.pop(uid, None)) is not None:
            self._intake(record.ref.namespace).deleted(record.ref)

    def _intake(self, namespace: str) -> Intake:
        if namespace not in self._intakes:
            self.namespaces[namespace] = Namespace(self._services, namespace, self._strays)
            self._intakes[namespace] = Intake(self._services.work, namespace, self._take, self._caught_up)
        return self._intakes[namespace]

    def _refused(self, ref: ObjectRef, names: tuple[str, ...], refusal: Problem) -> dict[str, Parsed]:
        """As after a broken edit, the policies that it had stay in force."""
        if names or len(self.namespaces[ref.namespace].policies) < NAMESPACE_QUOTA.policies + _SHOWN_REFUSALS:
            return _invalid(names or [f"{ref.name}/"], refusal)
        if self._services.role.active:
            self._services.events.record(ref, "Warning", Reason.INVALID_POLICY, str(refusal))
        return {}

    def _remove(self, config_map: ObjectRef, names: list[str]) -> None:
        policies = self.namespaces[config_map.namespace].policies
        for name in names:
            # After a relist, a ConfigMap of the same name may have taken the policy over.
            if name in policies and policies[name].versions.config_map.uid == config_map.uid:
                policies.pop(name).close()
                self._services.log.info("policy removed", namespace=config_map.namespace, policy=name)


def _invalid(names: Iterable[str], problem: Problem) -> dict[str, Parsed]:
    return {name: Parsed(name, None, (problem,)) for name in names}
