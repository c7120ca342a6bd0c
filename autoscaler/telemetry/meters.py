"""Running totals of what each target's workers cost, and of whether its goal was met.

A total grows at the rates of the target's latest decision, until the next one. A new leader also counts what
the pods show of the time since its predecessor last held the Lease, so the leaders' totals add up.
"""

import math
import threading
from collections import deque
from enum import IntEnum

from autoscaler.core.goals.due import deadline_of
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import JobPhase, is_one_item
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.readings import Reading, whole
from autoscaler.core.model.workers import NO_REQUESTS, PodFacts, Requests, Setback, Workers
from autoscaler.telemetry.waits import Wait

Labels = str  # A target's, as a scrape writes them.
# A target that has gone keeps its totals for two slow scrapes.
LINGER = 130.0
# Pods that have finished are remembered for no longer.
LONGEST_CATCH_UP = 120.0
# The API server rounds times down to a second, and a watch takes a moment.
_ROUNDING = 1.5


class Total(IntEnum):
    """The place of each total in a meter. Those before `GOAL` grow at a rate."""

    WORKER = 0
    STARTING = 1
    CPU = 2
    MEMORY = 3
    GPU = 4
    IDLE = 5
    GOAL = 6
    GOAL_MISSED = 7
    FAILED = 8
    EVICTED = 9
    DEADLINE_MET = 10
    DEADLINE_MISSED = 11


Totals = list[float | None]  # None for one that does not apply to the target.
_Rates = tuple[float | None, ...]


class Meter:
    """One target's totals. Times are seconds since the epoch."""

    __slots__ = (
        "at",
        "caught_up",
        "is_judged",
        "last_setback",
        "late_from",
        "rates",
        "retired_at",
        "totals",
        "uid",
        "within_until",
    )

    def __init__(self, at: float) -> None:
        self.at, self.uid = at, ""
        self.totals: Totals = [None] * len(Total)
        self.rates: _Rates = ()
        # The oldest item is known to be within the goal until the one, and past it from the other.
        self.within_until, self.late_from = -math.inf, math.inf
        self.caught_up: dict[int, float] | None = None
        self.last_setback = 0
        self.retired_at = math.inf
        self.is_judged = False  # Against its deadline.

    def advance(self, to: float) -> None:
        """Never backwards: Prometheus would read a total that falls as one that began again."""
        if (seconds := to - self.at) <= 0:
            return
        totals = self.totals
        for index, rate in enumerate(self.rates):
            if rate:
                totals[index] = (totals[index] or 0.0) + rate * seconds
        if self.at < self.within_until:
            self.add(Total.GOAL, min(self.within_until - self.at, seconds))
        if to > self.late_from:
            self.add(Total.GOAL, late := min(to - self.late_from, seconds))
            self.add(Total.GOAL_MISSED, late)
        self.at = to

    def add(self, total: int, amount: float) -> None:
        self.totals[total] = (self.totals[total] or 0.0) + amount

    def count(self, total: int, *, is_late: bool) -> None:
        """An event. It `is_late` if it came before the meter."""
        if is_late and self.caught_up is not None:
            self.caught_up[total] = self.caught_up.get(total, 0) + 1
        else:
            self.add(total, 1)

    def read(self, now: float) -> Totals:
        """What was caught up shows from the second scrape, as `increase` does not see a first sample."""
        self.advance(now)
        shown = self.totals.copy()
        if self.caught_up is not None:
            for total, amount in self.caught_up.items():
                self.add(total, amount)
            self.caught_up = None
        return shown


class Meters:
    """The meters of the targets that have had something to count. Scrapes read them in another thread."""

    def __init__(self) -> None:
        self.since: float | None = None  # From when this leader counts.
        self._meters: dict[Labels, Meter] = {}
        self._retired: deque[tuple[float, Labels]] = deque()
        self._lock = threading.Lock()

    def begin(self, since: float | None) -> None:
        """A term as leader, or with None as a standby."""
        self.since, self._meters = since, {}

    def follow(self, labels: Labels, decision: Decision, wait: Wait | None, since: float) -> list[Setback]:
        """`since` is from when the target is ours to count. Returns the setbacks that are news."""
        target, offset = decision.target, decision.wall_offset
        workers, now, meter = target.workers, decision.at + offset, self._meters.get(labels)
        deadline = deadline_of(decision.policy, target, now) if target.job.runs_to_completion else None
        has_worked = bool(workers.started or workers.terminating or workers.finishes or workers.setbacks)
        if meter is None and not has_worked and deadline is None and (wait is None or wait.goal is None):
            return []
        with self._lock:
            is_new = meter is None
            if meter is None:
                meter = self._meters[labels] = Meter(now)
                meter.caught_up = _used_since(decision, max(since, now - LONGEST_CATCH_UP) - offset)
            meter.advance(now)
            if meter.uid != target.uid:  # One of the same name goes on with its totals.
                meter.uid, meter.is_judged = target.uid, False
            _set_rates(meter, decision, wait, has_worked=has_worked)
            if deadline is not None and not meter.is_judged:
                _judge(meter, decision, deadline, since, is_new=is_new)
            news = [s for s in workers.setbacks if s.number > meter.last_setback and s.at + offset >= since]
            for setback in news:
                meter.count(Total.EVICTED if setback.eviction else Total.FAILED, is_late=is_new)
                meter.last_setback = max(meter.last_setback, setback.number)
        return news

    def retire(self, labels: Labels, uid: str, now: float) -> None:
        with self._lock:
            if (meter := self._meters.get(labels)) is not None and meter.uid == uid:
                meter.advance(now)
                meter.uid, meter.rates, meter.within_until, meter.late_from = "", (), -math.inf, math.inf
                meter.retired_at = now
                self._retired.append((now, labels))
            self._drop_retired(now)

    def read(self, now: float) -> list[tuple[Labels, Totals]]:
        with self._lock:
            self._drop_retired(now)
            meters = list(self._meters.items())
        found = []
        for labels, meter in meters:
            with self._lock:  # One at a time, so that no decision waits for a whole scrape.
                found.append((labels, meter.read(now)))
        return found

    def _drop_retired(self, now: float) -> None:
        while self._retired and self._retired[0][0] < now - LINGER:
            at, labels = self._retired.popleft()
            if (meter := self._meters.get(labels)) is not None and not meter.uid and meter.retired_at == at:
                del self._meters[labels]


