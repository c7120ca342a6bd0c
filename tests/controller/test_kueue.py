"""Jobs that need Kueue's admission, on the real API server and Job controller, with a stand-in for Kueue."""

import random

import pytest

from autoscaler.core.ways import quota
from tests.support import consistently, cronjob, eventually, job
from tests.support.kueue import QUEUE_LABEL, Kueue, elastic, queued
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import pods_of, wait_for_event

READY_TIMEOUT = 15.0
# For the steps that are not admitted.
SEARCH = 120.0

with_and_without_our_gate = pytest.mark.parametrize("is_gated", [False, True], ids=["timed", "gated"])


@pytest.fixture
def kueue(sandbox, namespace, monkeypatch):
    monkeypatch.setattr(quota, "ADMITTED_WITHIN", 2.0)
    with Kueue(sandbox, namespace, READY_TIMEOUT) as running:
        yield running


def add_elastic_job(api, is_gated, queue="team", **spec):
    spec = {"parallelism": 0, "completions": 1000, "pod_spec": gated_by() if is_gated else None, **spec}
    api.create(elastic(job("work", **spec), queue))


def running(api, app="work"):
    return sum(pod["status"]["phase"] == "Running" for pod in api.pods(app))


async def waits_with(api, controller, pods):
    """That many run, and one more is asked for."""

    async def state():
        return running(api), api.parallelism("work"), await controller.reason("work")

    await eventually(state, equals=(pods, pods + 1, "WaitingForQuota"), timeout=SEARCH, interval=0.25)


@with_and_without_our_gate
async def test_an_elastic_job_fills_its_quota_follows_it_up_and_shrinks_without_loss(
    is_gated, api, node, queue, kueue, gauges, controller
):
    kueue.set_quota("team", 10)
    node.run({"app": "work"}, queue, one_item=True)
    gauges.set("depth", 3)
    add_elastic_job(api, is_gated)
    apply_policy(api, quick_policy("work", "depth", max=40))
    await eventually(lambda: (running(api), api.parallelism("work")), equals=(3, 3))
    assert await controller.conditions("work") == set()

    gauges.set("depth", 400)
    await waits_with(api, controller, 10)
    event = await wait_for_event(api, "work", "WaitingForQuota")
    assert (event["type"], "queue team" in event["message"]) == ("Warning", True)
    assert await controller.conditions("work") == {"WaitingForQuota"}
    assert node.ledger.peak() == 10

    kueue.set_quota("team", 16)
    await waits_with(api, controller, 16)

    gauges.set("depth", 0)
    await eventually(lambda: (api.parallelism("work"), len(api.pods("work"))), equals=(16, 16))
    assert await controller.conditions("work") == set()
    assert not any(pod.removed_after_start for pod in node.ledger.pods)
    # The timed drain may let a successor start, which needs an item before it can end.
    for number in range(500):
        queue.put(1 + number % 16 / 3)
    await eventually(lambda: (api.parallelism("work"), api.pods("work")), equals=(0, []), timeout=SEARCH)
    assert (node.ledger.disturbed, kueue.timed_out()) == ([], [])


@with_and_without_our_gate
async def test_a_job_whose_pods_come_and_go_finds_its_quota(is_gated, api, node, queue, kueue, controller):
    chance = random.Random(1)
    kueue.set_quota("team", 6)
    node.run({"app": "work"}, queue, one_item=True)
    for _ in range(400):
        queue.put(chance.uniform(2, 5))
    add_elastic_job(api, is_gated)
    apply_policy(api, quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}))

    await waits_with(api, controller, 6)

    before = queue.finished
    await eventually(lambda: queue.finished >= before + 12, timeout=SEARCH)
    assert (node.ledger.peak(), kueue.timed_out()) == (6, [])
    if is_gated:
        assert not node.ledger.disturbed


@with_and_without_our_gate
async def test_a_step_that_waits_does_not_get_slow_starters_evicted(
    is_gated, api, node, queue, kueue, gauges, controller
):
    kueue.set_quota("team", 2)
    node.run({"app": "work"}, queue, startup=6)
    gauges.set("depth", 2)
    add_elastic_job(api, is_gated)
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: node.ledger.peak(), equals=2)

    gauges.set("depth", 3)

    await waits_with(api, controller, 2)
    await consistently(lambda: running(api), equals=2, duration=READY_TIMEOUT + 3, interval=0.5)
    assert kueue.timed_out() == []


