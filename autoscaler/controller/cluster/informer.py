"""A running watch whose failures are logged and counted."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from autoscaler.controller.runtime.services import Services
from autoscaler.kube import Forbidden, Gone, KubeError, KubeObject, NotFound, Resource, Watch

T = TypeVar("T", bound=KubeObject)


class Informer(Generic[T]):
    """A watch that feeds one cache. `on_health` is called when it starts or stops delivering changes."""

    def __init__(
        self,
        services: Services,
        resource: Resource,
        into: type[T],
        namespace: str | None,
        *,
        selector: str | None = None,
        on_change: Callable[[T], None],
        on_delete: Callable[[str, T | None], None],
        known_uids: Callable[[], Iterable[str]],
        on_health: Callable[[], None],
    ) -> None:
        self._services = services
        guarded = services.supervisor.guarded
        self._on_health = guarded(on_health)
        self._complaint = ""
        self._users = 1
        self._failing = False
        self._watch = Watch(
            services.client,
            resource,
            into,
            namespace,
            selector,
            metadata_only=into is KubeObject,
            on_change=guarded(on_change),
            on_delete=guarded(on_delete),
            on_error=self._failed,
            on_current=self._recovered,
            known_uids=known_uids,
            silence_timeout=services.settings.watch_silence,
        )
        self._task = services.vital.spawn(self._watch.run(), f"watch {resource} in {namespace or 'all'}")

    @property
    def synced(self) -> bool:
        return self._watch.synced.is_set()

    @property
    def current(self) -> bool:
        return self._watch.current

    @property
    def version(self) -> str | None:
        return self._watch.version

    @property
    def error(self) -> KubeError | None:
        return self._watch.last_error

    @property
    def refused(self) -> bool:
        """It fails in a way that waiting will not mend."""
        return isinstance(self.error, Forbidden | NotFound)

    def expect_change(self, happened_within: float) -> None:
        self._watch.expect_change(happened_within)

    def retain(self) -> None:
        """Keep it running until one more `release`."""
        self._users += 1

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._task.cancel()
            self._set_failing(False)

    def _failed(self, error: KubeError) -> None:
        services, watch = self._services, self._watch
        if not isinstance(error, Gone):
            services.metrics.errors.labels("watch").inc()
            if str(error) != self._complaint:
                self._complaint = str(error)
                services.log.warning(
                    "watch failed", resource=str(watch.resource), namespace=watch.namespace, error=str(error)
                )
        if not watch.current:
            self._set_failing(True)
            self._on_health()

    def _set_failing(self, failing: bool) -> None:
        self._services.metrics.failing_watches.inc(failing - self._failing)
        self._failing = failing

    def _recovered(self) -> None:
        self._complaint = ""
        self._set_failing(False)
        self._on_health()
