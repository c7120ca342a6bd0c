"""An ETA only where it means something, and a warning for a parked Job that Kubernetes will fail."""

import pytest
from msgspec.structs import replace

from autoscaler.core.goals.wording import span
from autoscaler.core.model.observation import JobFacts, JobPhase
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.core.ways.gated.model import Gates
from tests.support.deciding import OUTAGE, START, Loop, job_target, policy_of

ONE_POD = Workers(running_since=(START,), ready=1)


def conditions(loop):
    return {condition.reason: condition.message for condition in loop.decision.conditions}


@pytest.mark.parametrize(
    ("completions", "queue", "hours"),
    [
        (61, 60, 1),
        (61, 3, 1),  # If items keep coming.
        (6001, 6000, 100),
        (6001, 3, None),
        (6001, OUTAGE, None),
        (61, 0, None),
        (5_000_000, 5_000_000, None),
    ],
)
def test_an_eta_needs_items_to_rest_on(completions, queue, hours):
    policy = policy_of(worker={"itemDuration": 59, "startup": 0.001}, max=1)
    loop = Loop(policy, job_target(1, workers=ONE_POD, completions=completions))
    loop.step(queue, after=0)
    eta = loop.decision.eta
    assert (eta and round((eta - START) / 3600)) == hours


def test_a_job_whose_pods_do_not_come_has_no_eta():
    workers = Workers(unscheduled=2, unschedulable=2)
    loop = Loop(policy_of(worker={"itemDuration": 60}, max=2), job_target(2, workers=workers, completions=9))
    loop.step(9)
    loop.step(9, after=10)
    assert (loop.decision.reason, loop.decision.eta) == (Reason.UNSCHEDULABLE, None)


def test_a_long_span_is_told_in_days():
    assert (span(239 * 3600), span(78835 * 3600)) == ("239h", "3285d")


@pytest.mark.parametrize("gates", [None, Gates()])
def test_a_parked_job_is_warned_of_its_active_deadline(gates):
    job = JobFacts(100, started_at=START - 3600, active_deadline=3 * 3600)
    loop = Loop(policy_of(), job_target(0, job=job, observed=gates))
    loop.step(0, after=0)
    assert "will fail it in 2h" in conditions(loop)[Reason.PARKED_WITH_DEADLINE]
    loop.step(1)
    assert conditions(loop) == {}

    for harmless in (replace(job, active_deadline=None), replace(job, phase=JobPhase.SUSPENDED)):
        loop = Loop(policy_of(), job_target(0, job=harmless, observed=gates))
        loop.step(0)
        assert Reason.PARKED_WITH_DEADLINE not in conditions(loop)
