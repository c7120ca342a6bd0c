"""Follows the policy ConfigMaps, and keeps each policy in them at work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.policies.managed_policy import ManagedPolicy
from autoscaler.controller.policies.namespace import Namespace
from autoscaler.controller.policies.versions import PolicyVersions
from autoscaler.controller.reconcile.budget import Budgets
from autoscaler.controller.runtime.services import Services
from autoscaler.kube import CONFIG_MAPS, ConfigMap, ObjectRef
from autoscaler.policy import POLICY_SELECTOR, Parsed, Problem, parse_config_map


@dataclass(frozen=True, slots=True)
class _ConfigMapRecord:
    """What is kept of a ConfigMap."""

    ref: ObjectRef
    fingerprint: int
    policies: tuple[str, ...]


class PolicyConfigMaps:
    """The cache of labelled ConfigMaps, and the namespaces that have any."""

    def __init__(self, services: Services, budgets: Budgets, on_health: Callable[[], None]) -> None:
        self._services = services
        self._budgets = budgets
        self._records: dict[str, _ConfigMapRecord] = {}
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
                on_change=self._changed,
                on_delete=self._deleted,
                known_uids=partial(self._uids_in, scope),
                on_health=on_health,
            )
            for scope in scopes
        ]

    def policies(self) -> Iterator[ManagedPolicy]:
        return (managed for namespace in self.namespaces.values() for managed in namespace.policies.values())

    def config_changed(self) -> None:
        for managed in self.policies():
            managed.refresh()
        for namespace in self.namespaces.values():
            namespace.rematch()

    def _uids_in(self, scope: str | None) -> list[str]:
        return [uid for uid, record in self._records.items() if scope in (None, record.ref.namespace)]

    def _changed(self, config_map: ConfigMap) -> None:
        metadata = config_map.metadata
        old, fingerprint = self._records.get(metadata.uid), hash(tuple(config_map.data.items()))
        if old is not None and old.fingerprint == fingerprint:
            return
        ref = ObjectRef(CONFIG_MAPS, metadata.namespace, metadata.name, metadata.uid)
        created_at = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0
        policies = parse_config_map(metadata.name, config_map.data) or _no_policies(config_map)
        self._records[metadata.uid] = _ConfigMapRecord(ref, fingerprint, tuple(policies))
        if ref.namespace not in self.namespaces:
            self.namespaces[ref.namespace] = Namespace(self._services, ref.namespace)
        namespace = self.namespaces[ref.namespace]
        retargeted = False
        for name, parsed in policies.items():
            managed = namespace.policies.get(name)
            if managed is None:
                versions = PolicyVersions(self._services, ref, created_at, parsed)
                managed = namespace.policies[name] = ManagedPolicy(self._services, self._budgets, versions)
            versions, before = managed.versions, managed.policy
            versions.config_map, versions.created_at, versions.parsed = ref, created_at, parsed
            managed.refresh()
            if managed.policy is not before:
                retargeted = retargeted or before is not None
                if not managed.is_caretaker:
                    self._services.log.info("policy loaded", namespace=ref.namespace, policy=name)
        self._remove(ref, [name for name in (old.policies if old else ()) if name not in policies])
        # An edited policy must not decide for a target that it no longer claims.
        if retargeted:
            namespace.rematch()
        else:
            namespace.rematch_soon()

    def _deleted(self, uid: str, _final: object) -> None:
        record = self._records.pop(uid, None)
        if record is None or record.ref.namespace not in self.namespaces:
            return
        self._remove(record.ref, list(record.policies))
        namespace = self.namespaces[record.ref.namespace]
        if namespace.policies:
            namespace.rematch_soon()
        else:
            self.namespaces.pop(record.ref.namespace).rematch()

    def _remove(self, config_map: ObjectRef, names: list[str]) -> None:
        policies = self.namespaces[config_map.namespace].policies
        for name in names:
            # After a relist, a ConfigMap of the same name may have taken the policy over.
            if name in policies and policies[name].versions.config_map.uid == config_map.uid:
                policies.pop(name).close()
                self._services.log.info("policy removed", namespace=config_map.namespace, policy=name)


def _no_policies(config_map: ConfigMap) -> dict[str, Parsed]:
    """Labelled, but with nothing to run: reported as an invalid policy, since it was meant to be one."""
    name = f"{config_map.metadata.name}/"
    problem = Problem("the ConfigMap has no policy", suggestion="name each policy's key NAME.yaml")
    return {name: Parsed(name, None, (problem,))}
