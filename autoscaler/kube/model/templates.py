"""A CronJob as a template, and the Jobs that are made from one."""

from typing import Any

import msgspec

from autoscaler.kube.model.objects import Job, JobSpec, KubeObject, Narrow


class CronJobSpec(Narrow, frozen=True):
    """What a CronJob's Jobs are made from. It stays undecoded, so that no field of it is lost."""

    job_template: msgspec.Raw = msgspec.Raw(b"{}")


class CronJob(KubeObject, frozen=True):
    """A batch/v1 CronJob."""

    spec: CronJobSpec = CronJobSpec()


class ExpiringJobSpec(JobSpec, frozen=True):
    """A Job's spec, with how long the Job is kept once it has finished."""

    ttl_seconds_after_finished: int | None = None


class ExpiringJob(Job, frozen=True):
    """A Job with such a spec."""

    spec: ExpiringJobSpec = ExpiringJobSpec()


class JobTemplate(Narrow, frozen=True):
    """The parts of a `jobTemplate` that say whether it makes one worker."""

    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    spec: ExpiringJobSpec = ExpiringJobSpec()
