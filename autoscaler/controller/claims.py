"""Which policies claim a workload, and which of them wins."""

from collections.abc import Callable, Iterable, Mapping

from autoscaler.controller.runner import Runner
from autoscaler.controller.workloads import Workload
from autoscaler.kube import Resource
from autoscaler.policy.ownership import CRON_JOB_KIND, Claimable, Kind, Ownership, Precedence


def kind_of(resource: Resource) -> Kind:
    return resource.group, resource.plural


class Claims:
    def __init__(
        self, runners: Iterable[Runner], cron_job_labels: Callable[[str], Mapping[str, str] | None]
    ) -> None:
        self._cron_job_labels = cron_job_labels
        self._ownership = Ownership[Runner]()
        for runner in runners:
            if runner.policy is not None and runner.resource is not None:
                precedence = Precedence(runner.standing.created_at, runner.standing.name)
                self._ownership.add(runner, precedence, kind_of(runner.resource), runner.policy.target)

    def on(self, workload: Workload) -> list[Runner]:
        """The winner first."""
        name = workload.cron_job
        cron_job = None if name is None else Claimable(CRON_JOB_KIND, name, self._cron_job_labels(name))
        target = Claimable(kind_of(workload.ref.resource), workload.ref.name, workload.labels)
        return self._ownership.claimants(target, cron_job)
