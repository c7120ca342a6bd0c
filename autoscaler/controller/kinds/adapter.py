"""What the controller needs of any kind of target. Nothing outside this folder asks which kind it has."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_cache import PodCache, PodScope
from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.controller.cluster.pod_set import PodSet
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.observation import ENDLESS, JobFacts, Target
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.kube import Guard, KubeObject, Metadata, ObjectRef, Priority, Resource
from autoscaler.policy import NO_ANNOTATIONS, Annotations, Mode, Policy, parse_annotations
from autoscaler.policy.ownership import Claimable, Kind


def kind_of(resource: Resource) -> Kind:
    return resource.group, resource.plural


class Follower(Protocol):
    """The reconciler that a workload's changes are enqueued for."""

    def target_changed(self, workload: "Workload", *, pods: bool) -> None: ...


class Workload(ABC):
    """One cached object that a policy could scale. While it is followed, its pods are attached to it."""

    __slots__ = (
        "_deleted_pods",
        "_follower",
        "annotations",
        "created_at",
        "deleting",
        "gated",
        "generation",
        "job",
        "labels",
        "pod_cache",
        "pod_selector",
        "pods",
        "ref",
        "size",
        "version",
    )

    def __init__(self, resource: Resource, metadata: Metadata) -> None:
        self.ref = ObjectRef(resource, sys.intern(metadata.namespace), metadata.name, metadata.uid)
        self.created_at = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0
        self.labels: Mapping[str, str] = {}
        self.annotations: Annotations = NO_ANNOTATIONS
        self.version = ""
        self.generation = -1
        self.deleting = False
        self.gated = False  # Its pods start only while a policy holds it.
        self.size: int | None = None
        self.job: JobFacts = ENDLESS
        self.pod_cache: PodCache | None = None
        self.pod_selector: str | None = None
        self.pods: PodSet | None = None
        self._follower: Follower | None = None
        self._deleted_pods: list[tuple[PodRecord, float]] | None = None

    @property
    @abstractmethod
    def is_readable(self) -> bool:
        """False once it is deleted, or its kind can no longer be watched."""

    @property
    def size_is_known(self) -> bool:
        return True

    @property
    def ever_resized(self) -> bool:
        return self.generation > 1

    @property
    def pods_are_known(self) -> bool:
        return self.pod_cache is None or self.pod_cache.informer.current

    def claimed_as(self) -> tuple[Claimable, Claimable | None]:
        """Itself, and the CronJob through which a policy may claim it too."""
        return Claimable(kind_of(self.ref.resource), self.ref.name, self.labels), None

    def serves(self, policy: Policy) -> bool:
        """A CronJob's policy has either the CronJob for its target, or the CronJob's Jobs."""
        return not policy.target.launch

    def queue_name(self, policy: Policy) -> str:
        """The name by which `queue.seriesLabel` finds its queue."""
        return self.ref.name

    def follow(self, follower: Follower) -> None:
        """Called again whenever the namespace's claims are matched."""
        self._follower = follower
        self._connect()

    def unfollow(self) -> None:
        self._follower = self._deleted_pods = None
        self._detach_pods()

    def changed(self) -> None:
        if self._follower is not None:
            self._connect()
            self._follower.target_changed(self, pods=False)

    def take_deleted_pods(self) -> list[tuple[PodRecord, float]]:
        """Those that someone has asked to go since the last call, each with the time."""
        taken, self._deleted_pods = self._deleted_pods or [], None
        return taken

    @abstractmethod
    def observe(self, policy: Policy, now: float) -> Target: ...

    @abstractmethod
    async def reread(self, priority: Priority) -> None:
        """Get ahead of the watch. Raises KubeError."""

    def pods_changed(self, now: float) -> None:
        if self._follower is not None:
            self._follower.target_changed(self, pods=True)

    def pod_touched(self, now: float) -> None:  # noqa: B027 - only a Job has a timer to follow.
        pass

    def pod_deleted(self, pod: PodRecord, now: float) -> None:
        if self._may_be_shed(pod):
            self._deleted_pods = self._deleted_pods or []
            self._deleted_pods.append((pod, now))

    def finish_acknowledged(self, finish: Finish, now: float) -> None:  # noqa: B027 - only Jobs have them.
        pass

    def update_metadata(self, metadata: Metadata) -> tuple[bool, bool]:
        """Returns whether its labels changed, and whether anything else that matters did."""
        relabelled = not self.version or self.labels != metadata.labels
        if relabelled:
            self.labels = {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()}
        state = (parse_annotations(metadata.annotations), metadata.deletion_timestamp is not None)
        changed = state != (self.annotations, self.deleting)
        self.annotations, self.deleting = state
        self.version = metadata.resource_version
        return relabelled, changed

    @abstractmethod
    def _connect(self) -> None:
        """See that its size is read and its pods are attached."""

    def _may_be_shed(self, pod: PodRecord) -> bool:
        """Whether a shrink could be why the pod is being deleted."""
        return False

    def _attach_pods(self, cache: PodCache, pods: PodSet) -> None:
        self.pod_cache, self.pods, pods.listener = cache, pods, self

    def _detach_pods(self) -> None:
        if self.pod_cache is not None and self.pods is not None:
            self.pod_cache.release(self.ref.uid, self.pods)
        self.pod_cache = self.pods = None

    def _workers(self, pods: PodSet, policy: Policy, now: float) -> Workers:
        return pods.observe(now, known=self.pods_are_known, lag=policy.lag)


