"""What stands in a target's way is named, on the real API server and Prometheus."""

from tests.kube.helpers import custom_resource, install
from tests.support import consistently, deployment, eventually, job
from tests.support.back_ends import back_end
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import event_reasons, pods_of, wait_for_event


async def test_a_custom_resource_without_its_size_is_reported_until_it_has_one(
    api, namespace, gauges, controllers, chart_account
):
    gauges.set("depth", 3)
    resource = custom_resource()
    chart_account.allow_kind(api, resource.group, resource.plural)
    await install(api, resource)
    try:
        widget = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": "work"}}
        path = f"/apis/{resource.api_version}/namespaces/{namespace}/{resource.plural}/work"
        await eventually(lambda: api.create({**widget, "spec": {}}))
        apply_policy(api, quick_policy("work", "depth", kind=resource.kind, mode="immediate"))
        controller = await controllers.start()

        await wait_for_event(api, "work", "TargetUnreadable")
        target = await controller.target("work")
        assert target["reason"] == "TargetUnreadable"
        assert "set its size once" in target["message"]
        assert ".spec.size" in target["message"]

        api.patch(path, {"spec": {"size": 0}})
        await eventually(lambda: api.get(path)["spec"]["size"], equals=3)
        assert await controller.conditions("work") == set()
    finally:
        api.delete(f"customresourcedefinitions/{resource}")


async def test_pods_that_cannot_run_are_named_until_they_do(api, manual_node, gauges, controller):
    gauges.set("depth", 9)
    await gauges.visible()
    api.create(deployment("work", replicas=1))
    [pod] = await pods_of(api, "work", 1)
    manual_node.prepare(pod)
    state = {"name": "worker", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    api.patch(f"pods/{pod}/status", {"status": {"containerStatuses": [state]}})
    apply_policy(api, quick_policy("work", "depth", kind="Deployment", mode="immediate", max=1))

    assert f"{pod} is in ImagePullBackOff" in (await wait_for_event(api, "work", "PodsFailing"))["message"]
    assert await controller.reason("work") == "PodsFailing"
    manual_node.ready(pod)
    await eventually(lambda: controller.reason("work"), equals="AtMax")


async def test_a_removed_pods_last_sample_holds_nothing_up(api, manual_node, controllers):
    api.create(deployment("work", replicas=4))
    names = await pods_of(api, "work", 4)
    manual_node.ready(*names)
    with back_end("prometheus") as server:
        busy = [("busy", {"pod": name}, {1: 1}) for name in names]
        server.write(("depth", {}, {1: 3}), ("busy", {"pod": "removed"}, {200: 1}), *busy)
        controller = await controllers.start(prometheus_url=server.url)
        queue = {"inFlight": "sum by (pod) (busy)", "maxAge": "2m"}
        apply_policy(api, quick_policy("work", "depth", kind="Deployment", queue=queue))

        await eventually(lambda: api.get("deployments/work")["spec"]["replicas"], equals=7)
        assert await controller.conditions("work") == set()


async def test_waking_from_zero_raises_no_warning_and_sheds_pods_that_fit_nowhere(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 6)
    await gauges.visible()
    api.create(deployment("work", replicas=0))
    apply_policy(api, quick_policy("work", "depth", kind="Deployment", queue={"inFlight": "sum(busy)"}))
    names = await pods_of(api, "work", 6)
    manual_node.ready(*names[:2])
    manual_node.refuse(*names[2:])
    await eventually(lambda: controller.metric("ready_workers"), equals=2)
    gauges.set("depth", 0)
    await eventually(lambda: controller.metric("queue_depth"), equals=0)

    gauges.set("busy", 2)
    assert await pods_of(api, "work", 2) == names[:2]
    await eventually(lambda: controller.conditions("work"), equals=set())
    await wait_for_event(api, "work", "ScaledDown")
    assert "NoSeries" not in event_reasons(api, "work")


async def test_one_item_pods_are_counted_and_a_dead_workers_entry_gets_none(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 0)
    gauges.set("stuck", 1)
    api.create(job("dead", parallelism=0, completions=50))
    api.create(job("work", parallelism=4, completions=50))
    manual_node.ready(*await pods_of(api, "work", 4))
    apply_policy(api, quick_policy("work", "depth", worker={"lifetime": "one-item"}))
    apply_policy(api, quick_policy("dead", "0 * depth", queue={"inFlight": "stuck"}), key="dead.yaml")
    await eventually(lambda: controller.reason("dead"), equals="ItemsAbandoned")
    await consistently(lambda: (api.parallelism("work"), api.pod_names("dead")), equals=(4, []))

    gauges.set("depth", 2)
    await eventually(lambda: api.parallelism("work"), equals=6, timeout=60)
