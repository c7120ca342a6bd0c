"""Finding the API resource behind a policy's `target.kind`."""

from collections.abc import Callable

from tenacity import AsyncRetrying, retry_if_exception_type

from autoscaler.controller.kinds.registry import known_resource
from autoscaler.controller.policies.managed_policy import ManagedPolicy
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import KubeError, NotScalable, Resource, Transient
from autoscaler.kube.backoff import backoff


class KindResolver:
    """One namespace's searches. A kind is looked for until it is found, as a CRD may come later."""

    def __init__(self, services: Services, on_resolved: Callable[[], None]) -> None:
        self._services = services
        self._on_resolved = on_resolved
        self._searching: set[ManagedPolicy] = set()

    def resolve(self, managed: ManagedPolicy) -> None:
        if managed.policy is None or managed.resource is not None:
            return
        if (resource := known_resource(managed.policy)) is not None:
            _found(managed, resource)
        elif managed not in self._searching:
            self._searching.add(managed)
            self._services.vital.spawn(self._search(managed), "resolve kind")

    async def _search(self, managed: ManagedPolicy) -> None:
        retrying = AsyncRetrying(retry=retry_if_exception_type(KubeError), wait=backoff(0.5, 2))
        try:
            while managed.policy is not None and managed.resource is None:
                await retrying(self._look, managed)
        finally:
            self._searching.discard(managed)
        self._on_resolved()

    async def _look(self, managed: ManagedPolicy) -> None:
        if managed.policy is None or managed.resource is not None:
            return
        target, discovery = managed.policy.target, self._services.discovery
        try:
            resource = await discovery.resolve_kind(target.kind, target.api_version)
            if not resource.namespaced:
                raise NotScalable(f"{resource} belong to no namespace, and a policy reaches only its own")
            await discovery.resolve_scale(resource.group, resource.plural, resource.version)
        except KubeError as error:
            reason = Reason.WATCH_FAILED if isinstance(error, Transient) else Reason.UNKNOWN_KIND
            managed.versions.set_problem(reason, str(error))
            raise
        if managed.policy is not None and managed.policy.target == target:
            _found(managed, resource)


def _found(managed: ManagedPolicy, resource: Resource) -> None:
    managed.resource = resource
    managed.versions.set_problem(Reason.UNKNOWN_KIND, None)