async def test_pods_behind_our_gate_do_not_get_a_job_evicted(api, node, kueue, gauges, controller):
    kueue.set_quota("team", 10)
    gauges.set("depth", 2)
    await gauges.visible()
    add_elastic_job(api, True, parallelism=8)
    await pods_of(api, "work", 8)

    apply_policy(api, quick_policy("work", "depth"))

    await eventually(lambda: (running(api), api.parallelism("work")), equals=(2, 2))
    await consistently(lambda: running(api), equals=2, duration=READY_TIMEOUT + 3, interval=0.5)
    assert (kueue.timed_out(), node.ledger.peak()) == ([], 2)


@with_and_without_our_gate
async def test_an_elastic_job_that_kueue_keeps_suspended_names_its_queue_and_shrinks_to_fit(
    is_gated, api, node, kueue, gauges, controller
):
    gauges.set("depth", 8)
    add_elastic_job(api, is_gated, "teem", parallelism=8)
    apply_policy(api, quick_policy("work", "depth"))
    await waits_with(api, controller, 0)
    assert "queue teem" in (await controller.target("work"))["message"]

    kueue.set_quota("teem", 1)
    await waits_with(api, controller, 1)


@pytest.mark.parametrize("depth", [4, 5], ids=["it is suspended", "a step waits, and it runs on"])
async def test_an_evicted_job_shrinks_until_it_fits_again(depth, api, node, queue, kueue, gauges, controller):
    kueue.set_quota("team", 4)
    node.run({"app": "work"}, queue, one_item=True)
    gauges.set("depth", depth)
    await gauges.visible()
    add_elastic_job(api, True, parallelism=4)
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: (running(api), len(api.pods("work"))), equals=(4, depth))
    if depth > 4:
        await waits_with(api, controller, 4)

    kueue.set_quota("team", 2)
    kueue.preempt("work")
    if depth > 4:
        queue.put(0.5, count=4)

    await waits_with(api, controller, 2)


def launch_into(api, chart_account, queue):
    chart_account.allow_launching(api)
    template = cronjob("work", parallelism=None)
    template["spec"]["suspend"] = True
    queued(template["spec"]["jobTemplate"], queue)
    api.create(template)
    target = {"kind": "CronJob", "name": "work", "launch": True}
    apply_policy(api, quick_policy("work", "depth", target=target, max=40))


def waiting_jobs(api):
    specs = [each["spec"] for each in api.list("jobs")]
    return sum(spec["suspend"] and spec["parallelism"] > 0 for spec in specs)


async def launched_wait_with(api, controller, pods, waiting):
    async def state():
        return running(api), waiting_jobs(api), await controller.reason("work")

    await eventually(state, equals=(pods, waiting, "WaitingForQuota"), timeout=SEARCH, interval=0.25)


async def test_launched_jobs_fill_their_quota_with_a_few_queued_and_follow_it_up(
    api, node, kueue, gauges, chart_account, controller
):
    kueue.set_quota("team", 10)
    gauges.set("depth", 3)
    launch_into(api, chart_account, "team")
    await eventually(lambda: running(api), equals=3)

    gauges.set("depth", 400)
    await launched_wait_with(api, controller, 10, 3)
    assert (await wait_for_event(api, "work", "WaitingForQuota"))["type"] == "Warning"

    kueue.set_quota("team", 16)
    await launched_wait_with(api, controller, 16, 4)
    assert (len(api.list("jobs")), node.ledger.peak()) == (20, 16)


async def test_a_misspelt_queue_is_named_and_its_jobs_are_withdrawn_once_it_is_mended(
    api, node, kueue, gauges, chart_account, controller
):
    kueue.set_quota("team", 5)
    gauges.set("depth", 400)
    launch_into(api, chart_account, "teem")
    await launched_wait_with(api, controller, 0, 3)
    event = await wait_for_event(api, "work", "WaitingForQuota")
    assert (event["type"], "queue teem" in event["message"]) == ("Warning", True)
    misspelt = [each["metadata"]["name"] for each in api.list("jobs")]

    api.patch("cronjobs/work", {"spec": {"jobTemplate": {"metadata": {"labels": {QUEUE_LABEL: "team"}}}}})

    await launched_wait_with(api, controller, 5, 3)
    assert [api.parallelism(name) for name in misspelt] == [0, 0, 0]

    kueue.set_quota("teem", 5)  # They are admitted after all, and end without a pod.
    await eventually(
        lambda: all("Failed" in api.conditions(f"jobs/{name}") for name in misspelt), timeout=SEARCH
    )
    assert len(node.ledger.pods) == 5
    assert await controller.conditions("work") == {"WaitingForQuota"}
