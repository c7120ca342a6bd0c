"""The CronJobs of a namespace, for policies that select them."""

from collections.abc import Callable, Mapping

from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.runtime.services import Services
from autoscaler.kube import CRON_JOBS, KubeObject


class CronJobCache(Cache):
    """Each CronJob's labels, by its name."""

    def __init__(self, services: Services, caches: Caches, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._names: dict[str, str] = {}
        self.labels: dict[str, Mapping[str, str]] = {}
        self.informer = Informer(
            services,
            CRON_JOBS,
            KubeObject,
            caches.namespace,
            on_change=self._changed,
            on_delete=self._deleted,
            known_uids=self._names.keys,
            on_health=caches.on_health,
        )

    def _changed(self, cron_job: KubeObject) -> None:
        metadata = cron_job.metadata
        self._names[metadata.uid] = metadata.name
        if self.labels.get(metadata.name) != metadata.labels:
            self.labels[metadata.name] = metadata.labels
            self._on_change()

    def _deleted(self, uid: str, _final: object) -> None:
        name = self._names.pop(uid, None)
        if name is not None and name not in self._names.values():
            del self.labels[name]
            self._on_change()
