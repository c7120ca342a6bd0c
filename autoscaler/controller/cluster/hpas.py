"""The HorizontalPodAutoscalers of a namespace, whose targets we leave alone."""

from collections.abc import Callable

from autoscaler.controller.cluster.caches import Cache, Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.runtime.services import Services
from autoscaler.kube import Hpa, ObjectRef, Resource

# Every release serves v1, and it shows the HPAs written in later versions too.
_HPAS = Resource("autoscaling", "v1", "horizontalpodautoscalers", "HorizontalPodAutoscaler")


class HpaCache(Cache):
    """What each HPA aims at."""

    def __init__(self, services: Services, caches: Caches, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._aims: dict[str, tuple[str, str, str, str]] = {}  # Kind, name, API group, the HPA's name.
        self.informer = Informer(
            services,
            _HPAS,
            Hpa,
            caches.namespace,
            on_change=self._changed,
            on_delete=self._deleted,
            known_uids=self._aims.keys,
            on_health=caches.on_health,
        )

    def scaling(self, ref: ObjectRef) -> str | None:
        for kind, name, group, hpa in self._aims.values():
            if (
                name == ref.name
                and kind == ref.resource.kind
                and group in ("", "extensions", ref.resource.group)
            ):
                return hpa
        return None

    def _changed(self, hpa: Hpa) -> None:
        target = hpa.spec.scale_target_ref
        aim = (target.kind, target.name, target.api_version.rpartition("/")[0], hpa.metadata.name)
        if self._aims.get(hpa.metadata.uid) != aim:
            self._aims[hpa.metadata.uid] = aim
            self._on_change()

    def _deleted(self, uid: str, _final: object) -> None:
        self._aims.pop(uid, None)
        self._on_change()
