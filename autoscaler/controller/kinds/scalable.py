"""Any kind with `/scale`. Its metadata is watched, and `/scale` is read when the spec may have changed."""

import contextlib
from typing import Any

from tenacity import AsyncRetrying, retry_if_exception_type

from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.hpas import HpaCache
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_cache import PodScope
from autoscaler.controller.kinds.adapter import Adapter, Claims, Follower, Resizable
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.observation import Target
from autoscaler.core.model.workers import Workers
from autoscaler.core.ways.replicas.model import Scale, victims_of
from autoscaler.kube import (
    Guard,
    KubeError,
    KubeObject,
    Metadata,
    Priority,
    Resource,
    ScaleClient,
    ScaleResizer,
    Size,
    StatefulSet,
    Transient,
    is_older,
)
from autoscaler.kube.backoff import backoff
from autoscaler.policy import Policy, Selector

# For a kind whose pods cannot be found, every change of status needs a read.
_STATUS_READ_SPACING = 1.0
_MOST_UNSEEN_PODS = 100_000
# A server error that lasts this long while the kind's watch is up is the object's own, as from its webhook.
_SERVER_ERROR_PATIENCE = 20.0


class ScalableWorkload(Resizable):
    """An object with `/scale`, and what was last read from there."""

    __slots__ = (
        "_adapter",
        "_attached_by",
        "_grown_at",
        "_hpa",
        "_observed",
        "_outdated_at",
        "_read_at",
        "_reading",
        "_unreadable",
        "first_ordinal",
    )

    def __init__(self, adapter: "ScalableAdapter", metadata: Metadata) -> None:
        super().__init__(adapter.resource, metadata)
        self._adapter = adapter
        self._outdated_at: str | None = None  # The version from which `size` may be wrong.
        self._read_at = ""  # The version that `size` is from.
        self._reading = False
        self._unreadable: str | None = None
        self._attached_by: str | None = None  # What `pods` was chosen by.
        self._observed = self.first_ordinal = 0
        self._grown_at = 0.0
        self._hpa: str | None = None

    @property
    def is_readable(self) -> bool:
        return self._adapter.holds(self) and not self._adapter.informer.refused

    @property
    def size_is_known(self) -> bool:
        if self._unreadable is not None:
            return True  # And so is why it is not.
        # A Scale has no annotations, so a decision waits until the watch has caught up with the last read.
        return (
            self.size is not None and self._outdated_at is None and not is_older(self.version, self._read_at)
        )

    def follow(self, follower: Follower) -> None:
        hpa, self._hpa = self._hpa, self._adapter.hpas().scaling(self.ref)
        super().follow(follower)
        if hpa != self._hpa:
            self.changed()

    def observe(self, policy: Policy, now: float) -> Target:
        if self.pods is None:  # The kind publishes no selector, so its own count is all there is.
            workers = Workers(running_since=(self._grown_at,) * min(self._observed, _MOST_UNSEEN_PODS))
        else:
            workers = self._workers(self.pods, policy, now)
        return Target(
            self.ref.uid,
            Scale(self._adapter.victims, self.first_ordinal, self._hpa, self._unreadable),
            self.ref.name,
            self.size or 0,
            workers,
            annotations=self.annotations,
            created_at=self.created_at,
            ever_resized=self.ever_resized,
            deleting=self.deleting,
        )

    async def resize(self, action: Resize, version: str, priority: Priority, guard: Guard) -> None:
        size = await self._adapter.resizer.resize(
            self.ref,
            action.size,
            resource_version=version,
            priority=priority,
            guard=lambda: self._hpa is None and guard(),
        )
        self._absorb(size)

    async def reread(self, priority: Priority) -> None:
        # A 404 is raised, as it may be only the subresource that has gone.
        size = await self._adapter.resizer.read(self.ref, priority=priority)
        if size.uid in ("", self.ref.uid):
            self._absorb(size)
        else:
            self._adapter.remove(self.ref.uid)

    def note_version(self, metadata: Metadata, *, relisted: bool) -> bool:
        """Returns whether that is a reason to look at it again."""
        version = metadata.resource_version
        if relisted and is_older(version, self._read_at):
            self._read_at, self.generation = "", -1  # etcd may have been restored.
        if metadata.generation != self.generation or not metadata.generation:
            self.generation = metadata.generation
            if version != self._read_at and not is_older(version, self._read_at):
                self._outdated_at = version
        return version == self._read_at or self._needs_read()

    def _absorb(self, size: Size) -> None:
        if not self._adapter.holds(self) or is_older(size.resource_version, self._read_at):
            return
        if self.size is not None and size.replicas > self.size:
            self._grown_at = self._adapter.services.clock.now()
        self.size, self.pod_selector, self._observed = size.replicas, size.selector, size.observed
        self._read_at, self._unreadable = size.resource_version, None
        if self._outdated_at is not None and not is_older(size.resource_version, self._outdated_at):
            self._outdated_at = None
        self.changed()

    def _connect(self) -> None:
        if not self._reading and self._needs_read():
            self._reading = True
            self._adapter.services.vital.spawn(self._read_while_needed(), "read scale")
        if self.pod_selector == self._attached_by:
            return
        self._detach_pods()
        self._attached_by = self.pod_selector
        if self.pod_selector is not None:
            cache = self._adapter.pods(PodScope.OF_OTHER_KINDS)
            with contextlib.suppress(ValueError):  # A custom resource may publish anything as its selector.
                self._attach_pods(cache, cache.selected_by(Selector.parse(self.pod_selector)))

    def _detach_pods(self) -> None:
        super()._detach_pods()
        self._attached_by = None

    def _needs_read(self) -> bool:
        without_pods = self.pod_selector is None and is_older(self._read_at, self.version)
        return self._adapter.holds(self) and (self._outdated_at is not None or without_pods)

    async def _read_while_needed(self) -> None:
        clock = self._adapter.services.clock
        answered_at = clock.now()

        async def read() -> None:
            nonlocal answered_at
            try:
                if self._needs_read():
                    await self.reread(Priority.NORMAL)
                answered_at = clock.now()
            except KubeError as error:
                if not self._adapter.informer.current:
                    answered_at = clock.now()
                if cause := _lasting_cause(error, clock.now() - answered_at):
                    self._unreadable = cause
                    self.changed()
                raise

        try:
            while self._needs_read():
                await AsyncRetrying(retry=retry_if_exception_type(KubeError), wait=backoff(0.5, 30))(read)
                if self._needs_read() or self.pod_selector is None:
                    await clock.sleep(_STATUS_READ_SPACING)
        finally:
            self._reading = False


