"""Driving the core by hand, in virtual time."""

import yaml
from msgspec.structs import replace

from autoscaler.core.decide import decide
from autoscaler.core.model.actions import SizeChange
from autoscaler.core.model.observation import JobFacts, Observation, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.replicas.model import Scale, Victims
from autoscaler.core.ways.timed.model import Timing
from autoscaler.policy import parse_policy

START = 1_900_000_000.0
JOB, REPLICA_SET = Timing(), Scale(Victims.LOWEST_COST)
OUTAGE = Missing(Reason.QUERY_FAILED, "connection refused")


def policy_of(kind="Job", **fields):
    defaults = {
        "target": {"kind": kind, "name": "work"},
        "queue": {"depth": "depth"},
        "goal": {"itemsPerWorker": 1},
        "max": 100,
    }
    if kind != "Job":
        fields["scaleDown"] = {"mode": "immediate", **fields.get("scaleDown", {})}
    return parse_policy(yaml.safe_dump(defaults | fields))


def running(count):
    return Workers(running_since=(START - 1000,) * count, ready=count)


def job_target(current, *, name="work", started=0, completions=1000, succeeded=0, observed=None, **fields):
    fields.setdefault("workers", running(started))
    fields.setdefault("job", JobFacts(completions=completions, succeeded=succeeded))
    return Target(name, observed or JOB, name, current, **fields)


def deployment_target(current, **fields):
    return Target("work", REPLICA_SET, "work", current, running(current), **fields)


def landed(history, change, at):
    uid = change.decision.target.uid
    return replace(history, targets={**history.targets, uid: change.landed(history.targets[uid], at)})


class Loop:
    """Decides for some targets and applies what was decided. Their pods stay as they are."""

    def __init__(self, policy, *targets, now=START):
        self.policy = policy
        self.targets = list(targets)
        self.history = History()
        self.now = now
        self.took_over_at = None
        self.creates_slowly = False
        self.decisions = []

    @property
    def decision(self):
        return self.decisions[0]

    @property
    def sizes(self):
        return [target.size for target in self.targets]

    def step(self, queue, *, after=5.0, write=True):
        """`queue` is a depth, a Reading or a Missing. Returns the first target's decided size."""
        self.now += after
        if isinstance(queue, int | float):
            queue = Reading(queue, self.now, self.now)
        observation = Observation(
            queue, tuple(self.targets), took_over_at=self.took_over_at, creates_slowly=self.creates_slowly
        )
        self.plan = decide(self.policy, observation, self.history, self.now)
        self.decisions, self.history = self.plan.decisions, self.plan.history
        for resize in (each for each in self.plan.actions if write and isinstance(each, SizeChange)):
            self.history = landed(self.history, resize, self.now)
            target = replace(
                next(t for t in self.targets if t.uid == resize.decision.target.uid), size=resize.size
            )
            if not target.observed.workers_exit:
                target = replace(target, workers=running(resize.size))
            self.targets = [target if each.uid == target.uid else each for each in self.targets]
        return self.decision.desired
