"""A budget under churn, failover and faults, by the node's own count of pods at every change."""

import random

import pytest
import yaml

from autoscaler.policy import PAUSED_ANNOTATION
from tests.controller.test_failover import LONG
from tests.rigs import Node, faults
from tests.support import consistently, cronjob, deployment, eventually, job
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy

LABELS = {"pool": "gpus"}


@pytest.fixture
def config(tmp_path):
    def write(limit, namespaces):
        path = tmp_path / "config.yaml"
        path.write_text(yaml.safe_dump({"budgets": {"gpus": {"limit": limit, "namespaces": namespaces}}}))
        return path

    return write


def running(node):
    return sum(pod.bound is not None and pod.released is None for pod in node.ledger.pods)


def on_the_node_at_its_peak(node):
    at, _ = max(node.ledger.occupancy(), key=lambda change: change[1])
    pods = (pod for pod in node.ledger.pods if pod.bound and pod.bound <= at < (pod.released or at + 1))
    return "\n".join(
        f"{pod.name}: made {pod.created - at:.2f}, deleted {pod.deleted and round(pod.deleted - at, 2)}"
        for pod in pods
    )


def add(api, name, shape, *, mode=None, **budget):
    """A target that wants `depth` workers. Returns its path and its policy."""
    policy = quick_policy(name, "depth", mode=mode, budget={"name": "gpus", **budget})
    if shape == "launched":
        manifest, path = cronjob(name, parallelism=None, pod_labels=LABELS), f"cronjobs/{name}"
        manifest["spec"]["suspend"] = True
        policy["target"] = {"kind": "CronJob", "name": name, "launch": True}
    elif shape == "deployment":
        manifest, path = deployment(name, replicas=0, pod_labels=LABELS), f"deployments/{name}"
        policy |= {"target": {"kind": "Deployment", "name": name}, "scaleDown": {"mode": "immediate"}}
    else:
        spec = {"parallelism": 6, "pod_spec": gated_by()} if shape == "gated" else {"parallelism": 0}
        manifest, path = job(name, completions=10_000, pod_labels=LABELS, **spec), f"jobs/{name}"
    api.create(manifest)
    apply_policy(api, policy, config_map=name)
    return path, policy


async def budget_of(controller):
    [budget] = (await controller.status())["budgets"]
    return budget


