"""The pods of a target that has left a budget, which hold their units until they are gone."""

from collections.abc import Container

from autoscaler.controller.kinds.adapter import Workload
from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.budget.charges import holding
from autoscaler.core.budget.departure import depart, recounted
from autoscaler.core.budget.terms import Terms


class DepartedPods:
    """The pods that one target left behind, and those still to come for it. It keeps their watch open."""

    def __init__(self, workload: Workload, terms: Terms, size: int, now: float, lag: float) -> None:
        self._cache = workload.pod_cache
        living = workload.pods.living if workload.pods else {}
        self._uids = set(living)
        self._owners = {workload.ref.uid, *(pod.owner for pod in living.values())}
        self._terms = terms
        pods = len(workload.pods.admitted()) if workload.pods else 0
        self._departure = depart(
            size, pods, now, lag, lives_on=workload.is_readable and not workload.deleting
        )
        if self._cache is not None:
            self._owners.update(self._cache.pooled_in(workload.pods))
            self._cache.informer.retain()

    @property
    def request(self) -> BudgetRequest:
        return holding(self._terms, self._departure.workers)

    def recount(self, charged_elsewhere: Container[str], now: float, lag: float) -> bool:
        """Returns False once nothing is left to charge."""
        active = terminating = 0
        if (cache := self._cache) is not None and not cache.informer.refused:
            if not cache.informer.current:
                return True
            for owner in self._owners:
                self._uids.update(owned.living if (owned := cache.find_owned_by(owner)) else ())
            found = {uid: pod for uid in self._uids if (pod := cache.living(uid))}
            self._uids = set(found)
            charged = [pod for uid, pod in found.items() if not pod.gated and uid not in charged_elsewhere]
            terminating = sum(pod.terminating for pod in charged)
            active = len(charged) - terminating
        self._departure = recounted(self._departure, active, terminating, now, lag)
        return self._departure.workers > 0

    def close(self) -> None:
        if self._cache is not None:
            self._cache.informer.release()
