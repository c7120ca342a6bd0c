"""Reading a policy's queries on each tick, and handing each of its queues a reading."""

import asyncio
import zlib
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from autoscaler.controller.cluster.pod_set import REMEMBER_FINISHES
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.policies.queries import cost_of_reading, read_queue
from autoscaler.controller.policies.ticker import Ticker
from autoscaler.controller.reconcile.active_policy import ActivePolicy
from autoscaler.controller.reconcile.reconciler import QueueMemory, Reconciler
from autoscaler.core.model.readings import Missing, QueryRound, Reading, combined
from autoscaler.core.model.reasons import Reason
from autoscaler.core.scrapes import Beat, ScrapeFollower
from autoscaler.policy import Mode, Policy, QueueSpec

# Enough to spread the load over an interval, and so few that namespaces can share requests.
_PHASES = 8
_REMEMBERED_QUEUES = 256
_NOTHING_REMEMBERED = QueueMemory()

# The value of `queue.seriesLabel`, None without one, or why a target has no queue.
SeriesKey = str | Missing | None
# One for each of the policy's queues. Targets with the same keys share their queues.
QueueKey = tuple[SeriesKey, ...]


def queue_key(policy: Policy, workload: Workload) -> QueueKey:
    name = workload.queue_name(policy)
    return tuple(_series_key(queue, name, workload) for queue in policy.all_queues) or (name,)


def _series_key(queue: QueueSpec, name: str, workload: Workload) -> SeriesKey:
    if queue.series_label is None:
        return None
    if queue.target_label is None:
        return name
    if queue.target_label in workload.labels:
        return workload.labels[queue.target_label]
    return Missing(Reason.TARGET_LABEL_MISSING, f"{name} has no {queue.target_label} label")


def _reading_of(answers: QueryRound | Missing, key: SeriesKey) -> Reading | Missing:
    if isinstance(key, Missing):
        return key
    return answers.reading(key) if isinstance(answers, QueryRound) else answers


class _TickFacts(NamedTuple):
    """What each tick needs to know of a policy, worked out once."""

    queues: dict[str, QueueSpec]  # By their fields.
    cost: float
    always_dated: bool
    followed: tuple[str, str, float] | None = None  # The source, query and interval that the beat rests on.

    @classmethod
    def of(cls, policy: Policy) -> "_TickFacts":
        cost = sum(cost_of_reading(queue, is_new=False) for queue in policy.all_queues)
        always_dated = any(goal.max_wait for goal in policy.goals) or policy.mode is Mode.IDLE
        followed = next(((queue.source, queue.depth, policy.interval) for queue in policy.all_queues), None)
        return cls(policy.queue_fields(), cost, always_dated, followed)


