"""The requests behind a launch, and behind cleaning up after one."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from autoscaler.controller.runtime.services import Services
from autoscaler.core.ways.launched.model import TEMPLATE_LABEL, WorkerJob
from autoscaler.kube import (
    JOBS,
    Conflict,
    Guard,
    KubeError,
    KubeObject,
    MissingRight,
    NotFound,
    ObjectRef,
    Priority,
    Transient,
    WriteRefused,
)
from autoscaler.kube.model.templates import ExpiringJob


async def create_job(services: Services, namespace: str, body: dict[str, Any], guard: Guard) -> ExpiringJob:
    """One attempt. Raises KubeError, and Conflict if the name is taken."""
    try:
        return await services.client.create(JOBS, ExpiringJob, namespace, body, guard=guard)
    except (Transient, WriteRefused):
        raise
    except KubeError as error:
        # A quota whose status was written to meanwhile answers 409 too.
        if isinstance(error, Conflict) and "already exists" in str(error):
            raise
        advice = "set the chart's rbac.createJobs to true: " if isinstance(error, MissingRight) else ""
        raise KubeError(f"cannot create a Job: {advice}{error}", status=error.status) from None


async def list_launched(
    services: Services, template: ObjectRef, priority: Priority
) -> AsyncIterator[ExpiringJob]:
    selector = f"{TEMPLATE_LABEL}={template.name}"
    pages = services.client.pages(
        JOBS, ExpiringJob, template.namespace, label_selector=selector, priority=priority
    )
    async for page in pages:
        for job in page.items or ():
            yield job


async def withdraw_job(
    services: Services, namespace: str, job: WorkerJob, guard: Guard
) -> ExpiringJob | None:
    """The size keeps it from making a pod, even if it is resumed. The deadline ends it."""
    patch = {"metadata": {"uid": job.uid}, "spec": {"parallelism": 0, "activeDeadlineSeconds": 1}}
    with contextlib.suppress(NotFound):
        return await services.client.patch(JOBS, ExpiringJob, namespace, job.name, patch, guard=guard)
    return None


async def expire_job(
    services: Services, namespace: str, name: str, uid: str, after: int, guard: Guard
) -> None:
    patch = {"metadata": {"uid": uid}, "spec": {"ttlSecondsAfterFinished": after}}
    with contextlib.suppress(NotFound, Conflict):
        await services.client.patch(
            JOBS, KubeObject, namespace, name, patch, priority=Priority.BACKGROUND, guard=guard
        )
