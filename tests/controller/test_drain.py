"""Modes drain and immediate on Jobs, and the count of the pods that a shrink removed."""

import asyncio
import random

import pytest

from tests.rigs import Proxy, faults
from tests.support import eventually, job
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import event_reasons, losses, pods_of, wait_for_calm, wait_for_event


async def show_the_lag(api, manual_node, pod):
    """A pod that gets ready in a calm Job shows how late the Job controller is."""
    await wait_for_calm(api, "work", api.pod_names("work"))
    ready = api.get("jobs/work")["status"]["ready"]
    await asyncio.to_thread(manual_node.ready, pod)
    await eventually(lambda: api.get("jobs/work")["status"]["ready"], equals=ready + 1)


async def test_drain_keeps_started_pods_and_gives_up_each_place_as_its_pod_finishes(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 0)
    api.create(job("work", parallelism=6, completions=50))
    *refused, bound, first, second, third = await pods_of(api, "work", 6)
    manual_node.refuse(*refused)
    manual_node.bind(bound)
    manual_node.ready(first, second)
    manual_node.prepare(third)
    apply_policy(api, quick_policy("work", "depth"))

    await eventually(lambda: api.parallelism("work"), equals=4)
    await pods_of(api, "work", 4)
    await eventually(lambda: controller.reason("work"), equals="Draining")
    assert api.pod_names("work") == [bound, first, second, third]
    target = await controller.target("work")
    assert target["reason"] == "Draining"
    assert "only drain keeps 4" in target["message"]

    await show_the_lag(api, manual_node, third)
    # A stalled machine may miss a step, which costs time and no work. So finish whatever there is.
    done, replaced = [], []
    while api.parallelism("work") and len(replaced) < 10:
        before = await pods_of(api, "work", api.parallelism("work"))
        await asyncio.to_thread(manual_node.bind, *before)
        ending = before if done else [first]
        await wait_for_calm(api, "work", before)
        await asyncio.to_thread(manual_node.finish, *ending)
        done += ending
        await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"), equals=len(done))
        replaced += set(api.pod_names("work")) - set(before)

    assert api.parallelism("work") == 0
    assert len(replaced) < len(done)
    assert not any(pod.removed_after_start for pod in manual_node.ledger.pods)
    assert await losses(controller) == (0, 0)
    await eventually(lambda: controller.reason("work"), equals="Parked")


async def test_a_busy_job_drains_without_loss_and_completes(api, node, queue, controller):
    chance = random.Random(1)
    node.run({"app": "work"}, queue, one_item=True, startup=1.0)
    for _ in range(30):
        queue.put(chance.uniform(0.5, 2))
    api.create(job("work", parallelism=0, completions=30))
    policy = quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=8)
    apply_policy(api, policy)
    await eventually(lambda: len(node.ledger.finished) >= 4)

    apply_policy(api, policy | {"max": 3})
    await eventually(lambda: api.parallelism("work") <= 3)
    apply_policy(api, policy)

    await eventually(lambda: "Complete" in api.conditions("jobs/work"), timeout=60)
    assert any(line["reason"] == "Draining" for line in controller.logs("scaled"))
    assert not node.ledger.disturbed


async def test_immediate_counts_the_started_pods_that_it_removed_and_no_others(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 6)
    api.create(job("work", parallelism=6, completions=50))
    _unscheduled, *started = await pods_of(api, "work", 6)
    manual_node.ready(*started)
    apply_policy(api, quick_policy("work", "depth", mode="immediate"))
    await eventually(lambda: controller.metric("ready_workers"), equals=5)
    await eventually(lambda: api.get("jobs/work")["status"].get("ready"), equals=5)

    gauges.set("depth", 3)
    left = await pods_of(api, "work", 3)
    await eventually(lambda: losses(controller), equals=(2, 2))
    api.delete(f"pods/{left[0]}")

    await eventually(lambda: controller.metric("ready_workers"), equals=2)
    assert await losses(controller) == (2, 2)
    await wait_for_event(api, "work", "ScaledDown")
    assert "WorkInterrupted" not in event_reasons(api, "work")


