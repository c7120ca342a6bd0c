"""When a queue is decided, and what the wall clock has to do with it."""

import pytest

from autoscaler import kube
from autoscaler.controller.cluster.pod_set import PodSet
from autoscaler.controller.policies.namespace import Namespace
from autoscaler.controller.reconcile.reconciler import Reconciler
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.status import target_status
from tests.support.policies import quick_policy

EVERY_JOB = {"kind": "Job", "selector": "!absent"}
DONE = {"conditions": [{"type": "Complete", "status": "True"}], "active": 0, "ready": 0}


@pytest.mark.parametrize("jobs", [2, 18, 21, 40])
@pytest.mark.parametrize("deleted", [False, True], ids=["kept", "deleted"])
async def test_items_that_a_finished_job_took_start_no_pods(rig, jobs, deleted):
    rig.busy_job(8, "done")
    rig.job("done", spec={"completions": 8})
    for number in range(jobs - 1):
        rig.job(f"idle{number}", spec={"parallelism": 0})
    rig.values["busy"] = 8
    await rig.start(quick_policy("", "depth", target=EVERY_JOB, queue={"inFlight": "busy"}, tolerance=0))
    rig.pod("done-0")
    rig.sampled_at = rig.clock.now() - 15
    await rig.advance(2)
    rig.mark()

    for number in range(8):
        rig.pod(f"done-{number}", "Succeeded", tracked=False)
    rig.job("done", status=DONE | {"succeeded": 8})
    await rig.advance(0.1)
    if deleted:
        rig.delete(kube.JOBS, "done")
    for _ in range(20):
        rig.job("idle0", annotations={"batch-autoscaler/deadline": "soon"})
        rig.job("idle0", annotations={})
        await rig.advance(0.1)

    assert rig.writes == []
    assert sum(rig.report(f"idle{n}").decision.reason is Reason.ITEMS_TAKEN for n in range(jobs - 1)) > 0


@pytest.mark.parametrize("step", [-3600, 3600])
async def test_many_jobs_on_a_queue_follow_it_whatever_the_wall_clock_does(rig, step):
    for number in range(25):
        rig.job(f"job{number}", spec={"parallelism": 0})
    await rig.start(quick_policy("", "depth", target=EVERY_JOB))

    rig.clock.offset += step
    rig.values["depth"] = 25
    await rig.advance(1.01)

    assert [rig.size(f"job{number}") for number in range(25)] == [1] * 25


@pytest.mark.parametrize("step", [-3600, 0, 3600])
async def test_a_stabilisation_window_lasts_its_time_whatever_the_wall_clock_does(rig, step):
    rig.busy_job(5)
    rig.mark()
    await rig.start(
        quick_policy("work", "depth", scaleDown={"stabilize": "30m", "mode": "immediate"}, interval="30s")
    )

    rig.clock.offset += step
    await rig.advance(1799)
    assert rig.writes == []
    await rig.advance(31)
    assert rig.size() == 0


async def test_a_schedule_and_the_status_follow_the_wall_clock(rig):
    rig.job(spec={"parallelism": 0})
    rig.clock.offset -= (rig.clock.now() + rig.clock.offset) % 86400  # Midnight.
    window = {"cron": "0 1 * * *", "duration": "1h", "min": 3}
    await rig.start(quick_policy("work", "depth", schedule=[window]))
    assert rig.size() == 0

    rig.clock.offset += 3600
    await rig.advance(1.01)

    assert rig.size() == 3
    status = target_status(rig.report("work"), with_decisions=True)
    for time in (status.decisions[-1].time, status.queue.sampled_at + 15):
        assert time % 86400 == pytest.approx(3600, abs=1.1)


async def test_a_deadline_that_the_queries_cannot_support_warns_and_leaves_the_goal_in_force(rig):
    rig.busy_job(20, annotations={"batch-autoscaler/deadline": "2040-01-01T00:00:00Z"})
    rig.job(spec={"completions": None})

    await rig.start(quick_policy("work", "depth", mode="immediate"))

    assert rig.size() == 1
    [warning] = [text for reason, text in rig.events if reason == "GoalUnsupported"]
    assert "annotation is ignored" in warning
    assert "queue.inFlight" in warning


async def test_a_quiet_queue_is_not_decided_again(rig):
    rig.busy_job(3)
    rig.values["depth"] = 3
    await rig.start(quick_policy("work", "depth"))
    await rig.advance(40)  # Until a sample is from after the pods' warm-up.
    decision = rig.report("work").decision

    await rig.advance(600)

    assert rig.report("work").decision is decision


async def test_a_budget_waits_for_the_demands_of_one_tick_and_divides_them_fairly(rig):
    for name in ("a", "b"):
        rig.job(name, spec={"parallelism": 0})
        await rig.start(quick_policy(name, "depth", budget={"name": "pool"}), name)
    await rig.advance(3)
    rig.values["depth"] = 20

    await rig.advance(1.2)

    assert sorted(write[1:] for write in rig.writes) == [("a", 5), ("b", 5)]
    assert rig.budgets.named("pool").report().used == 10


async def test_a_deleted_jobs_pods_hold_their_units_until_they_are_gone(rig):
    rig.busy_job(10, "a")
    rig.job("b", spec={"parallelism": 0})
    rig.values["depth"] = 20
    await rig.start(quick_policy("a", "depth", budget={"name": "pool"}), "a")
    await rig.start(quick_policy("b", "depth", budget={"name": "pool", "priority": -1}), "b")

    rig.delete(kube.JOBS, "a")
    for number in range(10):
        rig.pod(f"a-{number}", deletionTimestamp="2030-01-01T00:00:00Z")
    await rig.advance(100)
    assert rig.size("b") == 0
    for number in range(4):
        rig.delete(kube.PODS, f"a-{number}")
    await rig.advance(0.6)

    assert rig.size("b") == 4


@pytest.mark.parametrize(
    ("part", "method"),
    [(PodSet, "update"), (Reconciler, "reconcile"), (Reconciler, "tick"), (Namespace, "_open_watches")],
    ids=["watch", "pass", "task", "timer"],
)
async def test_a_bug_in_any_callback_is_logged_and_counted_and_stops_nothing_else(
    rig, monkeypatch, part, method
):
    rig.busy_job(1)
    working, calls = getattr(part, method), []

    def failing_once(*args):
        calls.append(args)
        return working(*args) if len(calls) > 1 else 1 / 0

    monkeypatch.setattr(part, method, failing_once)
    await rig.start(quick_policy("work", "depth"))
    rig.values["depth"] = 4
    await rig.start(quick_policy("work", "depth", max=3, mode="immediate"))
    await rig.advance(2)

    assert rig.size() == 3
    assert rig.metrics.registry.get_sample_value("batch_autoscaler_errors_total", {"source": "internal"}) == 1
    assert rig.log.getvalue().count("internal error") == 1
    assert "ZeroDivisionError" in rig.log.getvalue()
    rig.log.truncate(0)
