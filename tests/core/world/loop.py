"""The controller's loop around `core.decide`. It decides when the real one would, and at no other time."""

import math

from msgspec.structs import replace

from autoscaler.core.budget.ledger import Ledger
from autoscaler.core.decide import decide
from autoscaler.core.model.actions import SizeChange
from autoscaler.core.model.observation import NOTHING_PENDING, Observation, Pending
from autoscaler.core.model.readings import Reading, says_the_same
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import OpenGates, after_opening
from tests.core.world.workloads import WAYS
from tests.support.deciding import OUTAGE, policy_of

START = 1_900_000_000.0
TARGETS = {
    "replicas": {"kind": "Deployment", "name": "work"},
    "launched": {"kind": "CronJob", "name": "work", "launch": True},
}


class Tenant:
    """One policy, its queue and its target."""

    def __init__(self, name, way, *, duration=10, scrape=15, in_flight=True, **fields):
        queue = {"depth": "d", "inFlight": "f"} if in_flight or way == "replicas" else {"depth": "d"}
        self.policy = policy_of(
            target=TARGETS.get(way, {"kind": "Job", "name": "work"}), queue=queue, **fields
        )
        self.workload, self.way, self.scrape = WAYS[way](name, duration), way, scrape
        self.has_data, self.loses = True, None  # "requests" or "replies"
        self.topped_up_to = 0
        self.sample = self.reading = self.decision = None
        self.restart()

    def restart(self):
        self.history, self.plan, self.pending = History(), None, NOTHING_PENDING
        self.seen_version, self.wake = -1, math.inf

    def take_sample(self, now):
        workload = self.workload
        busy = {p.name: float(p.busy_until is not None) for p in workload.holding if p.running_since}
        self.sample = Reading(workload.depth, now, now)
        if self.policy.queue.in_flight:
            by_pod = busy if self.way == "replicas" and busy else None
            self.sample = replace(self.sample, in_flight=sum(busy.values()), in_flight_by_pod=by_pod)


class World:
    """`on_skip` gets the tenant, and the plan that a skipped tick would have made."""

    def __init__(self, *tenants, budget=None, on_skip=None):
        self.tenants, self.budget, self.on_skip = tenants, budget, on_skip
        self.now, self.accounts, self.took_over_at = START, {}, None

    def restart(self):
        """The accounts are kept, as the controller charges a target for its pods until it is decided."""
        self.took_over_at = self.now
        for tenant in self.tenants:
            tenant.restart()

    def run(self, seconds):
        for _ in range(seconds):
            self.step()
        return self

    def step(self):
        second = round(self.now - START)
        for tenant in self.tenants:
            workload = tenant.workload
            workload.run_pods(self.now)
            workload.depth = max(workload.depth, tenant.topped_up_to)
            if second % tenant.scrape == 0:
                tenant.take_sample(self.now)
            if second % tenant.policy.interval == 0:
                self._tick(tenant)
        self._react(self.now, until=self.now + 0.5)
        for tenant in self.tenants:
            tenant.workload.sync()
        self._react(self.now + 0.5, until=self.now + 1)
        self.now += 1

    def _tick(self, tenant):
        before = tenant.reading
        tenant.reading = replace(tenant.sample, read_at=self.now) if tenant.has_data else OUTAGE
        is_settled = tenant.plan and tenant.plan.is_settled and tenant.seen_version == tenant.workload.version
        if not is_settled or not says_the_same(before, tenant.reading):
            self._pass(tenant, self.now, on_tick=True)
        elif self.on_skip is not None:
            self.on_skip(tenant, self._decide(tenant, self.now, on_tick=True))

    def _react(self, at, until):
        for _ in range(100):
            changed = [each for each in self.tenants if each.seen_version != each.workload.version]
            tenant = changed[0] if changed else min(self.tenants, key=lambda each: each.wake)
            if not changed and tenant.wake >= until:
                return
            if not changed:
                at, tenant.wake = max(at, tenant.wake), math.inf
            self._pass(tenant, at, on_tick=False)
        raise AssertionError(f"it decides without end: {tenant.decision}")

    def _decide(self, tenant, at, *, on_tick):
        target = replace(tenant.workload.observe(), pending=tenant.pending)
        observation = Observation(tenant.reading, (target,), took_over_at=self.took_over_at, on_tick=on_tick)
        ledger = Ledger(self.budget, self.accounts) if tenant.policy.budget else None
        return decide(tenant.policy, observation, tenant.history, at, ledger)

    def _pass(self, tenant, at, *, on_tick):
        plan = tenant.plan = self._decide(tenant, at, on_tick=on_tick)
        tenant.history, tenant.seen_version = plan.history, tenant.workload.version
        tenant.decision = plan.decisions[0] if plan.decisions else tenant.decision
        tenant.wake = min(tenant.wake, plan.look_again_at or math.inf)
        self.accounts = {**self.accounts, **plan.accounts}
        for other in self.tenants:
            if other is not tenant and other.workload.uid in plan.accounts:
                other.seen_version = -1
        for action in plan.actions:
            self._send(tenant, action, at)

    def _send(self, tenant, action, at):
        uid, update = tenant.workload.uid, None
        if tenant.loses != "requests":
            update = tenant.workload.apply(action)
        tenant.pending, tenant.seen_version = NOTHING_PENDING, -1
        if tenant.loses:
            size = action.size if isinstance(action, SizeChange) else 0
            tenant.pending = Pending(size, True, at + 4, pods_retry_at=at + 4)
            if isinstance(action, OpenGates):
                update = lambda history: after_opening(history, set(), set(), set(action.pods))  # noqa: E731
        if update is not None:
            tenant.history = replace(tenant.history, targets={uid: update(tenant.history.targets[uid])})
