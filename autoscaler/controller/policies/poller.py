"""Reading a policy's queries on each tick, and handing each of its queues a reading."""

import zlib
from collections import OrderedDict
from collections.abc import Callable

from autoscaler.controller.cluster.pod_set import REMEMBER_FINISHES
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.policies.queries import read_queue
from autoscaler.controller.policies.ticker import Ticker
from autoscaler.controller.reconcile.mandate import Mandate
from autoscaler.controller.reconcile.reconciler import QueueMemory, Reconciler
from autoscaler.core.model.readings import Answers, Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Mode, Policy

_REMEMBERED_QUEUES = 256
_NOTHING_REMEMBERED = QueueMemory()

# The value of `queue.seriesLabel`, None without one, or why a target has no queue.
QueueKey = str | Missing | None


def queue_key(policy: Policy, workload: Workload) -> QueueKey:
    queue, name = policy.queue, workload.queue_name(policy)
    if queue is not None and queue.series_label is None:
        return None
    if queue is None or queue.target_label is None:
        return name
    if queue.target_label in workload.labels:
        return workload.labels[queue.target_label]
    return Missing(Reason.TARGET_LABEL_MISSING, f"{name} has no {queue.target_label} label")


class Poller:
    """One policy's ticks, its latest answers, and a reconciler for each of its queues."""

    def __init__(self, mandate: Mandate, namespace: str, on_no_targets: Callable[[Policy], None]) -> None:
        self.reconcilers: dict[QueueKey, Reconciler] = {}
        self.refusal: Missing | None = None  # Why the policy may not use its source.
        self.ticker = Ticker(mandate.services, self._tick)
        self._mandate = mandate
        self._namespace = namespace
        self._on_no_targets = on_no_targets
        self._answers: Answers | Missing | None = None
        self._memories: OrderedDict[QueueKey, QueueMemory] = OrderedDict()

    def open(self, key: QueueKey) -> Reconciler:
        if key not in self.reconcilers:
            memory = self._memories.pop(key, _NOTHING_REMEMBERED)
            self.reconcilers[key] = Reconciler(self._mandate, memory, self._reading(key))
        if self._answers is None:
            self.ticker.run_now()
        return self.reconcilers[key]

    def close_if_empty(self, key: QueueKey) -> None:
        if not self.reconcilers[key].targets:
            self._memories[key] = self.reconcilers.pop(key).memory
            if len(self._memories) > _REMEMBERED_QUEUES:
                self._memories.popitem(last=False)

    def wake(self) -> None:
        """Start or stop ticking, after a change in the policy, in leadership or in the watches."""
        policy, budget = self._mandate.policy, self._mandate.budget
        if policy is None or not self._mandate.can_decide():
            self.ticker.stop()
            return
        if not self.ticker.is_running:
            # A namespace's queries go together, and so do a budget's; other namespaces spread the load.
            together = self._namespace if budget is None else budget.name
            self.ticker.start(policy.interval, zlib.crc32(together.encode()) / 2**32)
        for reconciler in self.reconcilers.values():
            reconciler.enqueue(urgent=False)

    def drop_readings(self) -> None:
        self._answers = None
        for reconciler in self.reconcilers.values():
            reconciler.drop_reading()

    def _reading(self, key: QueueKey) -> Reading | Missing | None:
        if isinstance(key, Missing):
            return key
        return self._answers.reading(key) if isinstance(self._answers, Answers) else self._answers

    async def _tick(self) -> None:
        policy, services = self._mandate.policy, self._mandate.services
        if policy is None:
            return
        if not self.reconcilers:
            self._answers = None
            self._on_no_targets(policy)
            return
        if policy.queue is not None and self.refusal is not None:
            self._answers = self.refusal
        elif policy.queue is not None:
            client, now = services.reloader.clients[policy.queue.source], services.clock.now()
            dated = self._needs_dates(policy, now)
            self._answers = await read_queue(client, policy.queue, self._namespace, now, dated=dated)
        for key, reconciler in self.reconcilers.items():
            reconciler.tick(self._reading(key))

    def _needs_dates(self, policy: Policy, now: float) -> bool:
        """A sample's age matters only where it is set against what pods have done since."""
        if policy.goal.max_wait is not None or policy.mode is Mode.IDLE:
            return True
        return any(now - each.pods_changed_at < REMEMBER_FINISHES for each in self.reconcilers.values())
