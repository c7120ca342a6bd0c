"""Evictions, and the pause of a whole installation, on the real API server and Job controller."""

import pytest

from tests.controller.test_launching import add_template, launching
from tests.support import consistently, deployment, eventually, job
from tests.support.command_line import run
from tests.support.ledgers import eviction
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import event_reasons

IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def drain(api, name):
    api.post(f"pods/{name}/eviction", eviction(name))


def relieve_node(api, name):
    api.patch(f"pods/{name}/status", {"status": {"phase": "Failed", "reason": "Evicted"}})


async def evict_in_turn(api, node, app, evict, rounds, controller):
    """Returns the conditions that the target had meanwhile."""
    evicted, seen = set(), set()

    async def next_worker():
        seen.update(await controller.conditions(app))
        ready = (pod["metadata"]["name"] for pod in api.pods(app) if pod["status"]["phase"] == "Running")
        return next((name for name in ready if name not in evicted), None)

    for count in range(1, rounds + 1):
        evicted.add(name := await eventually(next_worker, timeout=60))
        evict(api, name)
        await eventually(lambda: controller.metric("evicted_pods_total"), equals=count)
    await eventually(next_worker, timeout=60)
    return seen


@pytest.mark.parametrize(
    ("evict", "spec", "rounds"),
    [(drain, {}, 5), (relieve_node, {}, 5), (drain, {"podFailurePolicy": IGNORE}, 1)],
    ids=["drained", "by the kubelet", "ignored"],
)
async def test_evicted_workers_are_counted_apart_and_never_braked_for(
    api, node, gauges, chart_account, controllers, evict, spec, rounds
):
    chart_account.allow_launching(api)
    controller = await controllers.start()
    gauges.set("depth", 1)
    await gauges.visible()
    add_template(api, backoffLimit=0, **spec)
    launching(api, max=1)

    assert await evict_in_turn(api, node, "render", evict, rounds, controller) == set()

    assert [await controller.metric(name) for name in ("failed_jobs_total", "failed_pods_total")] == [0, 0]
    assert event_reasons(api, "render") - {"ScaledUp"} == {"WorkerEvicted"}


async def test_a_jobs_evicted_pod_is_neither_failed_nor_interrupted(api, node, gauges, controller):
    gauges.set("depth", 1)
    await gauges.visible()
    api.create(job("work", completions=10, podFailurePolicy=IGNORE))
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: controller.metric("ready_workers"), equals=1)

    seen = await evict_in_turn(api, node, "work", drain, 1, controller)

    assert seen == set()
    assert [await controller.metric(f"{name}_pods_total") for name in ("failed", "interrupted")] == [0, 0]


async def test_the_config_pauses_every_target_without_a_restart(api, gauges, controllers, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("version: 1")
    controller = await controllers.start(config=config)
    api.create(deployment("web"))
    gauges.set("depth", 5)
    await gauges.visible()
    apply_policy(api, quick_policy("web", "depth", kind="Deployment", mode="immediate"))

    def replicas():
        return api.get("deployments/web")["spec"]["replicas"]

    async def configure(text, said):
        config.write_text(text)

        async def shown():
            return said in (await run("status", "--url", controller.url)).out

        await eventually(shown)

    await eventually(replicas, equals=5)
    await configure("paused: down", "every target: no shrinking")
    gauges.set("depth", 2)
    await eventually(lambda: controller.reason("web"), equals="ScaleDownPaused")
    await configure("paused: sideways", "Faults:\n  the controller: the operator's config cannot be used")
    await consistently(replicas, equals=5, duration=1)
    await configure("paused: up", "every target: no growth")
    await eventually(replicas, equals=2)
    await configure("paused: true", "every target: no size changes")
    await eventually(lambda: controller.reason("web"), equals="Paused")
    assert await controller.metric("paused") == 2
