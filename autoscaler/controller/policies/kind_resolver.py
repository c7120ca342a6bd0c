"""Finding the API resource behind a policy's `target.kind`."""

from collections.abc import Callable

from tenacity import AsyncRetrying, retry_if_exception_type

from autoscaler.controller.kinds.registry import known_resource
from autoscaler.controller.policies.managed_policy import ManagedPolicy
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import KubeError, NotScalable, Resource, Transient
from autoscaler.kube.backoff import backoff

# What a policy calls a kind: `target.kind` and `target.apiVersion`.
_Spelling = tuple[str, str | None]

# A look may go through every API group, so a namespace with many unknown kinds looks for each less often.
_SECONDS_A_LOOK = 0.1
_AT_ONCE = 10


class KindResolver:
    """One namespace's searches. A kind is looked for until it is found, as a CRD may come later."""

    def __init__(self, services: Services, on_news: Callable[[], None]) -> None:
        self._services = services
        self._on_news = on_news
        self._searches: dict[_Spelling, set[ManagedPolicy]] = {}

    def resolve(self, managed: ManagedPolicy) -> None:
        if managed.policy is None or (spelling := _sought_by(managed)) is None:
            return
        if (resource := known_resource(managed.policy)) is not None:
            _found(managed, resource)
            return
        if spelling not in self._searches:
            self._services.vital.spawn(self._search(spelling, self._crowding()), "resolve kind")
        self._searches.setdefault(spelling, set()).add(managed)

    def _crowding(self) -> float:
        return _SECONDS_A_LOOK * max(len(self._searches) - _AT_ONCE, 0)

    async def _search(self, spelling: _Spelling, delay: float) -> None:
        pause = backoff(0.5, 2)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(KubeError), wait=lambda state: pause(state) + self._crowding()
        )
        if delay:
            await self._services.clock.sleep(delay)
        await retrying(self._look, spelling)

    async def _look(self, spelling: _Spelling) -> None:
        discovery = self._services.discovery
        try:
            if self._seekers(spelling):
                resource = await discovery.resolve_kind(*spelling)
                if not resource.namespaced:
                    raise NotScalable(f"{resource} belong to no namespace, and a policy reaches only its own")
                await discovery.resolve_scale(resource.group, resource.plural, resource.version)
                for managed in self._seekers(spelling):
                    _found(managed, resource)
                self._on_news()
        except KubeError as error:
            reason = Reason.WATCH_FAILED if isinstance(error, Transient) else Reason.UNKNOWN_KIND
            for managed in self._seekers(spelling):
                if reason not in managed.versions.problems:
                    self._on_news()
                managed.versions.set_problem(reason, str(error))
            raise
        del self._searches[spelling]

    def _seekers(self, spelling: _Spelling) -> set[ManagedPolicy]:
        """Without those that have been edited or removed meanwhile."""
        self._searches[spelling] = {each for each in self._searches[spelling] if _sought_by(each) == spelling}
        return self._searches[spelling]


def _sought_by(managed: ManagedPolicy) -> _Spelling | None:
    if managed.policy is None or managed.resource is not None:
        return None
    return managed.policy.target.kind, managed.policy.target.api_version


def _found(managed: ManagedPolicy, resource: Resource) -> None:
    managed.resource = resource
    managed.versions.set_problem(Reason.UNKNOWN_KIND, None)
