"""Launching Jobs from a CronJob, on the real API server and Job controller."""

import math

import pytest

from autoscaler.controller.kinds import template
from autoscaler.controller.kinds.job_template import KEEP_FAILED, job_name
from tests.controller.test_failover import LONG, is_ready
from tests.rigs import faults
from tests.support import consistently, cronjob, eventually, job
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import event_reasons, wait_for_event

LABEL = "batch-autoscaler/template"


@pytest.fixture
def may_launch(chart_account, api):
    chart_account.allow_launching(api)


def launching(api, depth="depth", in_flight=None, **fields):
    policy = quick_policy("render", depth, queue=in_flight and {"inFlight": in_flight}, **fields)
    apply_policy(api, policy | {"target": {"kind": "CronJob", "name": "render", "launch": True}})


def add_template(api, **job_spec):
    manifest = cronjob("render", **{"parallelism": None} | job_spec)
    manifest["spec"]["suspend"] = True
    manifest["spec"]["jobTemplate"]["metadata"] = {"labels": {"team": "a"}, "annotations": {"note": "b"}}
    return api.create(manifest)


def set_image(api, image):
    pod = {"spec": {"containers": [{"name": "worker", "image": image}]}}
    api.patch("cronjobs/render", {"spec": {"jobTemplate": {"spec": {"template": pod}}}})


def launched(api):
    return api.list("jobs", labelSelector=f"{LABEL}=render")


async def settles_at(api, count, duration=2.5):
    await eventually(lambda: len(launched(api)), equals=count)
    await consistently(lambda: len(launched(api)), equals=count, duration=duration)


async def message(controller, reason):
    found = [each for each in (await controller.target("render"))["conditions"] if each["reason"] == reason]
    assert found
    return found[0]["message"]


async def test_each_item_of_each_burst_gets_one_job_and_the_cron_job_is_the_one_target(
    api, node, queue, gauges, may_launch, controller, monkeypatch
):
    await gauges.visible()  # The queue too, or its first reading gives a Warning.
    monkeypatch.setattr(template, "KEEP_SUCCEEDED", 3)
    node.run({"app": "render"}, queue, one_item=True)
    owner = add_template(api)
    launching(api, queue.depth_query, queue.in_flight_query, max=3)
    apply_policy(
        api, quick_policy("", "depth") | {"target": {"kind": "Job", "selector": "team=a"}}, key="z.yaml"
    )
    await eventually(lambda: controller.reason("render"), equals="QueueEmpty")

    queue.put(1.0, count=5)
    first, *_ = await eventually(lambda: launched(api))
    assert first["metadata"]["labels"] == {"team": "a", LABEL: "render"}
    assert first["metadata"]["annotations"]["note"] == "b"
    assert first["spec"]["backoffLimit"] == 0
    [reference] = first["metadata"]["ownerReferences"]
    assert (reference["uid"], reference["controller"]) == (owner["metadata"]["uid"], False)
    await eventually(lambda: queue.finished, equals=5)
    await eventually(lambda: launched(api), equals=[])

    set_image(api, "worker:2")
    queue.put(1.0, count=2)
    second, *_ = await eventually(lambda: launched(api))
    assert second["spec"]["template"]["spec"]["containers"][0]["image"] == "worker:2"
    assert second["metadata"]["name"] > first["metadata"]["name"]
    await eventually(lambda: queue.finished, equals=7)
    await eventually(lambda: controller.reason("render"), equals="QueueEmpty")

    assert (len(node.ledger.pods_of(app="render")), node.ledger.peak(app="render") <= 3) == (7, True)
    assert [(each["kind"], each["name"]) for each in (await controller.status())["targets"]] == [
        ("CronJob", "render")
    ]
    assert [await controller.metric(f"{name}_jobs_total") for name in ("launched", "failed")] == [7, 0]
    assert set(event_reasons(api, "render")) == {"ScaledUp"}


async def test_failing_workers_are_braked_until_the_template_changes_and_their_jobs_are_kept(
    api, node, queue, may_launch, controller
):
    node.teardown = 0
    node.run({"app": "render"}, queue, one_item=True)
    add_template(api)
    queue.put(math.inf, count=2)
    launching(api, queue.depth_query)

    async def crash_until_braked():
        for pod in node.ledger.pods_of(app="render"):
            if pod.started and not pod.exited:
                node.fail(pod.name)
        return await controller.reason("render")

    await eventually(crash_until_braked, equals="WorkersFailing", timeout=60)
    await wait_for_event(api, "render", "WorkersFailing")
    before = launched(api)
    assert {each["spec"]["ttlSecondsAfterFinished"] for each in before} == {KEEP_FAILED}

    set_image(api, "worker:mended")
    await eventually(lambda: controller.conditions("render"), equals=set(), timeout=8)
    # With depth alone, a Job that was launched just before the brake counts as busy only after its warm-up.
    await eventually(lambda: queue.in_flight, equals=2, timeout=60)
    assert await controller.metric("failed_jobs_total") >= 3


