"""What stands in a target's way is named, on the real API server and Prometheus."""

from tests.kube.helpers import custom_resource, install
from tests.support import eventually
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import wait_for_event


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
