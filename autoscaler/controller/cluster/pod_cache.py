"""Sorts a namespace's pods into the sets that targets observe."""

from collections.abc import Iterator
from enum import Enum

from msgspec.structs import replace

from autoscaler import kube
from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_record import PodRecord, record_of
from autoscaler.controller.cluster.pod_set import PodSet
from autoscaler.controller.runtime.services import Services
from autoscaler.policy import Selector
from autoscaler.policy.selector_index import SelectorIndex


class PodScope(Enum):
    """Which pods to follow, as a label selector, so that one kind of user does not pay for another."""

    OF_JOBS = "job-name"
    OF_OTHER_KINDS = "!job-name"
    ALL = ""  # The pods of a Job with a manual selector may or may not have the label.


class PodCache(Cache):
    """A record of each pod in a scope, filed by owner and by selector."""

    def __init__(self, services: Services, caches: Caches, scope: PodScope) -> None:
        self._clock = services.clock
        self._keeps_labels = scope is PodScope.OF_OTHER_KINDS
        self._meter = None if scope is PodScope.OF_OTHER_KINDS else caches.lag
        self._on_health = caches.on_health
        self._was_broken = False
        self._records: dict[str, PodRecord] = {}
        self._by_owner: dict[str, PodSet] = {}
        self._pools: dict[str, PodSet] = {}  # By owner: a set that several owners' pods are in as well.
        self._by_selector: SelectorIndex[PodSet] = SelectorIndex()
        self.informer = Informer(
            services,
            kube.PODS,
            kube.Pod,
            caches.namespace,
            selector=scope.value,
            on_change=self._changed,
            on_delete=self._deleted,
            known_uids=self._records.keys,
            on_health=self._health_changed,
        )

    def living(self, uid: str) -> PodRecord | None:
        record = self._records.get(uid)
        return record if record is not None and record.ended_at is None else None

    def admitted(self) -> Iterator[tuple[str, PodRecord]]:
        """The unfinished pods that are not behind our gate, by UID."""
        return ((uid, pod) for uid, pod in self._records.items() if pod.ended_at is None and not pod.gated)

    def owned_by(self, uid: str) -> PodSet:
        if uid not in self._by_owner:
            self._by_owner[uid] = PodSet()
        return self._by_owner[uid]

    def find_owned_by(self, uid: str) -> PodSet | None:
        return self._by_owner.get(uid)

    def pool(self, owner: str, pods: PodSet) -> None:
        self._pools[owner] = pods
        if owner in self._by_owner:
            pods.take_in(self._by_owner[owner], self._clock.now())

    def pooled_in(self, pods: PodSet | None) -> list[str]:
        """The owners whose pods go to that set."""
        return [owner for owner, pool in self._pools.items() if pool is pods]

    def unpool(self, owner: str, pods: PodSet) -> None:
        if self._pools.get(owner) is pods:
            del self._pools[owner]
            for uid in list(self._by_owner[owner].living) if owner in self._by_owner else ():
                pods.remove(uid, self._clock.now())

    def selected_by(self, selector: Selector) -> PodSet:
        pods = PodSet()
        self._by_selector.add(pods, selector)
        for uid, record in self._records.items():
            if selector.matches(record.labels or {}):
                pods.update(uid, None, record, self._clock.now())
        return pods

    def release(self, uid: str, pods: PodSet) -> None:
        pods.listener = None
        self._by_selector.discard(pods)
        self._drop_if_unused(uid)

    def _health_changed(self) -> None:
        if self._meter is not None and self._was_broken and self.informer.current:
            self._meter.watch_resumed(self._clock.now())
        self._was_broken = not self.informer.current
        self._on_health()

    def _sets_of(self, record: PodRecord | None) -> list[PodSet]:
        if record is None:
            return []
        owned = [self.owned_by(record.owner)] if record.owner else []
        if record.owner in self._pools:
            owned.append(self._pools[record.owner])
        if record.labels:
            owned += self._by_selector.items(self._by_selector.matching(record.labels))
        return owned

    def _changed(self, pod: kube.Pod) -> None:
        uid = pod.metadata.uid
        old, now, live = self._records.get(uid), self._clock.now(), self.informer.current
        new = record_of(pod, old, now, self._clock.wall_offset(), live=live, labels=self._keeps_labels)
        self._store(uid, old, new, now)

    def _store(self, uid: str, old: PodRecord | None, new: PodRecord, now: float) -> None:
        if new == old:
            # It starts the Job controller's timer all the same: an IP address, say, or an init container.
            if self.informer.current and new.owner in self._by_owner:
                self._by_owner[new.owner].touch(now)
            return
        self._records[uid] = new
        before, after = self._sets_of(old), self._sets_of(new)
        for pods in after:
            pods.update(uid, old if pods in before else None, new, now)
        for pods in before:
            if pods not in after:
                pods.remove(uid, now)
        if old is not None and old.owner != new.owner:
            self._drop_if_unused(old.owner)

    def _deleted(self, uid: str, final: kube.Pod | None) -> None:
        record, now = self._records.get(uid), self._clock.now()
        if record is None:
            return
        # Without a grace period a pod goes at once, and is never seen terminating.
        if not record.terminating and (final is None or final.metadata.deletion_timestamp is not None):
            tracked = record.tracked and final is not None and bool(final.metadata.finalizers)
            self._store(uid, record, replace(record, terminating=True, tracked=tracked), now)
        for pods in self._sets_of(self._records.pop(uid)):
            pods.remove(uid, now)
        self._drop_if_unused(record.owner)

    def _drop_if_unused(self, owner: str) -> None:
        pods = self._by_owner.get(owner)
        if pods is not None and not pods.members and pods.listener is None:
            del self._by_owner[owner]
