"""Work keeps moving: whatever goes wrong, no limit is passed, nothing is lost, and no stall is silent."""

import pytest

from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.gated import way as gated
from autoscaler.core.ways.launched import brake, obstacles
from tests.core.world.loop import Tenant, World
from tests.core.world.stories import ON_DEMAND, play, world_of

SEEDS = [*range(40), *ON_DEMAND]
# The watchdog's longest patience, the slowest scrape, a tick and the longest stabilisation.
SILENT_AT_MOST = 360 + 30 + 5 + 20


class Checks:
    """What must hold in every second."""

    def __init__(self):
        self._told_or_moving_at = {}
        self._budget_is_ours = True

    def __call__(self, world):
        for tenant in world.tenants:
            workload = tenant.workload
            # Kubernetes itself replaces a pod that is terminating.
            pods = [
                pod
                for pod in workload.holding
                if pod.is_active or (pod.busy_until and tenant.way == "launched")
            ]
            assert len(pods) <= tenant.policy.max, "max is passed"
            assert not workload.removed_busy, "a started pod is removed"
            warnings = {each.reason for each in tenant.decision.conditions} - {Reason.PARKED}
            assert Reason.WORKERS_EXITING not in warnings, "healthy workers are braked"
            working = any(pod.busy_until for pod in workload.pods)
            if warnings or working or not workload.depth or tenant.loses:  # A failed write has its Warning.
                self._told_or_moving_at[tenant] = world.now
            silence = world.now - self._told_or_moving_at.setdefault(tenant, world.now)
            assert silence <= SILENT_AT_MOST, f"a silent stall: {tenant.decision.message}"
            # Whoever resumes a Job without the gate starts all its pods.
            self._budget_is_ours &= not (
                tenant.way.startswith("on demand") and "suspended" in workload.faults
            )
        if world.budget and self._budget_is_ours:
            pods = [pod for each in world.tenants for pod in each.workload.holding if pod.is_active]
            assert len(pods) <= world.budget, "the budget is passed"


def finishes(world, checks, within):
    for _ in range(within):
        checks(world.run(1))
        if not any(t.workload.depth or any(p.busy_until for p in t.workload.pods) for t in world.tenants):
            return True
    return False


@pytest.mark.parametrize("seed", SEEDS)
def test_work_finishes_once_the_faults_end(seed):
    check_story(seed)


def check_story(seed):
    world, checks = world_of(seed).run(1), Checks()
    play(world, seed, checks)
    if not finishes(world, checks, within=1800):
        # Only a launched Job that never ran is withdrawn. Any other stuck pod is for a person to delete.
        for tenant in world.tenants:
            assert not tenant.workload.depth or tenant.decision.conditions, tenant.decision.message
            for pod in tenant.workload.active:
                if pod.exit or (pod.fault == "stuck" and tenant.way != "launched"):
                    tenant.workload.terminate(pod)
        assert finishes(world, checks, within=900), [each.decision.message for each in world.tenants]


def without_rule_for_failed_pods(patch):
    patch.setattr(gated, "_only_lingering_pods_remain", lambda *_: False)


def with_a_brake_that_needs_the_depth_to_move(patch):
    usual = brake._is_in_vain
    patch.setattr(
        brake, "_is_in_vain", lambda end, q: usual(end, q) or bool(q and q.depth and not q.in_flight)
    )


def without_withdrawals(patch):
    patch.setattr(obstacles, "overdue_jobs", lambda *_: [])
    patch.setattr(obstacles, "jobs_in_the_way", lambda *_: [])


@pytest.mark.parametrize(
    ("harm", "seed", "finding"),
    [
        (without_rule_for_failed_pods, 3, "none has started"),
        (with_a_brake_that_needs_the_depth_to_move, 49, "healthy workers are braked"),
        (without_withdrawals, 19, "have no pod"),
    ],
)
def test_the_stories_find_the_stall_when_a_rule_is_taken_out(monkeypatch, harm, seed, finding):
    check_story(seed)
    harm(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        check_story(seed)


def running(tenant):
    return sum(pod.running_since is not None for pod in tenant.workload.active)


def test_a_gated_job_goes_on_after_a_failed_pod_that_keeps_its_finalizer():
    tenant = Tenant("job", "gated, by index", max=8, duration=20)
    tenant.workload.depth = 8
    world = World(tenant).run(18)
    tenant.workload.fail_one()
    tenant.workload.depth = 0
    world.run(200).restart()
    tenant.workload.depth = 500
    assert max(running(tenant) for _ in range(40) if world.run(1)) == 8


def test_workers_that_keep_up_with_a_topped_up_queue_are_not_braked():
    tenant = Tenant("stream", "launched", in_flight=False, max=20)
    tenant.topped_up_to = 1000
    World(tenant).run(600)
    assert tenant.workload.done > 0.95 * 20 * 600 / 13
    assert not tenant.decision.conditions


@pytest.mark.parametrize("most", [1, 5])
def test_launching_resumes_when_a_template_whose_pods_were_refused_is_mended(most):
    tenant = Tenant("stream", "launched", max=most)
    tenant.workload.depth, tenant.workload.faults = 5, {"refused"}
    world = World(tenant).run(20)
    assert tenant.decision.reason is Reason.PODS_NOT_CREATED
    tenant.workload.mend()
    world.run(100)
    assert tenant.workload.done == 5


@pytest.mark.parametrize("fault", ["refused", "stuck", "image", "suspended"])
def test_jobs_that_do_not_run_give_way_to_a_higher_priority(fault):
    low, high = (Tenant(f"p{n}", "launched", budget={"name": "pool", "priority": n}) for n in (0, 10))
    low.workload.depth, low.workload.faults = 50, {fault}
    world = World(low, high, budget=6).run(20)
    high.topped_up_to = 50
    assert max(running(high) for _ in range(360 if fault == "stuck" else 90) if world.run(1)) == 6
