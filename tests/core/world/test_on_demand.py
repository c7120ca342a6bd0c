"""When a Job has the label, what ends each of its waits, and what the user is told meanwhile."""

import pytest

from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.gated.way import GatedJob
from autoscaler.core.ways.gated_on_demand.drains import LabelledJob
from tests.core.world.loop import Tenant, World
from tests.support.deciding import policy_of


def busy(depth=10_000, *, size=8, **options):
    tenant = Tenant("job", "on demand", max=size, **options)
    tenant.workload.depth = depth
    return World(tenant).run(60), tenant, tenant.workload


def limit(tenant, size):
    tenant.policy = policy_of(queue={"depth": "d", "inFlight": "f"}, max=size)
    tenant.seen_version = -1


def protection(tenant):
    return tenant.decision.summary.protection


def test_it_has_the_label_for_a_shrink_and_no_longer():
    world, tenant, job = busy()
    assert job.labellings == 0

    limit(tenant, 2)
    world.run(1)
    assert job.labelled

    world.run(25)
    assert (job.size, len(job.active), job.labelled, job.labellings, job.removed_busy) == (2, 2, False, 1, 0)
    assert protection(tenant)[0] == "autoGate"


@pytest.mark.parametrize("in_flight", [True, False])
@pytest.mark.parametrize("duration", [2, 10, 45])
def test_it_has_the_label_before_the_items_run_out(duration, in_flight):
    world, _, job = busy(0, duration=duration, in_flight=in_flight)
    job.depth, started = 100, set()

    for _ in range(1000):
        started |= {pod.name for pod in world.run(1) and job.holding}

    assert (job.done, len(started), job.size, job.labelled) == (100, 100, 0, False)


@pytest.mark.parametrize(("units", "is_held_back"), [(4, True), (8, False)])
def test_it_has_the_label_only_under_a_budget_that_holds_it_back(units, is_held_back):
    tenant = Tenant("job", "on demand", max=8, budget={"name": "pool"})
    tenant.topped_up_to = 1000

    World(tenant, budget=units).run(60)

    assert tenant.workload.labelled == is_held_back


def most_pods_when_the_policy_goes_after_one_gate():
    low, high = (
        Tenant(f"p{n}", "on demand", max=6, duration=20, budget={"name": "pool", "priority": n})
        for n in (0, 1)
    )
    low.workload.depth = 3
    world = World(low, high, budget=6).run(10)
    low.topped_up_to = 1000
    world.run(20)
    high.topped_up_to, since, most = 1000, world.now, 0
    for _ in range(120):
        world.run(1)
        low.workload.has_policy = low.workload.came_at[True] < since
        most = max(most, len(low.workload.holding) + len(high.workload.holding))
    assert (low.workload.has_policy, len(high.workload.holding)) == (False, 6)
    return most


def test_a_budget_holds_when_the_admission_policy_goes():
    assert most_pods_when_the_policy_goes_after_one_gate() == 6


def test_it_would_not_if_only_open_pods_were_charged(monkeypatch):
    monkeypatch.setattr(LabelledJob, "charge", GatedJob.charge)

    assert most_pods_when_the_policy_goes_after_one_gate() > 6


def test_with_no_gate_it_drains_by_time_and_trusts_the_gate_again_when_one_appears():
    world, tenant, job = busy()
    job.has_policy = False

    limit(tenant, 2)
    world.run(60)
    assert (job.size, job.labelled) == (2, False)
    assert protection(tenant)[0] == "timed"
    assert "came without the gate" in protection(tenant)[1]

    job.has_policy, job.depth = True, 3
    world.run(30)
    assert protection(tenant)[0] == "autoGate"


def test_gated_pods_that_cannot_be_given_up_are_let_through():
    world, tenant, job = busy(duration=1)
    limit(tenant, 2)
    assert any(world.run(1) and job.gates().shut for _ in range(10))
    job.has_policy = False

    world.run(90)

    assert (job.size, job.labelled, job.gates().shut) == (2, False, ())


def test_a_label_that_is_refused_means_the_timed_drain_and_is_tried_again_ever_less_often():
    world, tenant, job = busy(duration=600)
    job.refusal = "denied by policy no-labels"

    limit(tenant, 2)
    world.run(300)
    assert protection(tenant)[0] == "timed"
    assert "denied by policy no-labels" in protection(tenant)[1]
    assert 3 <= job.labellings <= 6

    world.run(400)
    assert job.size == 2


def test_a_label_that_never_stays_is_a_warning_and_the_job_shrinks_all_the_same():
    world, tenant, job = busy()
    limit(tenant, 2)
    warnings, apply = set(), job.apply

    def reverting(action):
        update, job.labelled = apply(action), False
        return update

    job.apply = reverting
    for _ in range(60):
        warnings |= {each.reason for each in world.run(1) and tenant.decision.conditions}

    assert (warnings, job.size, job.removed_busy) == ({Reason.CONTESTED}, 2, 0)
    assert job.labellings <= 6


def test_places_that_no_pod_takes_are_given_up():
    world, tenant, job = busy(size=3, duration=600)
    job.faults.add("refused")
    limit(tenant, 8)
    world.run(3)
    assert job.size == 8

    limit(tenant, 3)
    world.run(15)

    assert (job.size, job.labelled) == (3, False)
