"""The pods of a target that has left a budget, which hold their units until they are gone."""

from collections.abc import Container

from autoscaler.controller.cluster.pod_cache import PodCache
from autoscaler.controller.cluster.pod_set import PodSet
from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.budget.charges import is_still_charged, request_after_departure


class DepartedPods:
    """The pods that one target left behind. It keeps their watch open."""

    def __init__(self, cache: PodCache, pods: PodSet, cost: float, now: float) -> None:
        self._cache = cache
        self._uids = set(pods.admitted())
        self._cost = cost
        self._departed_at = now
        cache.informer.retain()

    @property
    def request(self) -> BudgetRequest:
        return request_after_departure(len(self._uids), self._cost)

    def recount(self, charged_elsewhere: Container[str], now: float) -> bool:
        """Returns False once it has let go of the watch, and is to be dropped."""
        self._uids = {
            uid
            for uid in self._uids
            if (pod := self._cache.living(uid))
            and is_still_charged(terminating=pod.terminating, departed_for=now - self._departed_at)
            and uid not in charged_elsewhere
        }
        if self._uids and not self._cache.informer.refused:
            return True
        self._cache.informer.release()
        return False
