"""Two replicas and a Lease. Real signals, in mid-drain, are in tests/faults."""

import asyncio
from dataclasses import replace

import pytest

from autoscaler.kube import LeaseTimings
from tests.rigs import faults
from tests.support import consistently, deployment, eventually, job
from tests.support.policies import apply_policy, quick_policy

SHORT = LeaseTimings(duration=3, valid_for=2, renew_every=0.2, poll_every=0.1, request_timeout=1.5)
# Never runs out during a test, so only a release can hand it over.
LONG = replace(SHORT, duration=600, valid_for=500, request_timeout=10)


@pytest.fixture
def replica(api_proxy, controllers):
    """Asks for the proxy first, so that it is still there when the replicas release their Lease."""

    async def start(timings=LONG, *, leads, **settings):
        started = await controllers.start(leader_elect=True, lease_timings=timings, **settings)
        await eventually(lambda: started.logs("leading") if leads else is_ready(started))
        return started

    return start


async def is_ready(controller):
    return (await controller.get("/readyz")).is_success


def generation(api, path):
    return api.get(path)["metadata"]["generation"]


async def test_a_standby_is_ready_warm_and_silent_until_a_clean_stop_hands_over(
    api, gauges, replica, api_proxy, proxied_controller_kubeconfig, prometheus_proxy
):
    gauges.set("depth", 3)
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth"))
    apply_policy(api, "max: many", key="broken.yaml")
    leader = await replica(leads=True)
    standby = await replica(
        leads=False, kubeconfig=proxied_controller_kubeconfig, prometheus_url=prometheus_proxy.url
    )
    await eventually(lambda: api.parallelism("work"), equals=3)
    await eventually(lambda: api_proxy.open_watches("/jobs$") and api_proxy.open_watches("/pods$"))

    assert [await each.metric("leader") for each in (leader, standby)] == [1, 0]
    assert 'target_name="work"' in (await leader.get("/metrics")).text
    assert "target_namespace=" not in (await standby.get("/metrics")).text
    assert (await standby.status())["targets"] == []
    assert not standby.logs("policy problem")
    assert not prometheus_proxy.requests
    assert {request.method for request in api_proxy.requests} == {"GET"}
    seen = len(api_proxy.requests)

    await leader.stop()
    gauges.set("depth", 5)

    await eventually(lambda: api.parallelism("work"), equals=5)
    lists = [r for r in api_proxy.requests[seen:] if "limit" in r.query]
    assert lists == []
    assert await standby.metric("desired_workers") == 5
    [problem] = standby.logs("policy problem")
    assert (problem["policy"], problem["reason"]) == ("scaling/broken", "InvalidPolicy")
    assert await standby.metric("policy_valid", policy="scaling/broken") == 0


async def test_a_failover_changes_no_target_and_shrinks_none_early(api, gauges, replica):
    shapes = {
        "settled": {},
        "tolerated": {"tolerance": 0.25},
        "stabilized": {"scaleDown": {"mode": "immediate", "stabilize": "10m"}},
        "limited": {"scaleDown": {"mode": "immediate", "stabilize": 0, "maxPerMinute": 1}},
        "no-data": {},
    }
    for name, fields in shapes.items():
        gauges.set("depth", 5, queue=name)
        api.create(deployment(name, replicas=5))
        policy = quick_policy(name, f'depth{{queue="{name}"}}', kind="Deployment", mode="immediate", **fields)
        apply_policy(api, policy, key=f"{name}.yaml")
    await gauges.visible()
    leader, standby = await replica(leads=True), await replica(leads=False)
    gauges.set("depth", 4, queue="tolerated")
    gauges.set("depth", 0, queue="stabilized")
    gauges.set("depth", 0, queue="limited")
    gauges.remove("depth", queue="no-data")

    async def state(controller):
        targets = (await controller.status())["targets"]
        return {target["name"]: (target["size"], target["reason"]) for target in targets}

    expected = {
        "settled": (5, "ItemsPerWorker"),
        "tolerated": (5, "WithinTolerance"),
        "stabilized": (5, "ScaleDownStabilized"),
        "limited": (4, "ScaleDownLimited"),
        "no-data": (5, "NoSeries"),
    }
    await eventually(lambda: state(leader), equals=expected)

    await leader.stop()
    await eventually(lambda: state(standby), equals=expected)
    await consistently(lambda: state(standby), equals=expected, duration=1.2, interval=0.3)
    await standby.stop()
    restarted = await replica(leads=True)
    await eventually(lambda: state(restarted), equals=expected)

    generations = {name: generation(api, f"deployments/{name}") for name in shapes}
    assert generations == dict.fromkeys(shapes, 1) | {"limited": 2}


