"""A queue, a template's Jobs and a slow scrape, second by second, around `core.decide`."""

import math
from dataclasses import dataclass

from autoscaler.core.decide import decide
from autoscaler.core.model.observation import Observation, Target
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.launched.model import Launch, Template
from autoscaler.policy import NO_ANNOTATIONS
from tests.support.deciding import OUTAGE, policy_of

REMEMBERED = 120


@dataclass(eq=False)
class Pod:
    starts_at: float
    ends_at: float = math.inf
    has_item: bool = False


class Stream:
    """`conduct` is `works`, `crashes`, `quits` (at once, with 0), or `spoils` (consumes, then fails)."""

    def __init__(self, *, scrape=15, duration=10, conduct="works", waits=False, loops=False, **fields):
        target = {"kind": "CronJob", "name": "render", "launch": True}
        self.policy = policy_of(**{"target": target, "queue": {"depth": "d", "inFlight": "f"}} | fields)
        self.scrape, self.duration, self.conduct, self.waits, self.loops = (
            scrape,
            duration,
            conduct,
            waits,
            loops,
        )
        self.now = self.depth = self.abandoned = self.done = 0
        self.revision, self.annotations, self.has_data = "1", NO_ANNOTATIONS, True
        self.pods, self.exits, self.launches, self.reasons = [], [], [], set()
        self.history, self.decision = History(), None
        self._sample = self._reading = None

    def run(self, seconds, arriving=0):
        """`arriving` is items a second."""
        for _ in range(seconds):
            self.depth += int((self.now + 1) * arriving) - int(self.now * arriving)
            self._work()
            if self.now % self.scrape == 0:
                pace = (self.done - self._sample[3]) / self.scrape if self._sample else 0
                busy = self.abandoned + sum(pod.has_item for pod in self.pods)
                self._sample = (self.now, self.depth, busy, self.done, pace)
            if self.now % 5 == 0:
                self._read()
            self._decide()
            self.now += 1
        return self

    def put(self, items):
        self.depth += items
        return self

    @property
    def conditions(self):
        return {each.reason for each in self.decision.conditions}

    def _work(self):
        for pod in [pod for pod in self.pods if pod.starts_at <= self.now]:
            if pod.ends_at <= self.now:
                self.done, pod.has_item, pod.ends_at = self.done + 1, False, math.inf
                if not self.loops:
                    self._exit(pod, self.conduct == "works")
                    continue
            if self.conduct in ("crashes", "quits") and not pod.has_item:
                self._exit(pod, self.conduct == "quits")
            elif self.depth and not pod.has_item:
                self.depth, pod.has_item, pod.ends_at = self.depth - 1, True, self.now + self.duration
            elif not pod.has_item and not self.waits:
                self._exit(pod, True)

    def _exit(self, pod, succeeded):
        self.pods.remove(pod)
        self.exits.append(Finish(self.now, pod.starts_at, succeeded))

    def _read(self):
        (at, depth, busy, _, pace), queue = self._sample, self.policy.queue
        reading = Reading(depth, self.now, at, queue.in_flight and busy, queue.throughput and pace)
        self._reading = reading if self.has_data else OUTAGE

    def _decide(self):
        running = tuple(pod.starts_at for pod in self.pods if pod.starts_at <= self.now)
        recent = tuple(end for end in self.exits[-2000:] if end.at >= self.now - REMEMBERED)
        workers = Workers(
            starting=len(self.pods) - len(running), running_since=running, ready=len(running), finishes=recent
        )
        template = Template(
            self.revision,
            launched_at=self.launches[-1] if self.launches else -math.inf,
            exits_known_since=min(self.exits[-1].at, self.now - REMEMBERED) if self.exits else -math.inf,
        )
        target = Target("t", template, "render", len(self.pods), workers, annotations=self.annotations)
        plan = decide(self.policy, Observation(self._reading, (target,)), self.history, self.now)
        (self.decision,), self.history = plan.decisions, plan.history
        self.reasons |= self.conditions
        for action in plan.actions:
            assert isinstance(action, Launch)
            assert action.size > action.before
            for _ in range(action.size - action.before):
                self.pods.append(Pod(self.now + 2))
                self.launches.append(self.now)
