"""The objects of one kind in one namespace that policies could scale."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tenacity import AsyncRetrying, retry_if_exception_type

from autoscaler import kube
from autoscaler.controller.feed import Feed
from autoscaler.controller.job_facts import cron_job_of, facts_of
from autoscaler.controller.runtime import Runtime
from autoscaler.core.model.observation import JobFacts
from autoscaler.kube import KubeError, KubeObject, Metadata, ObjectRef, Priority, Resizer, Resource, Size
from autoscaler.kube.backoff import backoff
from autoscaler.policy import NO_ANNOTATIONS, Annotations, parse_annotations

# For a kind whose pods cannot be found, every change of status needs a read.
_STATUS_READ_SPACING = 1.0


@dataclass(slots=True, eq=False)
class Workload:
    ref: ObjectRef
    created_at: float
    labels: Mapping[str, str]
    version: str = ""
    annotations: Annotations = NO_ANNOTATIONS
    deleting: bool = False
    generation: int = -1
    size: int | None = None
    # Jobs
    job: JobFacts | None = None
    cron_job: str | None = None
    manual_selector: bool = False
    pod_counts: int | None = None  # A hash of the status's counts.
    # Other kinds, whose size must be read from /scale
    outdated_at: str | None = None  # The version from which `size` may be wrong.
    read_at: str = ""  # The version that `size` is from.
    selector: str | None = None
    observed: int = 0
    unreadable: str | None = None


class WorkloadListener(Protocol):
    def workload_changed(self, workload: Workload, *, relabelled: bool) -> None: ...

    def workload_deleted(self, workload: Workload) -> None: ...


def is_older(version: str, other: str) -> bool:
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)


class Workloads(ABC):
    resizer: Resizer

    def __init__(
        self,
        runtime: Runtime,
        resource: Resource,
        into: type[KubeObject],
        namespace: str,
        listener: WorkloadListener,
        on_health: Callable[[], None],
    ) -> None:
        self.resource = resource
        self.by_uid: dict[str, Workload] = {}
        self._runtime = runtime
        self._listener = listener
        self.feed: Feed[Any] = Feed(
            runtime,
            resource,
            into,
            namespace,
            on_change=self._changed,
            on_delete=self._deleted,
            known_uids=self.by_uid.keys,
            on_health=on_health,
        )

    def close(self) -> None:
        self.feed.release()
        self.by_uid.clear()

    async def reread(self, workload: Workload, priority: Priority = Priority.NORMAL) -> None:
        try:
            size = await self.resizer.read(workload.ref, priority=priority)
        except kube.NotFound:
            if workload.job is None:
                raise  # It may be the subresource that has gone.
            size = None
        if size is None or size.uid not in ("", workload.ref.uid):
            self._deleted(workload.ref.uid, None)
        else:
            self.absorb(workload, size)

    @abstractmethod
    def absorb(self, workload: Workload, size: Size) -> None:
        """Take in a reply, which may be ahead of the watch."""

    @abstractmethod
    def keep_size_fresh(self, workload: Workload) -> None:
        """Called for the workloads that a policy holds, whenever they change."""

    @abstractmethod
    def _changed(self, item: Any) -> None: ...

    def _update(self, metadata: Metadata) -> tuple[Workload, bool, bool]:
        """Returns the workload, whether its labels changed, and whether anything else that matters did."""
        workload = self.by_uid.get(metadata.uid)
        relabelled = workload is None or workload.labels != metadata.labels
        if workload is None:
            ref = ObjectRef(self.resource, sys.intern(metadata.namespace), metadata.name, metadata.uid)
            created = metadata.creation_timestamp
            workload = self.by_uid[metadata.uid] = Workload(ref, created.timestamp() if created else 0.0, {})
        if relabelled:
            workload.labels = {sys.intern(k): sys.intern(v) for k, v in metadata.labels.items()}
        state = (parse_annotations(metadata.annotations), metadata.deletion_timestamp is not None)
        changed = state != (workload.annotations, workload.deleting)
        workload.annotations, workload.deleting = state
        workload.version = metadata.resource_version
        return workload, relabelled, changed

    def _deleted(self, uid: str, _final: object) -> None:
        if (workload := self.by_uid.pop(uid, None)) is not None:
            self._listener.workload_deleted(workload)


class Jobs(Workloads):
    """`on_recount` is called when a Job's status shows that its pods have just changed."""

    def __init__(
        self,
        runtime: Runtime,
        namespace: str,
        listener: WorkloadListener,
        on_health: Callable[[], None],
        on_recount: Callable[[Workload], None],
    ) -> None:
        super().__init__(runtime, kube.JOBS, kube.Job, namespace, listener, on_health)
        self.resizer = runtime.jobs
        self._on_recount = on_recount

    def absorb(self, workload: Workload, size: Size) -> None:
        known = self.by_uid.get(size.uid) is workload
        if known and size.job is not None and not is_older(size.resource_version, workload.version):
            self._store(size.job)

    def keep_size_fresh(self, workload: Workload) -> None:
        """The watch carries a Job's size."""

    def _changed(self, item: kube.Job) -> None:
        held = self.by_uid.get(item.metadata.uid)
        # A new list is believed whatever its versions, as they start over when etcd is restored.
        if (
            held is None
            or not self.feed.current
            or not is_older(item.metadata.resource_version, held.version)
        ):
            self._store(item)

    def _store(self, item: kube.Job) -> None:
        workload, relabelled, changed = self._update(item.metadata)
        state, cron_job = (item.spec.parallelism, facts_of(item)), cron_job_of(item)
        changed = changed or state != (workload.size, workload.job)
        relabelled = relabelled or cron_job != workload.cron_job
        workload.size, workload.job = state
        workload.generation = item.metadata.generation
        workload.cron_job, workload.manual_selector = cron_job, item.spec.manual_selector
        self._note_counts(workload, item)
        if changed or relabelled:
            self._listener.workload_changed(workload, relabelled=relabelled)

    def _note_counts(self, workload: Workload, item: kube.Job) -> None:
        status, before = item.status, workload.pod_counts
        workload.pod_counts = hash((status.active, status.ready or 0, status.succeeded, status.failed))
        # A Job that is managed elsewhere may have its pods in another cluster.
        is_local = workload.job is not None and workload.job.manager is None
        if before not in (None, workload.pod_counts) and is_local and self.feed.current:
            self._on_recount(workload)


