"""Reports made by the real `decide`, on a board that a test fills."""

from dataclasses import dataclass, field

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from autoscaler.core.budget.ledger import Ledger
from autoscaler.core.decide import decide
from autoscaler.core.model.observation import JobFacts, Observation, Target
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.readings import Reading, combined
from autoscaler.core.model.workers import PodFacts, PodStage, Requests, Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import Gates
from autoscaler.core.ways.launched.model import Template
from autoscaler.policy import Annotations, parse_policy
from autoscaler.telemetry.reports import ConfigReport, TargetReport
from autoscaler.telemetry.waits import Wait, wait_of
from tests.support.deciding import REPLICA_SET

NOW = 1_000_000.0
PLAIN = parse_policy("""
target: {kind: Deployment, name: work}
queue: {depth: depth}
goal: {itemsPerWorker: 1}
scaleDown: {mode: immediate}
max: 50
""")
FULL = parse_policy("""
target: {kind: Job, name: work}
queue: {depth: depth, inFlight: in_flight}
goal: {itemsPerWorker: 1}
budget: {name: gpus}
max: 50
""")
SEVERAL = parse_policy("""
target: {kind: Deployment, name: both}
queues:
  - {name: urgent, depth: a, inFlight: b, goal: {itemsPerWorker: 1}}
  - {name: bulk, depth: c, inFlight: d, goal: {itemsPerWorker: 20}}
spare: 1
max: 50
""")


def deployment_report(name="work", depth=3, namespace="team", policy="scaling/work"):
    """`depth` is a number, or a `Missing`."""
    queue = Reading(depth, NOW, NOW) if isinstance(depth, int | float) else depth
    observation = Observation(queue, (Target(name, REPLICA_SET, name, 1),))
    [decision] = decide(PLAIN, observation, History(), NOW).decisions
    return TargetReport(namespace, "Deployment", name, policy, decision, wait=wait_of(decision))


def job_report(name="work", depth=3):
    """With every feature that adds a series."""
    target = Target(name, Gates(), name, 1, job=JobFacts(completions=100))
    observation = Observation(Reading(depth, NOW, NOW, in_flight=1), (target,))
    [decision] = decide(FULL, observation, History(), NOW, Ledger(10)).decisions
    return TargetReport(
        "team",
        "Job",
        name,
        "scaling/work",
        replace(decision, eta=NOW + 60, deadline=NOW + 600),
        wait=wait_of(decision),
    )


def queues_report(bulk=None):
    """A Deployment with two queues. `bulk` replaces the second one's reading."""
    queue = combined((("urgent", Reading(3, NOW, NOW, 1)), ("bulk", bulk or Reading(40, NOW, NOW, 0))))
    observation = Observation(queue, (Target("both", REPLICA_SET, "both", 1),))
    [decision] = decide(SEVERAL, observation, History(), NOW).decisions
    return TargetReport("team", "Deployment", "both", "scaling/both", decision)


def template_report():
    policy = parse_policy(
        "{target: {kind: CronJob, name: render, launch: true}, "
        "queue: {depth: a}, goal: {itemsPerWorker: 1}, max: 9}"
    )
    observation = Observation(Reading(3, NOW, NOW), (Target("render", Template(), "render", 0),))
    [decision] = decide(policy, observation, History(), NOW).decisions
    return TargetReport("team", "CronJob", "render", "scaling/render", decision)


def count_everything(meters):
    """Gives a target every counter of outcome and cost."""
    pod = PodFacts("a", PodStage.READY, NOW - 9, placed_at=NOW - 10, requests=Requests(1, 1, 1))
    decision = job_report().decision
    target = replace(
        decision.target, workers=Workers().with_pods([pod], 0), annotations=Annotations(deadline=NOW + 5)
    )
    meters.follow(
        job_report().label_text,
        replace(decision, target=target),
        Wait(0, NOW, AgeSource.ESTIMATED, 60),
        NOW,
    )


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


@dataclass
class FilledBoard:
    instance: str = "replica"
    leader: bool = True
    unhealthy: str | None = None
    not_ready: str | None = None
    target_reports: list = field(default_factory=list)
    policy_reports: list = field(default_factory=list)
    budget_reports: list = field(default_factory=list)

    def is_leader(self):
        return self.leader

    def why_unhealthy(self):
        return self.unhealthy

    def why_not_ready(self):
        return self.not_ready

    def config(self):
        return ConfigReport()

    def targets(self):
        return list(self.target_reports)

    def policies(self):
        return list(self.policy_reports)

    def budgets(self):
        return list(self.budget_reports)
