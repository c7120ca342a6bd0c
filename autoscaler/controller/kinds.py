"""Finding the API resource behind a policy's `target.kind`."""

from collections.abc import Callable

from tenacity import AsyncRetrying, retry_if_exception_type

from autoscaler.controller.runner import Runner
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import CRON_JOBS, JOBS, KubeError, NotScalable, Transient
from autoscaler.kube.backoff import backoff


class KindResolver:
    def __init__(self, on_resolved: Callable[[], None]) -> None:
        self._on_resolved = on_resolved
        self._searching: set[Runner] = set()

    def resolve(self, runner: Runner) -> None:
        """At once for Jobs. Other kinds are looked for until they are found: a CRD may come later."""
        if runner.policy is None or runner.resource is not None:
            return
        target = runner.policy.target
        if target.is_batch:
            runner.resource = JOBS if target.kind == "Job" else CRON_JOBS
            runner.standing.set_problem(Reason.UNKNOWN_KIND, None)
        elif runner not in self._searching:
            self._searching.add(runner)
            runner.runtime.vital.spawn(self._search(runner), "resolve kind")

    async def _search(self, runner: Runner) -> None:
        try:
            while runner.policy is not None and runner.resource is None:
                await AsyncRetrying(retry=retry_if_exception_type(KubeError), wait=backoff(0.5, 2))(
                    _look, runner
                )
        finally:
            self._searching.discard(runner)
        self._on_resolved()


async def _look(runner: Runner) -> None:
    if runner.policy is None or runner.resource is not None:
        return
    target, discovery = runner.policy.target, runner.runtime.discovery
    try:
        resource = await discovery.resolve_kind(target.kind, target.api_version)
        if not resource.namespaced:
            raise NotScalable(f"{resource} belong to no namespace, and a policy reaches only its own")
        await discovery.resolve_scale(resource.group, resource.plural, resource.version)
    except KubeError as error:
        runner.standing.set_problem(
            Reason.WATCH_FAILED if isinstance(error, Transient) else Reason.UNKNOWN_KIND, str(error)
        )
        raise
    if runner.policy is not None and runner.policy.target == target:
        runner.resource = resource
        runner.standing.set_problem(Reason.UNKNOWN_KIND, None)