class Scalables(Workloads):
    """Watches metadata only, and reads `/scale` when the spec may have changed."""

    def __init__(
        self,
        runtime: Runtime,
        resource: Resource,
        namespace: str,
        listener: WorkloadListener,
        on_health: Callable[[], None],
    ) -> None:
        super().__init__(runtime, resource, KubeObject, namespace, listener, on_health)
        self.resizer = runtime.scales
        self._reading: set[Workload] = set()

    def absorb(self, workload: Workload, size: Size) -> None:
        if self.by_uid.get(workload.ref.uid) is not workload or is_older(
            size.resource_version, workload.read_at
        ):
            return
        workload.size, workload.selector, workload.observed = size.replicas, size.selector, size.observed
        workload.read_at, workload.unreadable = size.resource_version, None
        if workload.outdated_at is not None and not is_older(size.resource_version, workload.outdated_at):
            workload.outdated_at = None
        self._listener.workload_changed(workload, relabelled=False)

    def keep_size_fresh(self, workload: Workload) -> None:
        if workload not in self._reading and self._needs_read(workload):
            self._reading.add(workload)
            self._runtime.vital.spawn(self._read_while_needed(workload), "read scale")

    def _needs_read(self, workload: Workload) -> bool:
        if self.by_uid.get(workload.ref.uid) is not workload:
            return False
        without_pods = workload.selector is None and is_older(workload.read_at, workload.version)
        return workload.outdated_at is not None or without_pods

    async def _read_while_needed(self, workload: Workload) -> None:
        async def read() -> None:
            try:
                if self._needs_read(workload):
                    await self.reread(workload)
            except KubeError as error:
                if not isinstance(error, kube.Transient):
                    workload.unreadable = str(error)
                    self._listener.workload_changed(workload, relabelled=False)
                raise

        try:
            while self._needs_read(workload):
                await AsyncRetrying(retry=retry_if_exception_type(KubeError), wait=backoff(0.5, 30))(read)
                if self._needs_read(workload) or workload.selector is None:
                    await asyncio.sleep(_STATUS_READ_SPACING)
        finally:
            self._reading.discard(workload)

    def _changed(self, item: KubeObject) -> None:
        metadata = item.metadata
        workload, relabelled, changed = self._update(metadata)
        if not self.feed.current and is_older(metadata.resource_version, workload.read_at):
            workload.read_at, workload.generation = "", -1  # etcd may have been restored.
        if metadata.generation != workload.generation or not metadata.generation:
            workload.generation = metadata.generation
            already_read = metadata.resource_version == workload.read_at
            if not already_read and not is_older(metadata.resource_version, workload.read_at):
                workload.outdated_at = metadata.resource_version
        # A Scale has no annotations, so a decision waits until the watch has caught up with the last read.
        caught_up = metadata.resource_version == workload.read_at
        if changed or relabelled or caught_up or self._needs_read(workload):
            self._listener.workload_changed(workload, relabelled=relabelled)