def _lasting_cause(error: KubeError, failing_for: float) -> str | None:
    """Why a `/scale` cannot be read, unless trying again is likely to help."""
    if not isinstance(error, Transient):
        return str(error)
    if "spec replicas field" in str(error):  # The API server calls this an internal error.
        return f"set its size once, even to 0, or give the field a default in its definition: {error}"
    is_server_error = error.status is not None and error.status >= 500
    return str(error) if is_server_error and failing_for >= _SERVER_ERROR_PATIENCE else None


class ScalableAdapter(Adapter[ScalableWorkload]):
    """The objects of one kind with `/scale`, in one namespace."""

    def __init__(self, services: Services, caches: Caches, resource: Resource, claims: Claims) -> None:
        has_ordinals = (resource.group, resource.kind) == ("apps", "StatefulSet")
        super().__init__(services, caches, resource, StatefulSet if has_ordinals else KubeObject, claims)
        self.victims = victims_of(resource.kind if resource.group == "apps" else "")
        self.resizer = ScaleResizer(ScaleClient(services.client, services.discovery))

    def informers_for(self, policy: Policy) -> tuple[Informer[Any], ...]:
        return self.informer, self.pods(PodScope.OF_OTHER_KINDS).informer, self.hpas().informer

    def hpas(self) -> HpaCache:
        return self._caches.open(
            HpaCache, lambda: HpaCache(self.services, self._caches, self._claims.rematch_soon)
        )

    def _changed(self, item: KubeObject) -> None:
        metadata = item.metadata
        if (workload := self.by_uid.get(metadata.uid)) is None:
            workload = self.by_uid[metadata.uid] = ScalableWorkload(self, metadata)
        relabelled, changed = workload.update_metadata(metadata)
        if isinstance(item, StatefulSet):
            workload.first_ordinal = item.spec.ordinals.start
        changed |= workload.note_version(metadata, relisted=not self.informer.current)
        self._announce(workload, relabelled=relabelled, changed=changed)
