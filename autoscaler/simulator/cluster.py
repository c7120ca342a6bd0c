"""A first-in, first-out queue, the pods that work on it, and the controller that keeps their number."""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from autoscaler.core.model.job_controller import BATCH_PERIOD
from autoscaler.core.model.workers import Finish
from autoscaler.core.ways.gated.model import GatedPod
from autoscaler.simulator.settings import MAX_WORKERS, InputError, Item, Settings

# Workers beyond the items at hand take time to simulate, and progress, which counts items, shows none of it.
_FEW_IDLE = 2000
_IDLE_VISITS, _IDLE_VISITS_AN_ITEM = 4_000_000, 500


@dataclass(frozen=True, slots=True)
class TargetShape:
    """How the target and its workers behave."""

    one_item: bool = False
    concurrency: int = 1
    completions: int | None = None
    ordinals: bool = False  # The highest pods go first, as in a StatefulSet or an elastic Job.
    replaces: bool = True  # False for Jobs that are created one by one, and exit if they find no item.
    waits: bool = False  # Such Jobs wait for their first item instead.
    redoes_deleted: bool = False  # With no queue, only a counted completion marks an item as done.
    gated: bool = False


@dataclass(slots=True, eq=False)
class Worker:
    """A simulated pod, and the items that it holds."""

    name: str
    created: float
    running_since: float | None = None
    items: list[int] = field(default_factory=list)
    leaving: bool = False
    gone: bool = False


