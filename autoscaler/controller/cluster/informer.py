"""A running watch whose failures are logged and counted."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar

from autoscaler.controller.runtime.services import RunningStream, Services
from autoscaler.kube import (
    Forbidden,
    Gone,
    KubeError,
    KubeObject,
    NamespaceWatch,
    NotFound,
    Resource,
    SharedStream,
    Watch,
)
from autoscaler.kube.connection.client import PAGE_SIZE

T = TypeVar("T", bound=KubeObject)

# A kind, a label selector, and whether metadata is enough.
_StreamKey = tuple[Resource, str | None, bool]


class _FailureLog:
    """The counter of one watch's failures, which logs each that differs from the last."""

    def __init__(self, services: Services, resource: Resource, namespace: str | None) -> None:
        self._services, self._resource, self._namespace = services, resource, namespace
        self._last = ""

    def add(self, error: KubeError) -> None:
        if isinstance(error, Gone):
            return
        self._services.metrics.errors.labels("watch").inc()
        if str(error) != self._last:
            self._last = str(error)
            self._services.log.warning(
                "watch failed", resource=str(self._resource), namespace=self._namespace, error=self._last
            )

    def forget(self) -> None:
        self._last = ""


def _join_stream(services: Services, key: _StreamKey) -> SharedStream:
    if key not in services.streams:
        failures, silence = _FailureLog(services, key[0], None), services.settings.watch_silence
        stream = SharedStream(
            services.client, *key, on_error=failures.add, on_current=failures.forget, silence_timeout=silence
        )
        services.streams[key] = RunningStream(stream, services.vital.spawn(stream.run(), f"watch {key[0]}"))
    services.streams[key].users += 1
    return services.streams[key].stream


def _leave_stream(services: Services, key: _StreamKey) -> None:
    services.streams[key].users -= 1
    if not services.streams[key].users:
        services.streams.pop(key).task.cancel()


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
        page_size: int = PAGE_SIZE,
        on_change: Callable[[T], None],
        on_delete: Callable[[str, T | None], None],
        known_uids: Callable[[], Iterable[str]],
        on_health: Callable[[], None],
    ) -> None:
        self._services = services
        guarded = services.supervisor.guarded
        self._on_health = guarded(on_health)
        self._failures = _FailureLog(services, resource, namespace)
        self._users = 1
        self._failing = False
        # With --watch-namespace we are likely to have Roles only, and do not ask for more.
        is_shared = namespace is not None and not services.settings.watch_namespaces
        self._stream_key = (resource, selector, into is KubeObject) if is_shared else None
        make: Callable[..., Watch[T]] = Watch
        if self._stream_key is not None:
            make = partial(NamespaceWatch, _join_stream(services, self._stream_key), self._interrupted)
        self._watch = make(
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
            page_size=page_size,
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
            if self._stream_key is not None:
                _leave_stream(self._services, self._stream_key)

    def _failed(self, error: KubeError) -> None:
        self._failures.add(error)
        if not self._watch.current:
            self._interrupted()

    def _interrupted(self) -> None:
        if self._users:
            self._set_failing(True)
            self._on_health()

    def _set_failing(self, failing: bool) -> None:
        self._services.metrics.failing_watches.inc(failing - self._failing)
        self._failing = failing

    def _recovered(self) -> None:
        self._failures.forget()
        self._set_failing(False)
        self._on_health()