class Poller:
    """One policy's ticks, its latest answers, and a reconciler for each of its queues."""

    def __init__(self, active: ActivePolicy, on_no_targets: Callable[[Policy], None]) -> None:
        self.reconcilers: dict[QueueKey, Reconciler] = {}
        self.refusals: dict[str, Missing] = {}  # Why a queue may not use its source, by its field.
        self.ticker = Ticker(active.services, active.namespace, self._tick, self._tick_cost)
        self._active = active
        self._namespace = active.namespace
        self._on_no_targets = on_no_targets
        self._facts = _TickFacts({}, 0.0, always_dated=False)
        self._own_beat = Beat(1.0, 0.0)  # For queries with no steady phase.
        self._scrapes = ScrapeFollower(1.0, 0.0)
        self._answers: list[QueryRound | Missing] | None = None
        self._arrived: list[Callable[[], QueryRound | Missing]] | None = None  # And waiting for our turn.
        self._memories: OrderedDict[QueueKey, QueueMemory] = OrderedDict()

    def open(self, key: QueueKey) -> Reconciler:
        if key not in self.reconcilers:
            memory = self._memories.pop(key, _NOTHING_REMEMBERED)
            self.reconcilers[key] = Reconciler(self._active, memory, self._reading(key))
        if self._answers is None and self._arrived is None:
            self.ticker.run_now()
        return self.reconcilers[key]

    def close_if_empty(self, key: QueueKey) -> None:
        if not self.reconcilers[key].targets:
            self._memories[key] = self.reconcilers.pop(key).memory
            if len(self._memories) > _REMEMBERED_QUEUES:
                self._memories.popitem(last=False)

    def wake(self) -> None:
        """Start or stop ticking, after a change in the policy, in leadership or in the watches."""
        policy, budget = self._active.policy, self._active.budget
        if policy is None or not self._active.can_decide():
            self.ticker.stop()
            return
        if not self.ticker.is_running:  # An edit of the policy stops it.
            before, self._facts = self._facts, _TickFacts.of(policy)
            if self._facts.followed is None:
                self._scrapes.beat = None
            elif self._facts.followed != before.followed:
                services = self._active.services
                # The first round has enough to do.
                first_check = services.first_checks.book(services.clock.now() + policy.interval / 2)
                self._scrapes = ScrapeFollower(policy.interval, first_check)
            # A namespace's queries go together, and so do a budget's.
            together = self._namespace if budget is None else budget.name
            self._own_beat = Beat(
                policy.interval, zlib.crc32(together.encode()) % _PHASES / _PHASES * policy.interval
            )
            self.ticker.start(*self._scrapes.beat or self._own_beat)
        for reconciler in self.reconcilers.values():
            reconciler.enqueue(urgent=False)

    def drop_readings(self) -> None:
        self._answers = self._arrived = None
        for reconciler in self.reconcilers.values():
            reconciler.drop_reading()

    def _reading(self, key: QueueKey) -> Reading | Missing | None:
        policy = self._active.policy
        # After an edit, a reconciler may hold the keys of other queues until its targets are matched again.
        if policy is None or self._answers is None or len(key) != len(self._answers):
            return None
        readings = [_reading_of(*each) for each in zip(self._answers, key, strict=True)]
        if not policy.queues:
            return readings[0]
        return combined(tuple(zip((queue.name for queue in policy.queues), readings, strict=True)))

    async def _tick(self) -> None:
        policy, services = self._active.policy, self._active.services
        if policy is None:
            return
        if not self.reconcilers:
            self._answers = self._arrived = None
            self._on_no_targets(policy)
            return
        if queues := self._facts.queues:
            now = services.clock.now()
            dated = self._needs_dates(policy, now)
            reads = [self._read(field, queue, now, dated) for field, queue in queues.items()]
            if dated or self._scrapes.wants_date(now):
                self._arrived, _ = await asyncio.gather(asyncio.gather(*reads), self._follow_scrapes(now))
            else:  # One queue needs no task of its own.
                self._arrived = await asyncio.gather(*reads) if policy.queues else [await reads[0]]
        services.work.submit(self._namespace, self._hand_out)

    def _tick_cost(self) -> float:
        if not self.reconcilers:
            return 0.0
        if self._answers is None:
            return sum(cost_of_reading(queue, is_new=True) for queue in self._facts.queues.values())
        return self._facts.cost

    def _hand_out(self) -> None:
        if (arrived := self._arrived) is not None:
            self._answers, self._arrived = [index() for index in arrived], None
        policy = self._active.policy
        only = self._answers[0] if self._answers and policy and not policy.queues else None
        for key, reconciler in self.reconcilers.items():
            # One policy may serve thousands of queues, so the usual case takes the short way.
            reconciler.tick(_reading_of(only, key[0]) if only and len(key) == 1 else self._reading(key))

    async def _read(
        self, field: str, queue: QueueSpec, now: float, dated: bool
    ) -> Callable[[], QueryRound | Missing]:
        if (refusal := self.refusals.get(field)) is not None:
            return lambda: refusal
        client = self._active.services.reloader.clients[queue.source]
        return await read_queue(client, queue, self._namespace, now, dated=dated)

    async def _follow_scrapes(self, now: float) -> None:
        """By the first queue's depth. In a round that is dated anyway, this adds no query."""
        field, queue = next(iter(self._facts.queues.items()))
        if field not in self.refusals:
            client = self._active.services.reloader.clients[queue.source]
            self._scrapes.note(now, await client.sample_age(queue.depth, self._namespace))
            self.ticker.move_to(*self._scrapes.beat or self._own_beat)

    def _needs_dates(self, policy: Policy, now: float) -> bool:
        """A sample's age matters only where it is set against what pods have done since."""
        if self._facts.always_dated:
            return True
        if policy.target.launch and not all(each.is_idle for each in self.reconcilers.values()):
            return True  # However long ago a worker ended, the sample may be older.
        return any(now - each.pods_changed_at < REMEMBER_FINISHES for each in self.reconcilers.values())
