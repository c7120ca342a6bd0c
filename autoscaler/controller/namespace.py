"""One namespace's policies and workloads, and which belongs to which. Nothing reaches across namespaces."""

import asyncio
import contextlib

from autoscaler.controller.claims import Claims, kind_of
from autoscaler.controller.kinds import KindResolver
from autoscaler.controller.pod_feed import Pods
from autoscaler.controller.remains import Remains
from autoscaler.controller.reporting import report_left_at_zero
from autoscaler.controller.runner import Runner
from autoscaler.controller.runtime import Runtime
from autoscaler.controller.tracked import Tracked
from autoscaler.controller.watches import Watches
from autoscaler.controller.workloads import Workload
from autoscaler.core.model.observation import JobPhase
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import Gone, NotFound
from autoscaler.policy import Selector

# Changes to policies come in bursts, and each rematch looks at every workload.
_GATHER = 0.02


class Namespace:
    def __init__(self, runtime: Runtime, name: str) -> None:
        self._runtime = runtime
        self.runners: dict[str, Runner] = {}
        self.tracked: dict[str, Tracked] = {}
        self._watches = Watches(runtime, name, self, self.rematch_soon, self._health_changed)
        self._kinds = KindResolver(self.rematch_soon)
        self._claims = Claims((), self._watches.cron_job_labels)
        self._lost: dict[Runner, dict[str, str]] = {}  # For each loser, what it lost and to whom, by UID.
        self._rematch: asyncio.TimerHandle | None = None

    def rematch_soon(self) -> None:
        if self._rematch is None:
            self._rematch = asyncio.get_running_loop().call_later(_GATHER, self.rematch)

    def rematch(self) -> None:
        if self._rematch is not None:
            self._rematch.cancel()
            self._rematch = None
        if self._runtime.stopping:
            return
        for runner in self.runners.values():
            self._kinds.resolve(runner)
            feeds = self._watches.open_for(runner)
            if feeds != runner.feeds:
                runner.feeds = feeds
                self._check_feeds(runner)
        self._claims = Claims(self.runners.values(), self._watches.cron_job_labels)
        losers, self._lost = self._lost, {}
        for workloads in self._watches.workloads.values():
            for workload in workloads.by_uid.values():
                self._assign(workload)
        for runner in losers:
            self._report_conflict(runner)
        needed = [feed for runner in self.runners.values() for feed in runner.feeds]
        self._watches.close_all_but(
            [*needed, *(t.pod_feed.feed for t in self.tracked.values() if t.pod_feed)]
        )

    def workload_changed(self, workload: Workload, *, relabelled: bool) -> None:
        if relabelled:
            self._forget_conflicts(workload)
            self._assign(workload)
        if tracked := self.tracked.get(workload.ref.uid):
            self._connect(tracked)
            tracked.touch()

    def workload_deleted(self, workload: Workload) -> None:
        self._forget_conflicts(workload)
        if tracked := self.tracked.get(workload.ref.uid):
            self._release(tracked, deleted=True)

    def _assign(self, workload: Workload) -> None:
        uid = workload.ref.uid
        tracked = self.tracked.get(uid)
        # Until the next rematch, the claims may still name a policy that has been deleted.
        claimants = [runner for runner in self._claims.on(workload) if runner.policy is not None]
        if not claimants:
            if tracked is not None:
                self._release(tracked, deleted=False)
            return
        winner, *losers = claimants
        if tracked is None:
            workloads = self._watches.workloads[kind_of(workload.ref.resource)]
            tracked = self.tracked[uid] = Tracked(self._runtime, workload, workloads)
        winner.adopt(tracked)
        self._connect(tracked)
        if workload.job is None and self._watches.hpas is not None:
            hpa = self._watches.hpas.scaling(workload.ref)
            if hpa != tracked.hpa:
                tracked.hpa = hpa
                tracked.touch()
        for loser in losers:
            message = f"{tracked.report.kind}/{tracked.report.name} belongs to policy {winner.standing.name}"
            self._lost.setdefault(loser, {})[uid] = message
            self._report_conflict(loser)

    def _connect(self, tracked: Tracked) -> None:
        """See that the target's size is read and its pods are followed."""
        workload = tracked.workload
        tracked.workloads.keep_size_fresh(workload)
        key = workload.selector if workload.job is None else workload.ref.uid
        if key == tracked.pods_key:
            return
        self._disconnect(tracked)
        tracked.pods_key = key
        if key is None:
            return
        feed = self._watches.pods(Pods.of(workload))
        # A custom resource may publish anything as its selector.
        with contextlib.suppress(ValueError):
            tracked.pods = (
                feed.selected_by(Selector.parse(key)) if workload.job is None else feed.owned_by(key)
            )
            tracked.pods.listener, tracked.pod_feed = tracked, feed

    def _disconnect(self, tracked: Tracked) -> None:
        if tracked.pod_feed is not None and tracked.pods is not None:
            tracked.pod_feed.release(tracked.workload.ref.uid, tracked.pods)
        tracked.pod_feed = tracked.pods = None

    def _release(self, tracked: Tracked, *, deleted: bool) -> None:
        workload, group = tracked.workload, tracked.group
        assert group is not None
        runner, decision = group.runner, tracked.report.decision
        del self.tracked[workload.ref.uid]
        runner.release(tracked)
        claim = runner.standing.in_force.budget if runner.standing.in_force else None
        if runner.budget and claim and tracked.pod_feed and tracked.pods and tracked.pods.living:
            runner.budget.keep_charging(Remains(tracked.pod_feed, tracked.pods, claim.cost))
        self._disconnect(tracked)
        finished = workload.job is not None and workload.job.phase is JobPhase.FINISHED
        was_scaling = (
            decision is not None and not decision.demand.policy.dry_run and self._runtime.is_active()
        )
        gone = deleted or workload.deleting or tracked.workloads.feed.refused
        if workload.size == 0 and was_scaling and not (gone or finished):
            report_left_at_zero(self._runtime, workload.ref, tracked.report)

    def _forget_conflicts(self, workload: Workload) -> None:
        for runner, lost in self._lost.items():
            if lost.pop(workload.ref.uid, None):
                self._report_conflict(runner)

    def _report_conflict(self, runner: Runner) -> None:
        first = next(iter(self._lost.get(runner, {}).values()), None)
        advice = "the older ConfigMap wins, then the first name; narrow or delete one of them"
        runner.standing.set_problem(Reason.POLICY_CONFLICT, first and f"{first}: {advice}")

    def _health_changed(self) -> None:
        if self._rematch is not None:
            self.rematch()  # So that no decision is made before a listed HPA or CronJob has been matched.
        for runner in self.runners.values():
            self._check_feeds(runner)

    def _check_feeds(self, runner: Runner) -> None:
        resource = runner.resource
        if resource is not None and any(
            feed.synced and isinstance(feed.error, NotFound) for feed in runner.feeds
        ):
            # An upgrade of a CRD has retired the version that we found.
            self._runtime.discovery.forget(resource.group, resource.plural)
            runner.resource = None
            self.rematch_soon()
        if runner.feeds:
            errors = [feed.error for feed in runner.feeds if feed.error and not isinstance(feed.error, Gone)]
            lasting = any(feed.refused or not feed.synced for feed in runner.feeds)
            # A passing outage would raise an Event for every policy, on a server that is struggling.
            runner.standing.set_problem(Reason.WATCH_FAILED, str(errors[0]) if errors and lasting else None)
        runner.wake()
        if runner.budget is not None:
            runner.budget.changed()
