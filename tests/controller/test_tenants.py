"""Several namespaces on one controller with cluster-wide rights."""

import secrets

import pytest

from autoscaler.policy import quota
from tests.support import eventually, job, policy_configmap
from tests.support.policies import quick_policy


@pytest.fixture
def labels():
    """Other tests' ConfigMaps may still be in the cluster."""
    return {"installation": secrets.token_hex(4)}


@pytest.fixture
def start(controllers, labels):
    selector = f"installation={labels['installation']}"
    return lambda **settings: controllers.start(watch_namespaces=(), policy_selector=selector, **settings)


@pytest.fixture
def apply(labels):
    def create(admin, name, *policies):
        keys = {f"p{number}.yaml": policy for number, policy in enumerate(policies)}
        admin.create(policy_configmap(name, keys, labels=labels))

    return create


async def test_namespaces_come_and_go_on_the_same_watches(
    api, other, gauges, start, apply, api_proxy, proxied_controller_kubeconfig
):
    gauges.set("depth", 3)
    await start(kubeconfig=proxied_controller_kubeconfig)
    for admin in (api, other):
        admin.create(job("work", completions=100))
        apply(admin, "scaling", quick_policy("work", "depth"))
        await eventually(lambda admin=admin: admin.parallelism("work"), equals=3)
    watched = {request.path for request in api_proxy.requests if request.watch}
    assert watched == {"/api/v1/configmaps", "/api/v1/pods", "/apis/batch/v1/jobs"}

    api.delete("configmaps/scaling")
    other.patch("jobs/work", {"metadata": {"annotations": {"batch-autoscaler/pinned": "5"}}})
    await eventually(lambda: other.parallelism("work"), equals=5)

    other.delete("configmaps/scaling")
    await eventually(lambda: len(api_proxy.open_watches()), equals=1)


async def test_a_config_map_past_the_quota_is_refused_alone_and_taken_once_there_is_room(
    api, other, gauges, start, apply, monkeypatch
):
    monkeypatch.setattr(quota, "NAMESPACE_QUOTA", quota.NAMESPACE_QUOTA._replace(policies=2))
    gauges.set("depth", 3)
    controller = await start()
    for admin, name in ((api, "a"), (api, "b"), (api, "c"), (other, "c")):
        admin.create(job(name, completions=100))
        apply(admin, name, quick_policy(name, "depth"))
    await eventually(
        lambda: [api.parallelism("a"), api.parallelism("b"), other.parallelism("c")], equals=[3] * 3
    )
    assert "the limit of 2 policies" in (await controller.problems("c/"))["InvalidPolicy"]
    assert api.parallelism("c") == 1

    api.delete("configmaps/b")
    api.patch("configmaps/c", {"metadata": {"annotations": {"again": "1"}}})
    await eventually(lambda: api.parallelism("c"), equals=3)


@pytest.mark.parametrize(
    ("limit", "words"), [({"characters": 400}, "400 characters"), ({"entries": 9}, "9 windows")]
)
async def test_an_edit_past_the_quota_leaves_the_last_good_version_in_force(
    api, gauges, start, apply, monkeypatch, limit, words
):
    monkeypatch.setattr(quota, "NAMESPACE_QUOTA", quota.NAMESPACE_QUOTA._replace(**limit))
    gauges.set("depth", 3)
    api.create(job("work", completions=100))
    apply(api, "scaling", quick_policy("work", "depth"))
    controller = await start()
    await eventually(lambda: api.parallelism("work"), equals=3)

    windows = [{"cron": f"{minute} * * * *", "duration": "1h", "max": 1} for minute in range(10)]
    larger = policy_configmap("scaling", {"p0.yaml": quick_policy("work", "depth") | {"schedule": windows}})
    api.patch("configmaps/scaling", {"data": larger["data"]})
    problems = await eventually(lambda: controller.problems("scaling/p0"))
    assert words in problems["InvalidPolicy"]
    assert "last good version" in problems["InvalidPolicy"]
    gauges.set("depth", 4)
    await eventually(lambda: api.parallelism("work"), equals=4)


async def test_at_a_start_no_policy_decides_before_an_older_one_has_been_read(api, gauges, start, apply):
    gauges.set("depth", 3)
    api.create(job("work", completions=100))
    # The names put the winner, a dry run, at the end of the list, behind much else.
    apply(api, "z", quick_policy("work", "depth") | {"dryRun": True})
    created = api.get("configmaps/z")["metadata"]["creationTimestamp"]

    def is_newer():
        apply(api, name := f"a{secrets.token_hex(4)}", *[quick_policy("absent", "depth")] * 100)
        return api.get(f"configmaps/{name}")["metadata"]["creationTimestamp"] > created

    await eventually(is_newer, interval=0.4)
    apply(api, "a", quick_policy("work", "depth"))
    controller = await start()

    await eventually(lambda: controller.logs("would scale"))
    assert (api.parallelism("work"), list(await controller.problems("a/p0"))) == (1, ["PolicyConflict"])
