"""The workers in a namespace that no policy holds. Any of them may be an unknown target's."""

from collections import Counter
from collections.abc import Collection
from typing import Any, cast

from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.cluster.pod_cache import PodCache, PodScope
from autoscaler.controller.kinds.adapter import Claims, Workload
from autoscaler.controller.kinds.registry import open_jobs, workloads_in
from autoscaler.controller.reconcile.budget import places_seen
from autoscaler.controller.runtime.services import Services
from autoscaler.kube import JOBS


def watch_unheld(services: Services, caches: Caches, claims: Claims) -> tuple[Informer[Any], ...]:
    jobs = open_jobs(services, caches, claims)
    return jobs.informer, jobs.pods(PodScope.OF_JOBS).informer, jobs.pods(PodScope.ALL).informer


def count_unheld(caches: Caches, held: Collection[Workload]) -> int:
    held_pods = {uid for workload in held if workload.pods for uid in workload.pods.living}
    pods = cast(PodCache, caches.by_key[PodScope.ALL]).admitted()
    by_owner = Counter(pod.owner for uid, pod in pods if uid not in held_pods)
    # A Job's size counts too, or its places would look free between a pod and the next.
    for job in {each for each in workloads_in(caches) if each.ref.resource == JOBS}.difference(held):
        by_owner[job.ref.uid] = max(by_owner[job.ref.uid], places_seen(job))
    return by_owner.total()
