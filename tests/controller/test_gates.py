"""Jobs with our scheduling gate, and what others' gates and writes do, on the real Job controller."""

import random

import pytest

from autoscaler.core.ways.gated.model import GATE
from tests.support import consistently, eventually, job
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import losses, pods_of, wait_for_event


def gated_job(**spec):
    return job("work", **{"completions": 50, "pod_spec": gated_by(), **spec})


def open_and_gated(api):
    gated = [GATE in str(pod["spec"].get("schedulingGates")) for pod in api.pods("work")]
    return gated.count(False), gated.count(True)


async def test_only_wanted_pods_start_and_the_others_are_given_up(api, node, gauges, controller):
    gauges.set("depth", 2)
    await gauges.visible()
    api.create(gated_job(parallelism=6))
    await pods_of(api, "work", 6)
    apply_policy(api, quick_policy("work", "depth"))

    await eventually(lambda: (open_and_gated(api), api.parallelism("work")), equals=((2, 0), 2))
    gauges.set("depth", 5)
    await eventually(lambda: open_and_gated(api), equals=(5, 0))

    assert sum(pod.bound is not None for pod in node.ledger.pods) <= 5
    assert not any(pod.removed_after_start for pod in node.ledger.pods)
    assert await losses(controller) == (0, 0)


@pytest.mark.parametrize("spec", [{}, {"completionMode": "Indexed"}], ids=["plain", "indexed"])
async def test_a_busy_job_shrinks_without_loss_and_runs_one_pod_for_each_item(
    spec, api, node, queue, controller
):
    chance = random.Random(1)
    node.run({"app": "work"}, queue, one_item=True, startup=0.2)
    for _ in range(30):
        queue.put(chance.uniform(0.3, 1.5))
    api.create(gated_job(parallelism=0, completions=30, **spec))
    policy = quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=8)
    apply_policy(api, policy)
    await eventually(lambda: len(node.ledger.finished) >= 4)

    apply_policy(api, policy | {"max": 2})
    await eventually(lambda: api.parallelism("work") <= 2)
    apply_policy(api, policy)

    await eventually(lambda: "Complete" in api.conditions("jobs/work"), timeout=60)
    assert not node.ledger.disturbed
    assert sum(pod.bound is not None for pod in node.ledger.pods) == 30


@pytest.mark.parametrize(
    ("annotations", "fields", "reason"),
    [
        ({"batch-autoscaler/paused": "true"}, {}, "Paused"),
        ({}, {"dryRun": True}, "Draining"),
        ({}, {"queue": {"depth": "absent"}}, "NoSeries"),
        ({}, {"max": "many"}, "InvalidPolicy"),
    ],
    ids=["paused", "dry run", "no data", "broken from the start"],
)
async def test_a_job_that_we_do_not_size_runs_at_its_parallelism(
    annotations, fields, reason, api, manual_node, gauges, controller
):
    gauges.set("depth", 0)
    api.create(gated_job(parallelism=3, annotations=annotations))
    apply_policy(api, quick_policy("work", "depth") | fields)
    await eventually(lambda: open_and_gated(api), equals=(3, 0))

    manual_node.finish(*api.pod_names("work")[:2])

    await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"), equals=2)
    await eventually(lambda: open_and_gated(api), equals=(3, 0))
    assert api.parallelism("work") == 3
    await eventually(lambda: controller.reason("work"), equals=reason)


async def test_a_policy_that_is_no_yaml_still_keeps_gated_jobs_running(api, controller):
    api.create(gated_job(parallelism=2))
    apply_policy(api, "target: {kind: Job\n")

    await eventually(lambda: open_and_gated(api), equals=(2, 0))


async def test_a_controller_in_dry_run_opens_no_gate(api, gauges, controllers):
    gauges.set("depth", 3)
    api.create(gated_job(parallelism=3))
    apply_policy(api, quick_policy("work", "depth"))
    controller = await controllers.start(dry_run=True)

    await eventually(lambda: controller.metric("gated_pods"), equals=3)
    await consistently(lambda: open_and_gated(api), equals=(0, 3), duration=1.5)
    assert await controller.metric("current_workers") == 0
    assert (await controller.target("work"))["workers"]["gated"] == 3
    assert "Unschedulable" not in await controller.conditions("work")


async def test_a_work_queue_job_ends_though_pods_were_still_gated(api, node, queue, controllers):
    node.run({"app": "work"}, queue, exit_when_empty=True)
    api.create(gated_job(parallelism=3, completions=None))
    first, *_ = await pods_of(api, "work", 3)
    api.patch(f"pods/{first}", {"spec": {"schedulingGates": []}})
    await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"), equals=1)
    apply_policy(api, quick_policy("work", queue.depth_query))

    await controllers.start()

    await eventually(lambda: "Complete" in api.conditions("jobs/work"))


async def test_our_gate_opens_after_others_which_are_not_taken_for_a_lack_of_nodes(
    api, node, gauges, controller
):
    gauges.set("depth", 2)
    api.create(gated_job(pod_spec={"schedulingGates": [{"name": "example.com/hold"}, {"name": GATE}]}))
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: open_and_gated(api), equals=(0, 2))
    gauges.set("depth", 4)
    *_, last = await pods_of(api, "work", 4)

    api.patch(f"pods/{last}", {"spec": {"schedulingGates": [{"name": GATE}]}})

    await eventually(lambda: controller.metric("ready_workers"), equals=1)
    assert open_and_gated(api) == (1, 3)
    assert await controller.conditions("work") == set()


async def test_losing_the_policy_is_a_warning(api, gauges, controller):
    gauges.set("depth", 1)
    api.create(gated_job())
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: open_and_gated(api), equals=(1, 0))

    api.delete("configmaps/scaling")

    assert (await wait_for_event(api, "work", "LeftGated"))["type"] == "Warning"


@pytest.mark.parametrize("pod_spec", [gated_by(), {}], ids=["gated", "timed"])
async def test_another_writers_shrink_is_named(pod_spec, api, node, gauges, controller):
    gauges.set("depth", 3)
    api.create(gated_job(parallelism=3, pod_spec=pod_spec))
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: controller.metric("ready_workers"), equals=3)

    api.patch("jobs/work", {"spec": {"parallelism": 0}})

    event = await wait_for_event(api, "work", "ShrunkByAnotherWriter")
    assert (event["type"], "parallelism from 3 to 0" in event["message"]) == ("Warning", True)
    assert await losses(controller) == (0, 0)


@pytest.mark.parametrize("is_gated", [True, False], ids=["gains the gate", "loses it"])
async def test_a_suspended_job_may_gain_or_lose_the_gate(is_gated, api, node, gauges, controller):
    gauges.set("depth", 3)
    await gauges.visible()
    api.create(
        job("work", completions=50, parallelism=2, suspend=True, pod_spec=None if is_gated else gated_by())
    )
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: controller.reason("work"), equals="Suspended")

    gates = gated_by()["schedulingGates"] if is_gated else None
    api.patch("jobs/work", {"spec": {"template": {"spec": {"schedulingGates": gates}}}})
    api.patch("jobs/work", {"spec": {"suspend": False}})

    await eventually(lambda: open_and_gated(api), equals=(3, 0))
    event = await wait_for_event(api, "work", "ProtectionChanged")
    assert event["message"].endswith("a gated Job" if is_gated else "a Job without the gate")
