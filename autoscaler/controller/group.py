"""The targets that share one queue: observe them, decide, and act."""

import asyncio
import time
from typing import TYPE_CHECKING

from autoscaler.controller.reporting import report_condition, report_dry_run
from autoscaler.controller.tracked import Tracked
from autoscaler.controller.writer import LOST_AFTER, Write, resolve_unconfirmed
from autoscaler.core.demand.demands import demands
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.history import History
from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import Missing, Reading, says_the_same
from autoscaler.core.model.reasons import Reason
from autoscaler.core.settle import settle
from autoscaler.policy import Policy
from autoscaler.telemetry.status import keep

if TYPE_CHECKING:
    from autoscaler.controller.runner import Runner

# A group of thousands rests between decisions, so that its pods' events cannot take the whole core.
_LARGE_GROUP = 20
_REST_PER_TARGET = 0.0005

_NOTHING_LEARNED = Learned()


class Group:
    __slots__ = (
        "_on_tick",
        "_rest_until",
        "_steady",
        "_timer",
        "key",
        "learned",
        "members",
        "reading",
        "runner",
    )

    def __init__(self, runner: "Runner", key: str | Missing | None, learned: Learned | None) -> None:
        self.runner = runner
        self.key = key
        self.members: dict[str, Tracked] = {}
        self.learned = learned or _NOTHING_LEARNED
        self.reading: Reading | Missing | None = None
        self._steady = self._on_tick = False
        self._rest_until = 0.0
        self._timer: tuple[float, asyncio.TimerHandle] | None = None

    def tick(self, reading: Reading | Missing | None) -> None:
        unchanged = self._steady and says_the_same(reading, self.reading)
        self.reading = reading
        if not unchanged:
            self._on_tick = True
            self.touch(urgent=False)

    def touch(self, *, urgent: bool) -> None:
        self._steady = False
        if self.runner.runtime.is_active():
            self.runner.runtime.scheduler.add(self, urgent=urgent)

    def close(self) -> None:
        """Its timer may be set for an ETA that is hours away, and would keep it in memory until then."""
        if self._timer is not None:
            self._timer[1].cancel()
            self._timer = None

    def decide(self) -> None:
        runner, now = self.runner, time.time()
        policy = runner.policy
        if policy is None or not self.members or not runner.can_decide():
            return
        if self.reading is None and policy.queue is not None:
            return
        if now < self._rest_until:
            self._wake_at(self._rest_until)
            return
        members = list(self.members.values())
        if len(members) > _LARGE_GROUP:
            # Finished Jobs pile up on a queue, and must not slow the drain steps of those that still run.
            unfinished = [tracked for tracked in members if not _is_over(tracked)]
            self._rest_until = now + _REST_PER_TARGET * max(len(unfinished) - _LARGE_GROUP, 0)
            members = members if self._on_tick or not unfinished else unfinished
        # Whatever ends their wait touches the group again.
        waiting = {t for t in members if t.writing is not None or not t.size_is_known}
        if len(waiting) < len(members):
            self._decide(policy, members, waiting, now)

    def _decide(self, policy: Policy, members: list[Tracked], waiting: set[Tracked], now: float) -> None:
        runner, runtime = self.runner, self.runner.runtime
        for tracked in members:
            if tracked not in waiting:
                resolve_unconfirmed(tracked, now)
        targets = tuple(tracked.observe(policy, now, runner.obstacle) for tracked in members)
        observation = Observation(self.reading, targets, runtime.lag.lag)
        histories = {t.workload.ref.uid: known for t in members if (known := runner.history_of(t, now))}
        history = History(histories, self.learned)
        wanted, self.learned = demands(policy, observation, history, now)

        on_tick, self._on_tick, self._steady = self._on_tick, False, not waiting
        decisions = []
        for tracked, demand in zip(members, wanted, strict=True):
            if tracked in waiting:
                continue
            share = None
            if runner.budget is not None:
                share = runner.budget.share_for(tracked, demand, now)
                if share is None:  # The budget touches the group when it has allocated.
                    tracked.history, self._steady, self._on_tick = demand.history, False, on_tick
                    continue
            decision = settle(demand, now, share=share, controller_lag=observation.controller_lag)
            decisions.append(decision)
            self._record(tracked, decision)
            self._act(tracked, decision, on_tick)
        if runtime.on_decision is not None:
            runtime.on_decision(policy, observation, history, now, decisions)

    def _record(self, tracked: Tracked, decision: Decision) -> None:
        runtime, report, ref = tracked.runtime, tracked.report, tracked.workload.ref
        previous, report.decision, tracked.history = report.decision, decision, decision.history
        self._steady = self._steady and decision.steady
        dry_run = decision.demand.policy.dry_run
        if previous is None or (previous.desired, previous.reason) != (decision.desired, decision.reason):
            # A change is kept when it has been applied.
            if previous is not None and (dry_run or not decision.changes_target):
                keep(report, decision, applied=False)
            if (
                dry_run
                and decision.changes_target
                and (previous is None or previous.desired != decision.desired)
            ):
                report_dry_run(runtime, ref, report, decision)
        if decision.conditions or tracked.reported:
            for condition in decision.conditions:
                is_new = condition.reason not in tracked.reported and condition.reason is not Reason.PARKED
                if is_new and self.runner.may_warn():
                    report_condition(runtime, ref, report, condition)
            tracked.reported = tuple(condition.reason for condition in decision.conditions)

    def _act(self, tracked: Tracked, decision: Decision, on_tick: bool) -> None:
        if decision.recheck_at is not None:
            self._wake_at(decision.recheck_at)
        if tracked.unconfirmed is not None:
            self._wake_at(tracked.written_at + LOST_AFTER)
        if decision.demand.eta is not None and decision.steady:  # Pods that overrun raise no event.
            self._wake_at(max(decision.demand.eta, decision.at + decision.demand.policy.interval))
        if decision.at < tracked.lingering[1]:
            self._wake_at(tracked.lingering[1])
        if not decision.changes_target or decision.demand.policy.dry_run:
            tracked.failures, tracked.report.write_failure = 0, None
        elif decision.at < tracked.retry_at:
            self._wake_at(tracked.retry_at)
        elif on_tick or tracked.failures or not decision.follows_cap:
            Write(tracked, decision).start()
            if self.runner.budget is not None:
                self.runner.budget.note_write(tracked, decision)

    def _wake_at(self, when: float) -> None:
        if self._timer is not None:
            if self._timer[0] <= when:
                return
            self._timer[1].cancel()
        delay = max(when - time.time(), 0) + 0.001
        self._timer = (when, asyncio.get_running_loop().call_later(delay, self._wake))

    def _wake(self) -> None:
        self._timer = None
        self.touch(urgent=True)


def _is_over(tracked: Tracked) -> bool:
    decision = tracked.report.decision
    if decision is None or decision.reason is not Reason.FINISHED or decision.conditions:
        return False
    return not (decision.target.workers.active or decision.target.workers.terminating)
