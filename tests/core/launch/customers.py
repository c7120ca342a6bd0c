"""Many queues, templates' Jobs and a slow scrape, second by second, around `core.decide`."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from autoscaler.core.budget.ledger import Ledger
from autoscaler.core.decide import decide
from autoscaler.core.model.each_round import round_type
from autoscaler.core.model.observation import Observation, Target
from autoscaler.core.model.readings import Series
from autoscaler.core.model.workers import Finish, PodFacts, PodStage, Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.launched.model import Launch, Template, WorkerJob
from autoscaler.policy import NO_ANNOTATIONS
from tests.support.deciding import OUTAGE, START, policy_of

REMEMBERED, STARTUP = 120, 1
TEMPLATE = {"kind": "CronJob", "name": "ingest", "launch": True}


@dataclass(eq=False)
class Worker:
    uid: str
    queue: str
    created_at: float
    busy_until: float | None = None
    ended_at: float | None = None
    succeeded: bool = True
    items: int = 0

    def job(self):
        return WorkerJob(
            self.uid,
            self.uid,
            "1",
            False,
            False,
            self.ended_at,
            self.succeeded,
            self.created_at,
            works_on=self.queue,
        )

    def pod(self, now):
        began = self.created_at + STARTUP
        if began > now:
            return PodFacts(self.uid, PodStage.STARTING, owner=self.uid, created_at=self.created_at)
        return PodFacts(self.uid, PodStage.READY, began, self.uid, created_at=self.created_at)

    def finish(self):
        return Finish(self.ended_at, self.created_at + STARTUP, self.succeeded, pod=self.uid, owner=self.uid)


class Customers:
    """One template with `queue.each`. A worker exits after `items_each` items, or if it finds none."""

    def __init__(self, *, scrape=15, items_each=1, queue=None, **fields):
        queue = {"depth": "d", "inFlight": "f", "each": "customer", **(queue or {})}
        self.policy = policy_of(**{"target": TEMPLATE, "queue": queue, "max": 12} | fields)
        self.now, self.scrape, self.items_each = START, scrape, items_each
        self.depth, self.durations, self.poisoned = {}, {}, set()
        self.annotations, self.has_data = NO_ANNOTATIONS, True
        self.workers, self.launched, self.done, self.held = [], [], Counter(), Counter()
        self.peak, self.longest_wait, self._last_held = 0, Counter(), {}
        self.history, self.decision, self.reasons = defaultdict(History), None, set()
        self._uids, self._sample, self._answers = itertools.count(), None, None

    def put(self, name, items, duration=10):
        self.depth[name], self.durations[name] = self.depth.get(name, 0) + items, duration
        return self

    def live(self, name=None):
        return [each for each in self.workers if each.ended_at is None and name in (None, each.queue)]

    def jobs_of(self, name):
        return [each for each in self.launched if each.queue == name]

    @property
    def conditions(self):
        return {each.reason: each.message for each in self.decision.conditions}

    def fail_over(self):
        self.history.clear()

    def run(self, seconds):
        for _ in range(seconds):
            self._work()
            if self._sample is None or self.now % self.scrape == 0:
                busy = Counter(each.queue for each in self.live() if each.busy_until)
                self._sample = self.now, dict(self.depth), {name: busy[name] for name in self.depth}
            if self._answers is None or self.now % 5 == 0:
                self._answers = self._read()
            self._decide()
            self._measure()
            self.now += 1
        return self

    def _work(self):
        self.workers = [each for each in self.workers if (each.ended_at or math.inf) > self.now - REMEMBERED]
        for worker in (each for each in self.live() if each.created_at + STARTUP <= self.now):
            if worker.busy_until and worker.busy_until > self.now:
                continue
            if worker.busy_until:
                self.done[worker.queue] += 1
                worker.busy_until, worker.items = None, worker.items + 1
            if worker.queue in self.poisoned:
                worker.ended_at, worker.succeeded = self.now, False
            elif worker.items < self.items_each and self.depth.get(worker.queue):
                self.depth[worker.queue] -= 1
                worker.busy_until = self.now + self.durations[worker.queue]
            else:
                worker.ended_at = self.now

    def _read(self):
        at, *figures = self._sample
        depth, busy = (tuple(Series({"customer": name}, n) for name, n in each.items()) for each in figures)
        spec = self._policy_of(None).queue
        answers = round_type(spec)(
            spec,
            self.now,
            depth=depth if self.has_data else OUTAGE,
            in_flight=spec.in_flight and busy,
            sample_age=self.now - at,
        )
        return {key: answers.reading(key) for key in self._keys()}

    def _keys(self):
        return [None]

    def _policy_of(self, key):
        return self.policy

    def _decide(self):
        self._pass(None, None)

    def _pass(self, key, ledger):
        own = [each for each in self.workers if key in (None, each.queue)]
        finishes = sorted((each.finish() for each in own if each.ended_at), key=lambda end: end.at)
        runs = tuple(end.at - end.began for end in finishes if end.at == self.now and end.succeeded)
        workers = Workers(finishes=tuple(finishes), runs=runs).with_pods(
            [w.pod(self.now) for w in self.live(key)], 0
        )
        template = Template(
            "1",
            launched_at=self.launched[-1].created_at if self.launched else -math.inf,
            jobs=tuple(each.job() for each in own),
        )
        target = Target(
            key or "t", template, "ingest", len(self.live(key)), workers, annotations=self.annotations
        )
        observation = Observation(self._answers[key], (target,))
        plan = decide(self._policy_of(key), observation, self.history[key], self.now, ledger)
        self.history[key] = plan.history
        for self.decision in plan.decisions:
            self.reasons |= self.conditions.keys()
        for action in plan.actions:
            assert isinstance(action, Launch)
            for name in action.queues or [key] * (action.size - action.before):
                self.workers.append(Worker(f"job-{next(self._uids)}", name, self.now))
                self.launched.append(self.workers[-1])
        return plan

    def _measure(self):
        held = Counter(each.queue for each in self.live())
        self.held += held
        self.peak = max(self.peak, held.total())
        for name, depth in self.depth.items():
            if held[name] or not depth or name not in self._last_held:
                self._last_held[name] = self.now
            self.longest_wait[name] = max(self.longest_wait[name], self.now - self._last_held[name])


class Tenants(Customers):
    """A template for each queue, all on one budget."""

    def __init__(self, limit=12, **options):
        super().__init__(**options)
        self.limit, self.accounts, self._policies = limit, {}, {None: self._policy()}

    def put(self, name, items, duration=10, **claim):
        self._policies.setdefault(name, self._policy(**claim))
        self._answers = None
        return super().put(name, items, duration)

    def _policy(self, **claim):
        queue = {"depth": "d", "inFlight": "f", "seriesLabel": "customer"}
        return policy_of(target=TEMPLATE, queue=queue, max=12, budget={"name": "pool", **claim})

    def _keys(self):
        return list(self.depth)

    def _policy_of(self, key):
        return self._policies[key]

    def _decide(self):
        """As in the controller, all ask before one pass divides the budget, and then all act."""
        keys = self._keys()
        ended = {each.queue for each in self.workers if each.ended_at == self.now}
        for key in keys if self.now % 5 == 0 or len(self.accounts) < len(keys) else sorted(ended):
            self._enter(key, divide=False)
        before = dict(self.accounts)
        self._enter(keys[0], divide=True)
        for key in [
            key for key in keys if self.accounts[key].share != before[key].share or before[key].is_stale
        ]:
            self._enter(key, divide=False)

    def _enter(self, key, divide):
        self.accounts |= self._pass(key, Ledger(self.limit, self.accounts, divide)).accounts