async def test_a_leader_that_cannot_renew_withdraws_the_writes_it_has_queued(
    api, gauges, replica, api_proxy, proxied_controller_kubeconfig
):
    gauges.set("depth", 0)
    await gauges.visible()
    names = [f"work-{number}" for number in range(12)]
    for name in names:
        api.create(job(name, parallelism=0, completions=100, labels={"team": "x"}))
    apply_policy(api, quick_policy("", "depth", target={"kind": "Job", "selector": "team=x"}))
    # At one request a second, its writes would go on long after its Lease.
    leader = await replica(SHORT, leads=True, kubeconfig=proxied_controller_kubeconfig, kube_api_qps=1)
    gauges.set("depth", len(names))
    await eventually(lambda: leader.logs("scaled"))

    api_proxy.inject(faults.Silence(), path="/leases")
    await eventually(lambda: leader.logs("standing by"))
    standby = await replica(leads=True)

    await eventually(lambda: {each["spec"]["parallelism"] for each in api.list("jobs")}, equals={1})
    await eventually(lambda: leader.metric("writes_total", outcome="withdrawn"))
    last_renewal = max(r.time for r in api_proxy.requests if "/leases" in r.path and r.fault is None)
    writes = [r.time for r in api_proxy.requests if r.method == "PATCH" and "/jobs/" in r.path]
    assert max(writes) < last_renewal + SHORT.duration
    assert standby.logs("scaled")
    assert await leader.metric("desired_workers") is None
    assert await is_ready(leader)


async def test_a_replica_that_cannot_list_the_policies_leaves_the_lease_alone(
    api, replica, controllers, api_proxy, proxied_controller_kubeconfig
):
    with api_proxy.inject(faults.status(503), path="/configmaps") as outage:
        blind = await controllers.start(
            leader_elect=True, lease_timings=LONG, kubeconfig=proxied_controller_kubeconfig
        )
        await eventually(lambda: outage.hits > 2)
        assert "HTTP 503" in (await blind.get("/readyz")).text
        assert api.list("leases") == []
    await eventually(lambda: blind.logs("leading"))


async def test_a_standby_that_was_cut_off_catches_up_with_the_policies_before_it_acts(
    api, gauges, replica, api_proxy, proxied_controller_kubeconfig
):
    gauges.set("depth", 9)
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth", mode="immediate", max=2))
    leader = await replica(leads=True)
    standby = await replica(leads=False, kubeconfig=proxied_controller_kubeconfig)

    with api_proxy.inject(faults.status(503), path="/configmaps"):
        await eventually(lambda: api_proxy.break_watches(faults.Reset(), path="/configmaps"))
        apply_policy(api, quick_policy("work", "depth", mode="immediate", max=4))
        await eventually(lambda: api.parallelism("work"), equals=4)
        await leader.stop()
        await eventually(lambda: standby.metric("leader"), equals=1)
        await consistently(lambda: api.parallelism("work"), equals=4, duration=0.7)

    await eventually(lambda: standby.reason("work"), equals="AtMax")
    assert not standby.logs("scaled")


async def test_a_lease_that_may_not_be_taken_is_explained(api, controllers):
    controllers.expect_forbidden = True
    controller = await controllers.start(leader_elect=True, leader_election_namespace="kube-public")

    [complaint] = await eventually(lambda: controller.logs("lease failed"))

    assert "Add to a Role in namespace kube-public" in complaint["error"]
    assert await controller.metric("leader") == 0
    assert await controller.metric("errors_total", source="lease") >= 1


async def test_a_stop_waits_for_no_server(api, gauges, replica, api_proxy, proxied_controller_kubeconfig):
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth"))
    leader = await replica(leads=True, kubeconfig=proxied_controller_kubeconfig)
    write = api_proxy.inject(faults.Silence(), method="PATCH", path="/jobs/")
    gauges.set("depth", 3)
    await eventually(lambda: write.hits)
    api_proxy.inject(faults.Silence())

    # Kubernetes allows 30 s before it kills.
    await asyncio.wait_for(leader.stop(), 25)

    assert leader.logs()[-1]["event"] == "stopped"