async def test_a_pod_that_cannot_start_is_reported_and_holds_up_no_mended_template(
    api, gauges, may_launch, controller
):
    gauges.set("depth", 1)
    add_template(api)
    launching(api, max=1)
    [pod] = await eventually(lambda: api.pod_names("render"))
    state = {"name": "worker", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    api.patch(f"pods/{pod}/status", {"status": {"containerStatuses": [state]}})
    assert "ImagePullBackOff" in await eventually(lambda: message(controller, "PodsFailing"))

    set_image(api, "worker:mended")
    await settles_at(api, 2)
    assert await controller.conditions("render") == set()


async def test_scheduled_jobs_count_and_pause_pin_and_dry_run_work(api, gauges, may_launch, controller):
    gauges.set("depth", 3)
    owner = add_template(api)["metadata"]
    scheduled = job("render-29000000")
    reference = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "render", "uid": owner["uid"]}
    scheduled["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    api.create(scheduled)
    launching(api, dryRun=True)
    await wait_for_event(api, "render", "DryRun")
    assert launched(api) == []

    launching(api)
    await settles_at(api, 2, duration=1.5)

    api.patch("cronjobs/render", {"metadata": {"annotations": {"batch-autoscaler/paused": "true"}}})
    await eventually(lambda: controller.reason("render"), equals="Paused")
    gauges.set("depth", 9)
    await gauges.visible()
    await settles_at(api, 2, duration=1.5)

    steering = {"batch-autoscaler/paused": None, "batch-autoscaler/pinned": "4"}
    api.patch("cronjobs/render", {"metadata": {"annotations": steering}})
    await settles_at(api, 3, duration=1.5)
    assert api.parallelism("render-29000000") == 1


async def test_lost_replies_a_slow_cache_a_stranger_and_a_restart_create_no_duplicate(
    api, gauges, may_launch, api_proxy, controllers, proxied_controller_kubeconfig
):
    gauges.set("depth", 4)
    add_template(api)
    launching(api)
    api_proxy.inject(faults.DelayWatch(3), path="/(jobs|pods)$")
    lost = api_proxy.inject(faults.LoseReply(), method="POST", path="/jobs$", times=2)
    first = await controllers.start(kubeconfig=proxied_controller_kubeconfig)
    await settles_at(api, 4, duration=4)
    assert lost.hits == 2

    newest = max(each["metadata"]["name"] for each in launched(api))
    api.create(job(job_name("render", int(newest[-10:], 16) + 1)))
    await first.stop()
    gauges.set("depth", 5)
    await controllers.start()
    await settles_at(api, 5)


async def test_a_new_leader_that_has_not_seen_the_last_launch_repeats_none(
    api, gauges, may_launch, api_proxy, controllers, proxied_controller_kubeconfig
):
    gauges.set("depth", 0)
    add_template(api)
    launching(api)
    leader = await controllers.start(leader_elect=True, lease_timings=LONG)
    await eventually(lambda: leader.logs("leading"))
    standby = await controllers.start(
        leader_elect=True, lease_timings=LONG, kubeconfig=proxied_controller_kubeconfig
    )
    await eventually(lambda: is_ready(standby))
    await eventually(lambda: api_proxy.open_watches("/jobs$"))
    api_proxy.inject(faults.DelayWatch(20), path="/(jobs|pods)$")

    gauges.set("depth", 3)
    await eventually(lambda: len(launched(api)), equals=3)
    await leader.stop()

    await eventually(lambda: standby.metric("desired_workers"), equals=3)
    await settles_at(api, 3)
    assert not [
        request for request in api_proxy.requests if (request.method, request.path[-5:]) == ("POST", "/jobs")
    ]


async def test_whatever_stops_a_launch_is_named_and_launching_resumes(
    api, gauges, chart_account, controllers, controller
):
    controllers.expect_forbidden = True
    gauges.set("depth", 2)
    add_template(api, parallelism=3)
    launching(api)
    assert "parallelism is 3" in await eventually(lambda: message(controller, "InvalidTemplate"))

    hard = {"count/jobs.batch": "1"}
    api.post("resourcequotas", {"metadata": {"name": "few"}, "spec": {"hard": hard}})
    await eventually(lambda: api.get("resourcequotas/few")["status"].get("hard"))
    api.patch("cronjobs/render", {"spec": {"jobTemplate": {"spec": {"parallelism": None}}}})
    assert "rbac.createJobs" in await eventually(lambda: message(controller, "WriteFailed"))

    async def blames_the_quota():
        text = await message(controller, "WriteFailed")
        return "exceeded quota: few" in text and "rbac" not in text

    chart_account.allow_launching(api)
    await eventually(blames_the_quota)
    api.delete("resourcequotas/few")
    await eventually(lambda: len(launched(api)), equals=2)
    await eventually(lambda: controller.conditions("render"), equals=set())


async def test_of_a_launching_and_a_resizing_policy_the_older_has_the_cron_job(
    api, gauges, may_launch, controller
):
    gauges.set("depth", 1)
    add_template(api)
    apply_policy(api, quick_policy("render", "depth", kind="CronJob"), key="a.yaml")
    launching(api)
    await eventually(lambda: controller.problems("scaling/policy"))
    assert list(await controller.problems("scaling/policy")) == ["PolicyConflict"]
    assert launched(api) == []

    api.patch("configmaps/scaling", {"data": {"a.yaml": None}})
    await eventually(lambda: len(launched(api)), equals=1)