async def test_a_pod_that_a_user_deletes_during_a_drain_is_not_put_down_to_us(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 0)
    api.post("resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "2"}}})
    await eventually(lambda: api.get("resourcequotas/q")["status"].get("used"))
    api.create(job("work", parallelism=9, completions=50))
    names = await pods_of(api, "work", 2)
    manual_node.ready(*names)
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: api.parallelism("work"), equals=2)

    api.delete(f"pods/{names[0]}")

    await eventually(lambda: controller.metric("ready_workers"), equals=1)
    assert await losses(controller) == (0, 0)
    assert names[1] in api.pod_names("work")


@pytest.fixture
def delay_pods(sandbox, api_proxy):
    """Makes the Job controller see pods late."""
    sandbox.kubernetes.kill_controller_manager()
    sandbox.kubernetes.start_controller_manager(via=api_proxy.url)
    yield lambda seconds: api_proxy.inject(faults.DelayWatch(seconds), path="/pods$")
    sandbox.kubernetes.kill_controller_manager()
    sandbox.kubernetes.start_controller_manager()


async def test_a_sudden_lag_costs_one_pod_which_is_reported_and_then_allowed_for(
    delay_pods, api, manual_node, gauges, controller
):
    def succeeded():
        return api.get("jobs/work")["status"].get("succeeded", 0)

    gauges.set("depth", 0)
    api.create(job("work", parallelism=5, completions=50))
    names = await pods_of(api, "work", 5)
    manual_node.ready(*names[1:])
    manual_node.prepare(names[0])
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: controller.reason("work"), equals="Draining")
    await show_the_lag(api, manual_node, names[0])
    for name, year in zip(names, range(2001, 2006), strict=True):  # The last is the first to be removed.
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"{year}-01-01T00:00:00Z"}
        api.patch(f"pods/{name}/status", {"status": {"conditions": [ready]}})
    await wait_for_calm(api, "work", names)

    delay_pods(3)
    await asyncio.to_thread(manual_node.finish, names[0])

    event = await wait_for_event(api, "work", "WorkInterrupted")
    assert (event["type"], names[-1] in event["message"]) == ("Warning", True)
    await asyncio.to_thread(manual_node.finish, names[1])
    await eventually(succeeded, equals=2)
    assert await controller.metric("job_controller_lag_seconds") > 1.9
    assert await losses(controller) == (1, 1)
    assert [pod.name for pod in manual_node.ledger.pods if pod.removed_after_start] == names[-1:]


async def test_after_a_broken_watch_no_step_is_taken_until_the_job_controller_has_seen_a_pod(
    delay_pods, sandbox, api, manual_node, gauges, controllers, chart_account
):
    gauges.set("depth", 0)
    api.create(job("work", parallelism=5, completions=50))
    names = await pods_of(api, "work", 5)
    manual_node.ready(*names)
    apply_policy(api, quick_policy("work", "depth"))
    with Proxy.before_api_server(sandbox) as ours:
        controller = await controllers.start(
            kubeconfig=chart_account.kubeconfig(api.namespace, server=ours.url)
        )
        await eventually(lambda: controller.reason("work"), equals="Draining")
        await wait_for_calm(api, "work", names)

        # Our watch is back at once, and the Job controller's is as good as away.
        delay_pods(3)
        await eventually(lambda: ours.break_watches(faults.Reset(), path="/pods$"))
        await eventually(lambda: controller.logs("watch failed"))
        await wait_for_calm(api, "work", names)
        await asyncio.to_thread(manual_node.finish, *names[:2])

        await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"), equals=2)
        assert not any(pod.removed_after_start for pod in manual_node.ledger.pods)
        assert await losses(controller) == (0, 0)