@pytest.mark.parametrize("trouble", ["none", "failover", "faults"])
async def test_targets_of_every_shape_come_and_go(
    trouble,
    api,
    node,
    queue,
    gauges,
    controllers,
    config,
    api_proxy,
    proxied_controller_kubeconfig,
    chart_account,
):
    async def replica():
        settings = {"leader_elect": True, "lease_timings": LONG, "kubeconfig": proxied_controller_kubeconfig}
        return await controllers.start(config=path, **settings)

    chance, path = random.Random(13), config(8, {api.namespace: {"maxPriority": 9}})
    chart_account.allow_launching(api)
    gauges.set("depth", 20)
    node.run(LABELS, queue, one_item=True)
    queue.put(0.5, count=5000)
    replicas = [await replica(), await replica()] if trouble == "failover" else [await replica()]
    if trouble == "faults":
        for fault in (faults.LoseReply(), faults.Slow(0.5, before=True), faults.status(500)):
            for method in ("PATCH", "POST"):
                api_proxy.inject(fault, method=method, path="/(jobs|pods)", probability=0.05)
        api_proxy.inject(faults.DelayWatch(0.3), path="/pods$", watch=True)
    shapes = [
        # A timed drain that loses its race has a deleted pod beside its replacement.
        ("job", None if trouble == "none" else "immediate"),
        ("gated", None),
        ("launched", None),
        ("job", "immediate"),
        ("gated", "immediate"),
    ]
    present = []
    for number, (shape, mode) in enumerate([*shapes, ("job", None)]):
        name = f"t{number}"
        present.append((name, add(api, name, shape, mode=mode, priority=number // 2)[0]))
        await eventually(lambda name=name: any(p.bound for p in node.ledger.pods_of(app=name)), timeout=90)
        if trouble == "failover" and number % 2:
            await replicas.pop(0).stop()
            replicas.append(await replica())
        if trouble == "faults":
            api_proxy.break_watches(chance.choice([faults.Reset(), faults.Expire()]), path="/(jobs|pods)$")
        if len(present) > 1:
            name, target = present.pop(0)
            for each in chance.sample([target, f"configmaps/{name}"], 2):
                api.delete(each, propagationPolicy="Background")

    await eventually(lambda: node.ledger.peak(app="t5"), equals=8, timeout=90)
    assert node.ledger.peak() == 8, on_the_node_at_its_peak(node)


@pytest.mark.parametrize(
    ("revoked", "grant", "grows_to"),
    [("", {}, 0), ("jobs", {}, 0), ("pods", {}, 0), ("", {"limit": 3}, 2), ("jobs", {"limit": 3}, 2)],
)
async def test_a_namespace_whose_rights_are_revoked_is_presumed_to_hold_all_it_can(
    revoked,
    grant,
    grows_to,
    api,
    other,
    sandbox,
    gauges,
    controllers,
    config,
    api_proxy,
    proxied_controller_kubeconfig,
):
    gauges.set("depth", 3)
    settings = {
        "config": config(5, {api.namespace: {}, other.namespace: grant}),
        "watch_namespaces": (api.namespace, other.namespace),
        "kubeconfig": proxied_controller_kubeconfig,
    }
    controllers.expect_forbidden = True
    with Node(sandbox, other.namespace) as theirs, Node(sandbox, api.namespace) as ours:
        first = await controllers.start(**settings)
        add(other, "a", "job")
        await eventually(lambda: running(theirs), equals=3)
        await first.stop()
        add(api, "b", "job")

        with api_proxy.inject(
            faults.status(403, "Forbidden"), path=f"/namespaces/{other.namespace}/{revoked}"
        ):
            second = await controllers.start(**settings)
            await eventually(lambda: second.reason("b"), equals="BudgetWaiting")
            await eventually(lambda: running(ours), equals=grows_to)
            await consistently(lambda: api.parallelism("b"), equals=grows_to, duration=1.5)
            assert other.namespace in (await second.target("b"))["message"]
            assert "Forbidden" in (await budget_of(second))["problems"][0]

        await eventually(lambda: running(ours), equals=2, timeout=90)
        assert ours.ledger.peak() + theirs.ledger.peak() == 5


async def test_a_paused_gated_job_keeps_its_pods_and_opens_gates_only_for_free_units(
    api, node, queue, gauges, controllers, config
):
    gauges.set("depth", 2)
    node.run({"app": "paused"}, queue, one_item=True)
    queue.put(0.3, count=1000)
    controller = await controllers.start(config=config(5, [api.namespace]))
    add(api, "busy", "job", mode="immediate")
    await eventually(lambda: running(node), equals=2)
    api.create(
        job(
            "paused",
            parallelism=6,
            completions=1000,
            pod_spec=gated_by(),
            annotations={PAUSED_ANNOTATION: "true"},
        )
    )
    apply_policy(api, quick_policy("paused", "depth", budget={"name": "gpus"}), config_map="paused")

    await eventually(lambda: len(node.ledger.finished) >= 9, timeout=60)

    assert (node.ledger.peak(app="paused"), node.ledger.peak(), api.parallelism("busy")) == (3, 5, 2)
    assert "budget gpus allows 3" in (await controller.target("paused"))["message"]


async def test_a_gated_job_goes_on_replacing_its_pods_whatever_a_lower_priority_holds(
    api, node, queue, gauges, controllers, config
):
    gauges.set("depth", 3)
    node.run({"app": "high"}, queue, one_item=True)
    queue.put(0.3, count=1000)
    controller = await controllers.start(config=config(8, [api.namespace]))
    add(api, "high", "gated")
    await eventually(lambda: running(node), equals=3)
    api.create(job("hog", completions=10, annotations={PAUSED_ANNOTATION: "true"}))
    apply_policy(
        api,
        quick_policy("hog", "depth", budget={"name": "gpus", "cost": 8, "priority": -1}),
        config_map="hog",
    )
    await eventually(lambda: controller.metric("budget_used"), equals=11)

    done = len(node.ledger.finished)
    await eventually(lambda: len(node.ledger.finished) >= done + 9, timeout=60)
    assert (await controller.target("high"))["desired"] == 3


async def test_a_launched_job_that_is_deleted_is_replaced_only_once_its_pod_is_gone(
    api, node, gauges, controllers, config, chart_account
):
    chart_account.allow_launching(api)
    gauges.set("depth", 20)
    await controllers.start(config=config(3, [api.namespace]))
    add(api, "a", "launched")
    await eventually(lambda: running(node), equals=3)

    api.delete(f"jobs/{api.list('jobs')[0]['metadata']['name']}", propagationPolicy="Background")

    await eventually(lambda: sum(pod.bound is not None for pod in node.ledger.pods), equals=4)
    assert node.ledger.peak() == 3


async def test_a_deleted_template_is_charged_for_pods_that_we_had_not_seen_yet(
    api, sandbox, gauges, controllers, config, api_proxy, proxied_controller_kubeconfig, chart_account
):
    chart_account.allow_launching(api)
    gauges.set("depth", 20)
    with Node(sandbox, api.namespace, teardown=8) as node:
        controller = await controllers.start(
            config=config(3, [api.namespace]), kubeconfig=proxied_controller_kubeconfig
        )
        api_proxy.inject(faults.DelayWatch(2), path="/pods$", watch=True)
        path, _ = add(api, "a", "launched")
        await eventually(lambda: running(node), equals=3)
        api.delete(path, propagationPolicy="Background")
        add(api, "b", "job")

        await eventually(lambda: node.ledger.peak(app="b"), equals=3, timeout=60)
        assert node.ledger.peak() == 3
        assert (await budget_of(controller))["used"] == 3