class Cluster:
    """A simulated queue and its workers, in virtual time."""

    def __init__(self, items: Sequence[Item], shape: TargetShape, settings: Settings) -> None:
        self.shape, self.settings = shape, settings
        self.now = settings.start
        self.arrivals = [settings.start + item.arrival for item in items]
        self.durations = [item.duration for item in items]
        self.first_start: list[float | None] = [None] * len(items)
        self.finished_at: list[float | None] = [None] * len(items)
        self.interrupted: set[int] = set()
        self.queue: deque[int] = deque()
        self.queue_numbers: Sequence[int] = ()  # Of each item, for a policy with `queues`.
        self.arrived_in: Counter[int] = Counter()
        self.finished_in: Counter[int] = Counter()
        self.in_flight = self.finished = self.succeeded = self.writes = self.peak = self.size = 0
        self.worker_seconds = self.work_seconds = 0.0
        self.last_finish = self.now
        self.active: dict[str, Worker] = {}  # Oldest first.
        self.gated: list[GatedPod] = []  # Oldest first. They cost nothing.
        self.newest_opened = 0  # The second in which that pod was created.
        self.terminating: dict[str, Worker] = {}
        self.running_since: dict[str, float] = {}
        self.version = 0  # Changes with any pod.
        # Pods that succeeded: those that the Job controller has counted, and those that it has yet to.
        self.counted: deque[Finish] = deque()
        self.uncounted: list[Finish] = []
        self.startups: list[float] = []
        self.runs: list[float] = []
        self.before_sync: Callable[[], None] = lambda: None
        self.after_sync: Callable[[], None] = lambda: None
        self.events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = itertools.count()
        self._names = itertools.count()
        self._free: deque[Worker] = deque()  # One entry for each free slot, the longest idle first.
        self._sync_due = False
        self._idle_visits_left = _IDLE_VISITS + _IDLE_VISITS_AN_ITEM * len(items)

    def visit_pods(self, thoroughly: float = 1.0) -> None:
        """Account for a look at every pod. Raises InputError once far too many have been idle ones."""
        items = len(self.queue) + self.in_flight
        self._idle_visits_left -= int(thoroughly * max(len(self.active) - items - _FEW_IDLE, 0))
        if self._idle_visits_left < 0:
            raise InputError(
                f"{len(self.active):,} workers for {items:,} items are too many idle ones to simulate; "
                "check the goal, min and max"
            )

    def at(self, time: float, action: Callable[[Any], None], argument: Any = None) -> None:
        heapq.heappush(self.events, (time, next(self._order), action, argument))

    def arrive(self, item: int) -> None:
        self.queue.append(item)
        if self.queue_numbers:
            self.arrived_in[self.queue_numbers[item]] += 1
        if self._free:
            self._dispatch()

    def resize(self, size: int, victims: Sequence[str] = ()) -> None:
        self.size = size
        self.writes += 1
        self.reconcile(victims)

    def reconcile(self, victims: Sequence[str] = ()) -> None:
        self.version += 1
        self.succeeded += len(self.uncounted)
        self.counted.extend(Finish(end.at, end.began) for end in self.uncounted)
        self.uncounted.clear()
        wanted, completions = self.size, self.shape.completions
        if completions is not None:
            wanted = min(wanted, completions - self.succeeded)
        if self.shape.gated:
            room = max(wanted - len(self.active), 0)
            del self.gated[room:]
            self.gated += (
                GatedPod(int(self.now), str(next(self._order))) for _ in range(room - len(self.gated))
            )
            wanted -= room
        excess = len(self.active) - wanted
        if excess < 0:
            self.create(-excess)
        elif excess:
            newest_first = list(reversed(self.active.values()))
            if not self.shape.ordinals:
                chosen = set(victims)
                newest_first.sort(key=lambda pod: (pod.running_since is not None, pod.name not in chosen))
            for worker in newest_first[:excess]:
                self._delete(worker)

    def open_gates(self, count: int) -> None:
        self.version += 1
        self.newest_opened = self.gated[count - 1].second
        del self.gated[:count]
        self.create(count)

    def create(self, count: int) -> None:
        if len(self.active) + count > MAX_WORKERS:
            raise InputError(
                f"{len(self.active) + count:,} workers are asked for, and at most {MAX_WORKERS:,} can be "
                "simulated; check the goal, or lower max"
            )
        for _ in range(count):
            number = len(self.active) if self.shape.ordinals else next(self._names)
            worker = Worker(f"worker-{number}", self.now)
            self.active[worker.name] = worker
            self.at(self.now + self.settings.startup - self.settings.loading, self._run, worker)
        self.peak = max(self.peak, len(self.active) + len(self.terminating))
        slots = min(self.shape.concurrency, len(self.durations))
        self.visit_pods((5 + slots / 10) * count / len(self.active))

    def close(self) -> None:
        """Charge for the pods that outlive the simulation."""
        for worker in (*self.active.values(), *self.terminating.values()):
            self.worker_seconds += self.now - worker.created

    def _run(self, worker: Worker) -> None:
        if worker.leaving:
            return
        self.version += 1
        worker.running_since = self.running_since[worker.name] = self.now
        self.startups.append(self.now - worker.created)
        if self.settings.loading:
            self.at(self.now + self.settings.loading, self._ask_for_work, worker)
        else:
            self._ask_for_work(worker)

    def _ask_for_work(self, worker: Worker) -> None:
        if worker.leaving:
            return
        if not self.queue and not self.shape.replaces and not self.shape.waits:
            self._complete(worker)
            return
        self._free.extend([worker] * min(self.shape.concurrency, len(self.durations)))
        self._dispatch()

    def _dispatch(self) -> None:
        queue, free = self.queue, self._free
        while queue and free:
            worker = free.popleft()
            if worker.leaving:
                continue
            item = queue.popleft()
            worker.items.append(item)
            self.in_flight += 1
            if self.first_start[item] is None:
                self.first_start[item] = self.now
            self.at(self.now + self.durations[item], self._finish, (worker, item))

    def _finish(self, what: tuple[Worker, int]) -> None:
        worker, item = what
        if worker.gone:
            return
        if worker.leaving and self.shape.redoes_deleted:
            self._kill(worker)
            return
        worker.items.remove(item)
        self.in_flight -= 1
        self.finished += 1
        if self.queue_numbers:
            self.finished_in[self.queue_numbers[item]] += 1
        self.work_seconds += self.durations[item]
        self.finished_at[item] = self.last_finish = self.now
        if worker.leaving:
            # A deleted pod is never counted as a completion, even if it exits in time.
            if not worker.items:
                self._exit(worker)
        elif self.shape.one_item or not (self.shape.replaces or self.queue or worker.items):
            self._complete(worker)
        else:
            self._free.append(worker)
            self._dispatch()

    def _complete(self, worker: Worker) -> None:
        self._exit(worker)
        if self.shape.replaces:
            self.uncounted.append(Finish(self.now, worker.running_since, acknowledged=False))
        else:
            self.counted.append(Finish(self.now, worker.running_since))
            self.size = len(self.active)
        self.runs.append(self.now - (worker.running_since or worker.created))
        if not self._sync_due:
            self._sync_due = True
            self.at(self.now + BATCH_PERIOD, self._sync)

    def _sync(self, _: None) -> None:
        self._sync_due = False
        self.before_sync()
        if self.shape.replaces:
            self.reconcile()
        self.after_sync()

    def launch(self, count: int) -> None:
        self.create(count)
        self.size = len(self.active)
        self.writes += count
        self.version += 1

    def _delete(self, worker: Worker) -> None:
        worker.leaving = True
        if not worker.items:
            self._exit(worker)
            return
        del self.active[worker.name], self.running_since[worker.name]
        # A StatefulSet may soon use the name again.
        worker.name = f"{worker.name}-leaving-{next(self._order)}"
        self.terminating[worker.name] = worker
        self.at(math.nextafter(self.now + self.settings.grace, math.inf), self._kill, worker)

    def _kill(self, worker: Worker) -> None:
        if worker.gone:
            return
        self.interrupted.update(worker.items)
        self.queue.extendleft(reversed(worker.items))
        self.in_flight -= len(worker.items)
        self._exit(worker)
        self._dispatch()

    def _exit(self, worker: Worker) -> None:
        self.version += 1
        worker.gone = worker.leaving = True
        self.worker_seconds += self.now - worker.created
        if self.terminating.pop(worker.name, None) is None:
            del self.active[worker.name]
            self.running_since.pop(worker.name, None)
