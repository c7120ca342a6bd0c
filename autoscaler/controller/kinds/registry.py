"""Which adapter serves which kind."""

from collections.abc import Iterator
from typing import Any

from autoscaler.controller.cluster.caches import Caches
from autoscaler.controller.kinds.adapter import Adapter, Claims, Workload, kind_of
from autoscaler.controller.kinds.job import JobAdapter
from autoscaler.controller.kinds.scalable import ScalableAdapter
from autoscaler.controller.kinds.template import TemplateAdapter
from autoscaler.controller.runtime.services import Services
from autoscaler.kube import CRON_JOBS, JOBS, Resource
from autoscaler.policy import Policy


def known_resource(policy: Policy) -> Resource | None:
    """For the kinds that need no discovery."""
    if not policy.target.is_batch:
        return None
    return JOBS if policy.target.kind == JOBS.kind else CRON_JOBS


def open_adapter(
    services: Services, caches: Caches, resource: Resource, policy: Policy, claims: Claims
) -> Adapter[Any]:
    if policy.target.launch:
        return caches.open(kind_of(CRON_JOBS), lambda: TemplateAdapter(services, caches, claims))
    if resource in (JOBS, CRON_JOBS):
        return open_jobs(services, caches, claims)
    return caches.open(kind_of(resource), lambda: ScalableAdapter(services, caches, resource, claims))


def open_jobs(services: Services, caches: Caches, claims: Claims) -> JobAdapter:
    return caches.open(kind_of(JOBS), lambda: JobAdapter(services, caches, claims))


def workloads_in(caches: Caches) -> Iterator[Workload]:
    for cache in list(caches.by_key.values()):
        if isinstance(cache, Adapter):
            yield from cache.by_uid.values()