def counts_the_same(before: Decision, after: Decision) -> bool:
    """Whether a meter may go on without hearing of `after`. In a large fleet most decisions are such."""
    queue = after.queue
    return (
        before.target == after.target
        and before.policy is after.policy
        and after.deadline is before.deadline is None
        and not after.policy.queues
        and after.policy.goal.max_wait is None
        and isinstance(queue, Reading)
        and isinstance(before.queue, Reading)
        and queue.in_flight is before.queue.in_flight is None
    )


def _set_rates(meter: Meter, decision: Decision, wait: Wait | None, *, has_worked: bool) -> None:
    workers, goal = decision.target.workers, wait and wait.goal
    meter.rates, meter.within_until, meter.late_from = (), -math.inf, math.inf
    if has_worked:
        meter.rates = (*_in_use(workers), _idle(decision))
        meter.add(Total.FAILED, 0)
        meter.add(Total.EVICTED, 0)
    for total, rate in enumerate(meter.rates):
        if rate is not None:
            meter.add(total, 0)
    if wait is not None and goal is not None:
        meter.add(Total.GOAL, 0)
        meter.add(Total.GOAL_MISSED, 0)
        if wait.source not in (AgeSource.AT_LEAST, AgeSource.UNKNOWN):
            meter.within_until = wait.passes(goal)
        if wait.source not in (AgeSource.AT_MOST, AgeSource.UNKNOWN):
            meter.late_from = wait.passes(goal)


def _placed(workers: Workers) -> list[PodFacts]:
    """A way of running workers may already count the terminating pods among the active ones."""
    pods = workers.pods + workers.leaving if workers.terminating else workers.pods
    return [pod for pod in pods if pod.placed_at is not None]


def _in_use(workers: Workers) -> _Rates:
    pods = _placed(workers)
    if not pods:  # Those of some kinds are only counted.
        return workers.started, workers.starting, None, None, None
    requests = (sum(amounts) or None for amounts in zip(*[pod.requests for pod in pods], strict=True))
    return len(pods), sum([not pod.was_ready for pod in pods]), *requests


def _idle(decision: Decision) -> float | None:
    """The workers that were ready and held no item when the queue was sampled."""
    queue, workers = whole(decision.queue), decision.target.workers
    if queue is None or queue.in_flight is None:
        return None
    if queue.depth and is_one_item(decision.policy, decision.target):
        return 0  # While items wait, such a pod without one is about to take it, or is done with it.
    at, by_pod = queue.sampled_at, queue.in_flight_by_pod or {}
    if any(pod.name in by_pod for pod in workers.pods):
        return sum(pod.was_ready and by_pod.get(pod.name) == 0 for pod in workers.pods)
    ended = sum(end.began is not None and end.began <= at for end in workers.ended_since(at))
    warming = sum(
        not p.was_ready and p.running_since is not None and p.running_since <= at for p in workers.pods
    )
    return min(max(workers.running_by(at) - warming + ended - math.ceil(queue.in_flight), 0), workers.ready)


def _used_since(decision: Decision, start: float) -> dict[int, float]:
    """The workers that are idle now are taken to have been so all along."""
    workers, end = decision.target.workers, decision.at
    used: dict[int, float] = dict.fromkeys(range(Total.IDLE), 0.0)
    newest = workers.running_since[::-1][: int(_idle(decision) or 0)]
    used[Total.IDLE] = sum(max(end - max(began, start), 0.0) for began in newest)

    def add(
        placed: float | None, ready: float | None, ended: float, requests: Requests = NO_REQUESTS
    ) -> None:
        if placed is not None and (seconds := ended - max(placed, start)) > 0:
            used[Total.WORKER] += seconds
            used[Total.STARTING] += max((ended if ready is None else ready) - max(placed, start), 0)
            for total, amount in enumerate(requests, Total.CPU):
                used[total] += amount * seconds

    for pod in _placed(workers):
        add(pod.placed_at, pod.running_since if pod.was_ready else None, end, pod.requests)
    for finish in workers.finishes:
        add(finish.placed_at, finish.began, finish.at, finish.requests)
    return {total: amount for total, amount in used.items() if amount}


def _judge(meter: Meter, decision: Decision, deadline: float, since: float, *, is_new: bool) -> None:
    """A deadline is missed when it passes, or when the Job fails."""
    target, now = decision.target, decision.at + decision.wall_offset
    finished = (target.job.finished_at or now) if target.job.phase is JobPhase.FINISHED else math.inf
    settled = max(min(finished, deadline), target.created_at)
    meter.is_judged = settled <= now
    if settled + _ROUNDING >= since:  # Or the leader before us has counted it.
        meter.add(Total.DEADLINE_MET, 0)
        meter.add(Total.DEADLINE_MISSED, 0)
        if meter.is_judged:
            is_met = finished <= deadline and not target.job.has_failed
            meter.count(Total.DEADLINE_MET if is_met else Total.DEADLINE_MISSED, is_late=is_new)
