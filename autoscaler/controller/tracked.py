"""One target that a policy holds: everything that is remembered about it."""

import time
from typing import TYPE_CHECKING

from autoscaler.controller.job_timer import JobTimer
from autoscaler.controller.pod_feed import PodFeed
from autoscaler.controller.pod_record import PodRecord
from autoscaler.controller.pod_set import PodSet
from autoscaler.controller.removals import Removals
from autoscaler.controller.reporting import report_removal
from autoscaler.controller.runtime import Runtime
from autoscaler.controller.workloads import Workload, Workloads, is_older
from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.model.decision import Decision, Share
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import PUNCTUAL, Finding, Finish, Target, Workers
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Mode, Policy
from autoscaler.telemetry.reports import TargetReport

if TYPE_CHECKING:
    from autoscaler.controller.group import Group

_DELETING = Finding(Reason.DELETING, "it is being deleted")


class Tracked:
    __slots__ = (
        "conflicts",
        "failures",
        "group",
        "grown_at",
        "history",
        "hpa",
        "lingering",
        "pod_feed",
        "pods",
        "pods_key",
        "removals",
        "report",
        "reported",
        "request",
        "retry_at",
        "runtime",
        "share",
        "timer",
        "unconfirmed",
        "workload",
        "workloads",
        "writing",
        "written_at",
    )

    def __init__(self, runtime: Runtime, workload: Workload, workloads: Workloads) -> None:
        self.runtime = runtime
        self.workload = workload
        self.workloads = workloads
        self.group: Group | None = None
        self.report = TargetReport(workload.ref.namespace, workload.ref.resource.kind, workload.ref.name, "")
        self.pod_feed: PodFeed | None = None
        self.pods: PodSet | None = None
        self.pods_key: str | None = None  # What `pods` was chosen by.
        self.hpa: str | None = None
        self.writing: Decision | None = None
        self.written_at = self.grown_at = 0.0
        self.removals: Removals | None = None
        self.timer = None if workload.job is None else JobTimer(runtime.lag)
        self.forget()

    def forget(self) -> None:
        """Start afresh, as after a restart."""
        self.history: TargetHistory | None = None
        self.unconfirmed: tuple[Decision, str] | None = None  # A write with no reply, and its version.
        self.lingering = (0, 0.0)  # A size given up, and until when pods may still be made for it.
        self.failures = 0
        self.conflicts = (0, 0.0)  # How many in a row, and when the last was.
        self.retry_at = 0.0
        self.request: BudgetRequest | None = None
        self.share: Share | None = None
        self.reported: tuple[Reason, ...] = ()
        self.report.decision = self.report.write_failure = None

    @property
    def size_is_known(self) -> bool:
        workload = self.workload
        if workload.unreadable is not None:
            return True  # And so is why it is not.
        behind = is_older(workload.version, workload.read_at)
        return workload.size is not None and workload.outdated_at is None and not behind

    @property
    def pods_are_known(self) -> bool:
        return self.pod_feed is None or self.pod_feed.feed.current

    def size_in_transit(self, now: float) -> int:
        """The largest size that the cluster may be acting on, besides the one in the spec."""
        pending = self.writing or (self.unconfirmed[0] if self.unconfirmed else None)
        size, until = self.lingering
        return max(pending.desired if pending else 0, size if now < until else 0)

    def observe(self, policy: Policy, now: float, obstacle: Finding | None) -> Target:
        workload = self.workload
        if self.pods is None:
            # The kind publishes no selector, so its own count is all there is.
            workers = Workers(running_since=(self.grown_at,) * min(workload.observed, 100_000))
        else:
            lag = policy.queue.lag if policy.queue else 0.0
            workers = self.pods.observe(
                now, known=self.pods_are_known, with_pods=policy.mode is Mode.IDLE, lag=lag
            )
        return Target(
            workload.ref.uid,
            workload.ref.resource.kind if workload.ref.resource.group in ("apps", "batch", "") else "",
            workload.ref.name,
            workload.size or 0,
            workers,
            workload.job,
            workload.annotations,
            workload.created_at,
            self._obstacle(policy) or obstacle,
            PUNCTUAL if self.timer is None else self.timer.timing(now, self.grown_at),
        )

    def _obstacle(self, policy: Policy) -> Finding | None:
        if self.workload.deleting:
            return _DELETING
        if self.hpa is not None and not policy.dry_run:  # A dry run may shadow an HPA.
            message = f"HorizontalPodAutoscaler {self.hpa} also scales it; delete that, or the policy"
            return Finding(Reason.HPA_CONFLICT, message)
        if self.workload.unreadable is not None:
            return Finding(Reason.TARGET_UNREADABLE, self.workload.unreadable)
        return None

    def touch(self) -> None:
        if self.timer is not None and self.workload.job is not None and self.pods is not None:
            self.timer.job_changed(self.workload.job, self.pods, self.written_at, time.time())
        if self.group is not None:
            decision = self.report.decision
            shrinking = decision is not None and decision.demand.workers < decision.target.current
            self.group.touch(urgent=shrinking or self.workload.job is not None)

    def pods_changed(self) -> None:
        if self.timer is not None and self.pods is not None:
            self.timer.pods_changed(self.pods, self.written_at, time.time(), live=self.pods_are_known)
        if self.group is not None:
            self.group.runner.pods_changed_at = time.monotonic()
            self.touch()

    def pod_deleted(self, pod: PodRecord) -> None:
        if self.removals is not None and (
            removal := self.removals.attribute(pod, self.workload, time.time())
        ):
            report_removal(self.runtime, self.workload.ref, self.report, removal)
            # A finished pod that is removed has lost its finalizer unseen, which passed for a quick answer.
            if pod.ended_at is not None or (removal.mode is Mode.DRAIN and pod.running_since is not None):
                self.runtime.lag.distrust()

    def finish_acknowledged(self, finish: Finish) -> None:
        if self.timer is not None and self.pods is not None and self.pods_are_known:
            self.timer.finish_acknowledged(finish, self.pods, self.written_at, time.time())
