"""Applying one decision. A write is never repeated: whatever happens, the next step is to decide again."""

import contextlib
import time
from collections.abc import Callable

from autoscaler.controller.removals import Removals, Shrink
from autoscaler.controller.reporting import report_change, report_condition
from autoscaler.controller.steering import needs_steering, steer
from autoscaler.controller.tracked import Tracked
from autoscaler.controller.workloads import is_older
from autoscaler.core.model.decision import Decision, Step
from autoscaler.core.model.history import after_write
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.reasons import Reason
from autoscaler.core.shrink.drain.floor import BATCH_PERIOD
from autoscaler.kube import Conflict, KubeError, NotFound, Priority, Size, Transient, WriteRefused
from autoscaler.kube.backoff import jittered_pause
from autoscaler.policy import Mode

_LONGEST_PAUSE = 30.0
_FREE_CONFLICTS = 3
_LONGEST_CONFLICT_PAUSE = 5.0
# The API server gives up on a request after a minute.
LOST_AFTER = 120.0


class Write:
    def __init__(self, tracked: Tracked, decision: Decision) -> None:
        self._tracked = tracked
        self._decision = decision
        self._group = tracked.group
        self._version = tracked.workload.version
        self._arrivals = tracked.pods.arrivals if tracked.pods else 0
        self._shrink: Shrink | None = None
        shrinks = decision.desired < decision.target.current and not decision.follows_cap
        self._protects = shrinks and decision.demand.policy.mode is not Mode.IMMEDIATE
        # A drain step, and the taking back of one, both race the Job controller.
        races = decision.target.job is not None and (self._protects or decision.stages[-1].step is Step.FLOOR)
        self._priority = Priority.URGENT if races else Priority.NORMAL

    def start(self) -> None:
        self._tracked.writing = self._decision
        self._tracked.runtime.chores.spawn(self._run(), "write")

    async def _run(self) -> None:
        tracked = self._tracked
        outcome = "failed"
        try:
            size = await self._send()
        except WriteRefused:
            outcome = "withdrawn"
        except Conflict:
            outcome = "conflict"
            await self._after_conflict()
        except KubeError as error:
            await self._after_failure(error)
        except Exception:
            tracked.retry_at = time.time() + _LONGEST_PAUSE
            raise
        else:
            outcome = "applied"
            tracked.runtime.metrics.write_duration.observe(time.time() - self._decision.at)
            if self._decision.target.job is not None:
                tracked.runtime.lag.round_trips.append(time.time() - tracked.written_at)
            _applied(tracked, self._decision)
            tracked.workloads.absorb(tracked.workload, size)
        finally:
            if self._shrink is not None and outcome != "applied" and tracked.unconfirmed is None:
                self._shrink.pods = 0
            tracked.runtime.metrics.writes.labels(outcome).inc()
            tracked.writing = None
            tracked.touch()

    def _is_still_wanted(self) -> bool:
        """Asked at the last moment, after any wait for the rate limit."""
        tracked, group = self._tracked, self._group
        if group is None or tracked.group is not group or not tracked.runtime.is_active():
            return False
        if group.runner.policy is not self._decision.demand.policy or tracked.hpa is not None:
            return False
        if self._protects and tracked.pods is not None:
            return tracked.pods_are_known and tracked.pods.arrivals == self._arrivals
        return True

    def _may_resize(self) -> bool:
        tracked, decision = self._tracked, self._decision
        if not self._is_still_wanted():
            return False
        tracked.written_at = time.time()
        if self._shrink is None and decision.desired < decision.target.current and not decision.follows_cap:
            tracked.removals = tracked.removals or Removals()
            self._shrink = tracked.removals.expect(decision, tracked.written_at)
        return True

    async def _send(self) -> Size:
        tracked, decision = self._tracked, self._decision
        runtime, ref = tracked.runtime, tracked.workload.ref
        if tracked.pods is not None and needs_steering(decision):
            await steer(runtime.client, ref.namespace, tracked.pods, decision, self._is_still_wanted)
        guard: Callable[[], bool] = self._may_resize
        if decision.demand.policy.target.elastic:
            return await runtime.jobs.resize(
                ref, decision.desired, resource_version=self._version, guard=guard, elastic=True
            )
        return await tracked.workloads.resizer.resize(
            ref, decision.desired, resource_version=self._version, priority=self._priority, guard=guard
        )

    async def _after_conflict(self) -> None:
        tracked, now = self._tracked, time.time()
        tracked.failures += 1
        # Counted apart from failures, which start again whenever a drain has no step to take.
        count, last_at = tracked.conflicts
        count = count + 1 if now - last_at < 2 * _LONGEST_CONFLICT_PAUSE else 1
        tracked.conflicts = (count, now)
        if count > _FREE_CONFLICTS:
            tracked.retry_at = now + jittered_pause(0.05, count - _FREE_CONFLICTS, _LONGEST_CONFLICT_PAUSE)
        if not is_older(self._version, tracked.workload.version):
            await self._reread()

    async def _after_failure(self, error: KubeError) -> None:
        tracked = self._tracked
        if isinstance(error, NotFound):
            await self._reread()
            if tracked.group is None:
                return
        tracked.failures += 1
        pause = jittered_pause(0.5, tracked.failures, _LONGEST_PAUSE)
        tracked.retry_at = time.time() + max(pause, error.retry_after or 0)
        if isinstance(error, Transient):
            tracked.unconfirmed = (self._decision, self._version)
        tracked.runtime.metrics.errors.labels("write").inc()
        failure = Finding(Reason.WRITE_FAILED, str(error))
        if tracked.report.write_failure is None and self._group is not None and self._group.runner.may_warn():
            report_condition(tracked.runtime, tracked.workload.ref, tracked.report, failure)
        tracked.report.write_failure = failure

    async def _reread(self) -> None:
        with contextlib.suppress(KubeError):
            await self._tracked.workloads.reread(self._tracked.workload, self._priority)


def resolve_unconfirmed(tracked: Tracked, now: float) -> None:
    """Once the target's version has moved on, a write whose reply was lost has landed or never will."""
    if tracked.unconfirmed is None:
        return
    if tracked.workload.version == tracked.unconfirmed[1] and now < tracked.written_at + LOST_AFTER:
        return
    decision, tracked.unconfirmed = tracked.unconfirmed[0], None
    if tracked.workload.size == decision.desired:
        _applied(tracked, decision)


def _applied(tracked: Tracked, decision: Decision) -> None:
    now, before = time.time(), decision.target.current
    if tracked.history is not None:
        tracked.history = after_write(tracked.history, before, decision.desired, now)
    if decision.desired > before:
        tracked.grown_at = now
    elif decision.desired < before and decision.demand.policy.budget is not None:
        size = max(before, tracked.size_in_transit(now))
        tracked.lingering = (size, now + BATCH_PERIOD + decision.controller_lag)
    tracked.failures, tracked.retry_at, tracked.unconfirmed = 0, 0.0, None
    tracked.conflicts = (0, 0.0)
    tracked.report.write_failure = None
    report_change(tracked.runtime, tracked.workload.ref, tracked.report, decision)
