"""Sorts a namespace's pods into the sets that targets observe."""

import time
from collections.abc import Callable
from enum import Enum

from msgspec.structs import replace

from autoscaler import kube
from autoscaler.controller.feed import Feed
from autoscaler.controller.pod_record import PodRecord, record_of
from autoscaler.controller.pod_set import PodSet
from autoscaler.controller.runtime import Runtime
from autoscaler.controller.workloads import Workload
from autoscaler.policy import Selector
from autoscaler.policy.selector_index import SelectorIndex


class Pods(Enum):
    """Which pods to follow, as a label selector, so that one kind of user does not pay for another."""

    OF_JOBS = "job-name"
    OF_OTHER_KINDS = "!job-name"
    ALL = ""  # The pods of a Job with a manual selector may or may not have the label.

    @classmethod
    def of(cls, workload: Workload) -> "Pods":
        if workload.job is None:
            return cls.OF_OTHER_KINDS
        return cls.ALL if workload.manual_selector else cls.OF_JOBS


class PodFeed:
    def __init__(self, runtime: Runtime, namespace: str, on_health: Callable[[], None], which: Pods) -> None:
        self._keeps_labels = which is Pods.OF_OTHER_KINDS
        self._meter = None if which is Pods.OF_OTHER_KINDS else runtime.lag
        self._on_health = on_health
        self._was_broken = False
        self._records: dict[str, PodRecord] = {}
        self._by_owner: dict[str, PodSet] = {}
        self._by_selector: SelectorIndex[PodSet] = SelectorIndex()
        self.feed = Feed(
            runtime,
            kube.PODS,
            kube.Pod,
            namespace,
            selector=which.value,
            on_change=self._changed,
            on_delete=self._deleted,
            known_uids=self._records.keys,
            on_health=self._health_changed,
        )

    def living(self, uid: str) -> PodRecord | None:
        record = self._records.get(uid)
        return record if record is not None and record.ended_at is None else None

    def owned_by(self, uid: str) -> PodSet:
        if uid not in self._by_owner:
            self._by_owner[uid] = PodSet()
        return self._by_owner[uid]

    def selected_by(self, selector: Selector) -> PodSet:
        pods = PodSet()
        self._by_selector.add(pods, selector)
        for uid, record in self._records.items():
            if selector.matches(record.labels or {}):
                pods.update(uid, None, record)
        return pods

    def release(self, uid: str, pods: PodSet) -> None:
        pods.listener = None
        self._by_selector.discard(pods)
        self._drop_if_unused(uid)

    def _health_changed(self) -> None:
        if self._meter is not None and self._was_broken and self.feed.current:
            self._meter.resumed_at = time.time()
        self._was_broken = not self.feed.current
        self._on_health()

    def _sets_of(self, record: PodRecord | None) -> list[PodSet]:
        if record is None:
            return []
        owned = [self.owned_by(record.owner)] if record.owner else []
        return [*owned, *self._by_selector.matching(record.labels)] if record.labels else owned

    def _changed(self, pod: kube.Pod) -> None:
        uid = pod.metadata.uid
        old = self._records.get(uid)
        self._store(
            uid, old, record_of(pod, old, time.time(), live=self.feed.current, labels=self._keeps_labels)
        )

    def _store(self, uid: str, old: PodRecord | None, new: PodRecord) -> None:
        if new == old:
            return
        self._records[uid] = new
        before, after = self._sets_of(old), self._sets_of(new)
        for pods in after:
            pods.update(uid, old if pods in before else None, new)
        for pods in before:
            if pods not in after:
                pods.remove(uid)
        if old is not None and old.owner != new.owner:
            self._drop_if_unused(old.owner)

    def _deleted(self, uid: str, final: kube.Pod | None) -> None:
        record = self._records.get(uid)
        if record is None:
            return
        # Without a grace period a pod goes at once, and is never seen terminating.
        if not record.terminating and (final is None or final.metadata.deletion_timestamp is not None):
            tracked = record.tracked and final is not None and bool(final.metadata.finalizers)
            self._store(uid, record, replace(record, terminating=True, tracked=tracked))
        for pods in self._sets_of(self._records.pop(uid)):
            pods.remove(uid)
        self._drop_if_unused(record.owner)

    def _drop_if_unused(self, owner: str) -> None:
        pods = self._by_owner.get(owner)
        if pods is not None and not pods.members and pods.listener is None:
            del self._by_owner[owner]