class Resizable(Workload):
    """A workload whose size is a field that we write."""

    __slots__ = ()

    @abstractmethod
    async def resize(self, action: Resize, version: str, priority: Priority, guard: Guard) -> None:
        """One attempt, whose reply is taken into the cache. Raises KubeError."""

    def note_removal(self, pod: PodRecord, mode: Mode) -> None:
        """A shrink of ours has removed a started pod."""

    def _may_be_shed(self, pod: PodRecord) -> bool:
        return not pod.evicted and not self.deleting


class Claims(Protocol):
    """Whoever matches a namespace's workloads with its policies."""

    def assign(self, workload: Workload) -> None:
        """It is new, or is now claimed differently."""

    def withdraw(self, workload: Workload) -> None:
        """It has been deleted."""

    def rematch_soon(self) -> None: ...


W = TypeVar("W", bound=Workload)


class Adapter(Cache, Generic[W], ABC):
    """The objects of one kind in one namespace, and what must be watched to scale them."""

    def __init__(
        self, services: Services, caches: Caches, resource: Resource, into: type[KubeObject], claims: Claims
    ) -> None:
        self.services = services
        self.resource = resource
        self.by_uid: dict[str, W] = {}
        self._caches = caches
        self._claims = claims
        self.informer = Informer(
            services,
            resource,
            into,
            caches.namespace,
            on_change=self._changed,
            on_delete=self.remove,
            known_uids=self.by_uid.keys,
            on_health=caches.on_health,
        )

    @abstractmethod
    def informers_for(self, policy: Policy) -> tuple[Informer[Any], ...]:
        """Opens those that must have synced before the policy decides."""

    @abstractmethod
    def _changed(self, item: Any) -> None: ...

    def holds(self, workload: Workload) -> bool:
        return self.by_uid.get(workload.ref.uid) is workload

    def pods(self, scope: PodScope) -> PodCache:
        return self._caches.open(scope, lambda: PodCache(self.services, self._caches, scope))

    def remove(self, uid: str, _final: object = None) -> None:
        if (workload := self.by_uid.pop(uid, None)) is not None:
            self._claims.withdraw(workload)

    def close(self) -> None:
        super().close()
        self.by_uid.clear()

    def _announce(self, workload: W, *, relabelled: bool, changed: bool) -> None:
        if relabelled:
            self._claims.assign(workload)
        if relabelled or changed:
            workload.changed()
