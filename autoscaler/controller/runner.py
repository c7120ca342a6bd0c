"""One policy at work: it reads its queries on each tick and hands each of its queues a reading."""

import time
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from autoscaler.controller.budget import Budget, Budgets
from autoscaler.controller.feed import Feed
from autoscaler.controller.group import Group
from autoscaler.controller.pod_set import REMEMBER_FINISHES
from autoscaler.controller.reader import read_queue
from autoscaler.controller.runtime import Runtime
from autoscaler.controller.standing_policy import StandingPolicy
from autoscaler.controller.ticker import Ticker
from autoscaler.controller.tracked import Tracked
from autoscaler.controller.workloads import Workload
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.history import RATE_PERIOD, TargetHistory, inherited_history
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Answers, Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import Resource
from autoscaler.policy import Mode, Policy
from autoscaler.telemetry.reports import PolicyReport

# A policy and its target are often applied moments apart.
_NOT_FOUND_AFTER = 10.0
# An outage under a policy of thousands of targets is told by the metrics, not by thousands of Events.
_WARNINGS_A_MINUTE = 30
_REMEMBERED_QUEUES = 256
_BLIND_PATIENCE = 60.0

GroupKey = str | Missing | None


class Runner:
    def __init__(self, runtime: Runtime, budgets: Budgets, standing: StandingPolicy) -> None:
        self.runtime = runtime
        self.standing = standing
        self.namespace = standing.config_map.namespace
        self.policy: Policy | None = None
        self.resource: Resource | None = None
        self.feeds: tuple[Feed[Any], ...] = ()  # Those that must have synced before it decides.
        self.budget: Budget | None = None
        self.obstacle: Finding | None = None
        self.pods_changed_at = -float("inf")
        self._budgets = budgets
        self._groups: dict[GroupKey, Group] = {}
        self._learned: OrderedDict[GroupKey, Learned] = OrderedDict()  # For a CronJob's next run.
        self._answers: Answers | Missing | None = None
        self._refusal: Missing | None = None
        self._ticker = Ticker(runtime.chores, self._tick)
        self._ticking = False
        self._empty_since: float | None = None
        self._blind_since: float | None = None
        self._warnings = (0.0, 0)

    def refresh(self) -> None:
        """Take up the policy's text and the operator's config as they now are."""
        self.standing.choose_version()
        old, self.policy = self.policy, self.standing.in_force
        policy = self.policy
        if policy is None:
            return
        if old is None or (old.target.kind, old.target.api_version) != (
            policy.target.kind,
            policy.target.api_version,
        ):
            self.resource = None
        was = (old, self._refusal, self.obstacle)
        self._apply_refusals(policy)
        if was == (policy, self._refusal, self.obstacle):
            return
        if old is None or old.queue != policy.queue or was[1] != self._refusal:
            self._drop_readings()
        self._ticking = False
        self.wake()

    def _apply_refusals(self, policy: Policy) -> None:
        refusals = self.runtime.operator.refusals(policy, self.namespace)
        source = "; ".join(str(each) for each in refusals if each.field.startswith("queue"))
        budget = "; ".join(str(each) for each in refusals if each.field.startswith("budget"))
        self._refusal = Missing(Reason.SOURCE_UNAVAILABLE, source) if source else None
        self.obstacle = Finding(Reason.BUDGET_UNAVAILABLE, budget) if budget else None
        # An outsider holds nothing, or any namespace could drain a budget that it may not use.
        outsider = any(each.field == "budget.name" for each in refusals)
        joined = None if policy.budget is None or outsider else self._budgets.named(policy.budget.name)
        if joined is not self.budget:
            self._leave_budget()
            self.budget = joined
        if joined is not None:
            joined.runners.add(self)
            joined.changed()

    def _leave_budget(self) -> None:
        if self.budget is not None:
            self.budget.runners.discard(self)
            self.budget.changed()
        for tracked in self.members():
            tracked.request = tracked.share = None

    def wake(self) -> None:
        """Start or stop ticking, after a change in leadership or in the watches."""
        if self.policy is None or not self.can_decide():
            self._ticker.stop()
            self._ticking = False
            return
        if not self._ticking:
            self._ticking = True
            # A namespace's queries go together, and so do a budget's; other namespaces spread the load.
            together = self.namespace if self.budget is None else self.budget.name
            self._ticker.start(self.policy.interval, zlib.crc32(together.encode()) / 2**32)
        for group in self._groups.values():
            group.touch(urgent=False)

    def forget(self) -> None:
        """Another process has been deciding meanwhile."""
        self._drop_readings()
        for tracked in self.members():
            tracked.forget()

    def close(self) -> None:
        self._ticker.stop()
        self._leave_budget()
        self.policy = None

    def can_decide(self) -> bool:
        return bool(self.feeds) and self.runtime.is_active() and all(feed.synced for feed in self.feeds)

    def overdue_by(self) -> float:
        """Seconds since a round should last have ended."""
        if self.policy is None or not self._ticking:
            return 0.0
        return time.monotonic() - self._ticker.progress_at - self.policy.interval

    def is_blind(self) -> bool:
        """Whether its targets may hold more than we can see just now."""
        failing = any(not feed.current and not feed.refused for feed in self.feeds)
        if not failing and (self.feeds or Reason.UNKNOWN_KIND in self.standing.problems):
            self._blind_since = None
            return False
        self._blind_since = self._blind_since or time.monotonic()
        # One tenant's broken kind must not freeze a budget for good.
        return bool(self._groups) or time.monotonic() - self._blind_since < _BLIND_PATIENCE

    def members(self) -> Iterator[Tracked]:
        return (tracked for group in self._groups.values() for tracked in group.members.values())

    def adopt(self, tracked: Tracked) -> None:
        key = self._key_of(tracked.workload)
        old = tracked.group
        if old is not None and old.runner is self and old.key == key:
            return
        if old is not None:
            old.runner.release(tracked)
        if key not in self._groups:
            self._groups[key] = Group(self, key, self._learned.pop(key, None))
            self._groups[key].reading = self._reading(key)
        tracked.group, tracked.report.policy = self._groups[key], self.standing.name
        tracked.group.members[tracked.workload.ref.uid] = tracked
        self._found_targets()
        if self._answers is None:
            self._ticker.run_now()
        tracked.group.touch(urgent=False)

    def release(self, tracked: Tracked) -> None:
        group, tracked.group = tracked.group, None
        assert group is not None
        del group.members[tracked.workload.ref.uid]
        tracked.request = tracked.share = None
        if self.budget is not None:
            self.budget.changed()
        if group.members:
            group.touch(urgent=False)
            return
        self._groups.pop(group.key).close()
        self._learned[group.key] = group.learned
        if len(self._learned) > _REMEMBERED_QUEUES:
            self._learned.popitem(last=False)

    def history_of(self, tracked: Tracked, now: float) -> TargetHistory | None:
        if tracked.history is not None:
            return tracked.history
        # If it has ever been resized, our predecessor may just have used up its rate limit, or taken a step.
        took_over_at = self.runtime.took_over_at
        if took_over_at is not None and now - took_over_at < RATE_PERIOD and tracked.workload.generation > 1:
            return inherited_history(tracked.workload.size or 0, took_over_at)
        return None

    def may_warn(self) -> bool:
        since, count = self._warnings
        now = time.monotonic()
        self._warnings = (now, 1) if now - since >= 60 else (since, count + 1)
        return self._warnings[1] <= _WARNINGS_A_MINUTE

    def report(self) -> PolicyReport:
        standing = self.standing
        return PolicyReport(
            self.namespace,
            standing.name,
            valid=Reason.INVALID_POLICY not in standing.problems,
            in_force=self.policy is not None,
            targets=sum(len(group.members) for group in self._groups.values()),
            problems=tuple(standing.problems.values()),
            warnings=tuple(map(str, standing.parsed.warnings)),
        )

    def _key_of(self, workload: Workload) -> GroupKey:
        assert self.policy is not None
        queue = self.policy.queue
        name = workload.cron_job if self.policy.target.kind == "CronJob" else workload.ref.name
        if queue is None:
            return name
        if queue.series_label is None:
            return None
        if queue.target_label is None:
            return name
        if queue.target_label in workload.labels:
            return workload.labels[queue.target_label]
        return Missing(Reason.TARGET_LABEL_MISSING, f"{name} has no {queue.target_label} label")

    def _reading(self, key: GroupKey) -> Reading | Missing | None:
        if isinstance(key, Missing):
            return key
        return self._answers.reading(key) if isinstance(self._answers, Answers) else self._answers

    def _drop_readings(self) -> None:
        self._answers = None
        for group in self._groups.values():
            group.reading = None

    async def _tick(self) -> None:
        policy = self.policy
        if policy is None:
            return
        if not self._groups:
            self._answers = None
            self._found_no_targets(policy)
            return
        if policy.queue is not None and self._refusal is not None:
            self._answers = self._refusal
        elif policy.queue is not None:
            client = self.runtime.operator.clients[policy.queue.source]
            self._answers = await read_queue(
                client, policy.queue, self.namespace, dated=self._needs_dates(policy)
            )
        for key, group in self._groups.items():
            group.tick(self._reading(key))

    def _needs_dates(self, policy: Policy) -> bool:
        """A sample's age matters only where it is set against what pods have done since."""
        lively = time.monotonic() - self.pods_changed_at < REMEMBER_FINISHES
        return lively or policy.goal.max_wait is not None or policy.mode is Mode.IDLE

    def _found_targets(self) -> None:
        self._empty_since = None
        self.standing.set_problem(Reason.TARGET_NOT_FOUND, None)

    def _found_no_targets(self, policy: Policy) -> None:
        target, now = policy.target, time.monotonic()
        # A selector or a CronJob has no Jobs much of the time.
        if (
            target.name is None
            or target.kind == "CronJob"
            or Reason.POLICY_CONFLICT in self.standing.problems
        ):
            self._found_targets()
        elif self._empty_since is None:
            self._empty_since = now
        elif now - self._empty_since >= _NOT_FOUND_AFTER:
            message = f"namespace {self.namespace} has no {target.kind} named {target.name}"
            self.standing.set_problem(Reason.TARGET_NOT_FOUND, message)
