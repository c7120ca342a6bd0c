"""Keeps each budget's shares in step with its claimants."""

import asyncio
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from autoscaler.controller.remains import Remains
from autoscaler.controller.runtime import Runtime
from autoscaler.controller.tracked import Tracked
from autoscaler.core.budget.allocation import (
    BudgetRequest,
    allocate,
    request_before_demand,
    request_of,
    share_until_allocated,
)
from autoscaler.core.model.decision import Decision, Demand, Share
from autoscaler.telemetry.reports import BudgetReport

if TYPE_CHECKING:
    from autoscaler.controller.runner import Runner

# Demands of one tick arrive moments apart, and the first to arrive must not take all that is free.
_GATHER = 0.1
_LONGEST_GATHER = 2.0
_LOOK_AGAIN = 0.5  # While blind, or waiting for the pods of a target that has left.


class Budget:
    def __init__(self, runtime: Runtime, name: str) -> None:
        self.name = name
        self.runners: set[Runner] = set()
        self._runtime = runtime
        self._remains: dict[Remains, int] = {}  # With the pods last counted.
        self._stale: set[Tracked] = set()  # Their request has changed since their share was set.
        self._timer: asyncio.TimerHandle | None = None
        self._gathering_since = 0.0
        self._spent = 0.0
        self._used = self._wanted = 0.0

    @property
    def limit(self) -> float:
        config = self._runtime.operator.config.budgets.get(self.name)
        return 0.0 if config is None else config.limit

    def report(self) -> BudgetReport:
        return BudgetReport(self.name, self.limit, self._used, self._wanted)

    def share_for(self, tracked: Tracked, demand: Demand, now: float) -> Share | None:
        """None if the target wants to grow and must wait for the next allocation."""
        request = request_of(demand, being_written=tracked.size_in_transit(now))
        if request != tracked.request:
            tracked.request = request
            self._stale.add(tracked)
            self.changed()
        if tracked.share is not None and tracked not in self._stale:
            return tracked.share
        if demand.workers > demand.target.current:
            return None
        return share_until_allocated(request, tracked.share)

    def note_write(self, tracked: Tracked, decision: Decision) -> None:
        """A place is taken from the moment that we decide to ask for it."""
        if tracked.request is not None and decision.desired > tracked.request.places:
            tracked.request = replace(tracked.request, places=decision.desired)
            self.changed()

    def keep_charging(self, remains: Remains) -> None:
        self._remains[remains] = 0
        self.changed()

    def changed(self) -> None:
        if self._timer is None:
            self._gathering_since = time.monotonic()
            # A budget of thousands takes a while to allocate, and is given a tenth of the core at most.
            self._wait(max(_GATHER, 10 * self._spent))

    def _wait(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._allocate)

    def _allocate(self) -> None:
        self._timer, began = None, time.monotonic()
        members = [tracked for runner in self.runners for tracked in runner.members()]
        if self._remains:
            charged = {uid for tracked in members if tracked.pods for uid in tracked.pods.living}
            self._remains = {each: pods for each in self._remains if (pods := each.count(charged))}
        if not self._runtime.is_active():
            if self._remains:
                self._wait(_LOOK_AGAIN)
            return
        members.sort(key=lambda tracked: (tracked.workload.created_at, tracked.workload.ref.uid))
        blind = any(runner.is_blind() for runner in self.runners)
        arriving = blind or self._runtime.scheduler.busy or any(t.request is None for t in members)
        if arriving and began - self._gathering_since < _LONGEST_GATHER:
            self._wait(_GATHER / 2)
            return
        requests = [_request(tracked) for tracked in members]
        requests += [
            BudgetRequest(0, pods, cost=each.cost, fixed=True) for each, pods in self._remains.items()
        ]
        self._used = sum(request.held * request.cost for request in requests)
        self._wanted = sum(request.wanted * request.cost for request in requests)
        if blind:
            shares = [share_until_allocated(request, None) for request in requests]
        else:
            shares = allocate(self.limit, requests)
        stale, self._stale = self._stale, set()
        for tracked, share in zip(members, shares, strict=False):
            if share != tracked.share or tracked in stale:
                tracked.share = share
                tracked.touch()
        self._spent = time.monotonic() - began
        if blind or self._remains:
            self._wait(max(_LOOK_AGAIN, 10 * self._spent))


def _request(tracked: Tracked) -> BudgetRequest:
    if tracked.request is not None:
        return tracked.request
    policy, workload = tracked.group.runner.policy if tracked.group else None, tracked.workload
    cost = policy.budget.cost if policy and policy.budget else 1.0
    pods = len(tracked.pods.living) if tracked.pods else 0
    return request_before_demand(workload.size or 0, workload.job, pods, cost)


class Budgets:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_name: dict[str, Budget] = {}

    def named(self, name: str) -> Budget:
        if name not in self._by_name:
            self._by_name[name] = Budget(self._runtime, name)
        return self._by_name[name]

    def configured(self) -> list[Budget]:
        return [self.named(name) for name in sorted(self._runtime.operator.config.budgets)]
