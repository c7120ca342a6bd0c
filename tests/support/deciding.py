"""Driving the core by hand, in virtual time."""

import yaml
from msgspec.structs import replace

from autoscaler.core.decide import decide
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.observation import JobFacts, Observation, Target, Workers
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.traits import JOB, REPLICA_SET
from autoscaler.core.plan import History, record_resize
from autoscaler.policy import parse_policy

START = 1_900_000_000.0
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


def job_target(current, *, name="work", started=0, completions=1000, succeeded=0, **fields):
    fields.setdefault("workers", running(started))
    fields.setdefault("job", JobFacts(completions=completions, succeeded=succeeded))
    return Target(name, JOB, name, current, **fields)


def deployment_target(current, **fields):
    return Target("work", REPLICA_SET, "work", current, running(current), **fields)


class Loop:
    """Decides for some targets and applies what was decided. Their pods stay as they are."""

    def __init__(self, policy, *targets, now=START):
        self.policy = policy
        self.targets = list(targets)
        self.history = History()
        self.now = now
        self.took_over_at = None
        self.decisions = []

    @property
    def decision(self):
        return self.decisions[0]

    @property
    def sizes(self):
        return [target.current for target in self.targets]

    def step(self, queue, *, after=5.0, write=True):
        """`queue` is a depth, a Reading or a Missing. Returns the first target's decided size."""
        self.now += after
        if isinstance(queue, int | float):
            queue = Reading(queue, self.now, self.now)
        observation = Observation(queue, tuple(self.targets), took_over_at=self.took_over_at)
        self.plan = decide(self.policy, observation, self.history, self.now)
        self.decisions, self.history = self.plan.decisions, self.plan.history
        for resize in (each for each in self.plan.actions if write and isinstance(each, Resize)):
            self.history = record_resize(self.history, resize, self.now)
            target = replace(resize.decision.target, current=resize.size)
            if not target.traits.runs_to_completion:
                target = replace(target, workers=running(resize.size))
            self.targets = [target if each.uid == target.uid else each for each in self.targets]
        return self.decision.desired
