"""Others that want to size the same target."""

from autoscaler.core.ways import resizing
from tests.support import consistently, deployment, eventually, job
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import wait_for_event


async def test_a_target_that_an_hpa_scales_gets_only_dry_runs_until_the_hpa_goes(api, gauges, controller):
    def replicas():
        return api.get("deployments/work")["spec"]["replicas"]

    gauges.set("depth", 4)
    api.create(deployment("work"))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "work"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    api.post("horizontalpodautoscalers", {"metadata": {"name": "rival"}, "spec": spec})
    policy = quick_policy("work", "depth", kind="Deployment", mode="immediate")
    apply_policy(api, policy | {"dryRun": True})
    await eventually(lambda: controller.metric("desired_workers"), equals=4)

    apply_policy(api, policy)

    assert "rival" in (await wait_for_event(api, "work", "HPAConflict"))["message"]
    await eventually(lambda: controller.metric("queue_depth"), equals=4)
    assert (await controller.reason("work"), replicas()) == ("HPAConflict", 1)

    api.delete("horizontalpodautoscalers/rival")
    await eventually(replicas, equals=4)


async def test_a_writer_that_keeps_reverting_us_is_reported_and_tried_again_later(
    api, gauges, controller, monkeypatch
):
    monkeypatch.setattr(resizing, "FIRST_BACKOFF", 5.0)
    gauges.set("depth", 4)
    api.create(job("work", completions=50))
    apply_policy(api, quick_policy("work", "depth"))
    for writes in (1, 2):
        await eventually(lambda: len(controller.logs("scaled")), equals=writes)
        api.patch("jobs/work", {"spec": {"parallelism": 1}})

    await consistently(lambda: api.parallelism("work"), equals=1, duration=1.5)
    await wait_for_event(api, "work", "Contested")
    await eventually(lambda: api.parallelism("work"), equals=4)
    assert "Contested" in await controller.conditions("work")
