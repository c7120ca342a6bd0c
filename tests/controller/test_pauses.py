"""One-way pauses of Jobs that share a budget, on the real API server and Job controller."""

import random
import time

import pytest
import yaml

from tests.controller.test_launching import add_template
from tests.rigs import Sandbox
from tests.support import deployment, eventually, job
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy

LIMIT = 6


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(scrape_interval=0.25, auto_gate=True) as running:
        yield running


def most_at_once(pods, since):
    moments = [since, *(pod.bound for pod in pods if pod.bound and pod.bound > since)]
    return max(
        sum(bool(pod.bound) and pod.bound <= at < (pod.exited or float("inf")) for pod in pods)
        for at in moments
    )


@pytest.mark.parametrize("switch", ["annotation", "config"])
@pytest.mark.parametrize("way", ["timed", "gate", "autoGate", "launched"])
async def test_each_pause_stops_one_direction(
    way, switch, api, node, queue, chart_account, controllers, tmp_path
):
    config, ledger, chance = tmp_path / "config.yaml", node.ledger, random.Random(1)
    path = "cronjobs/render" if way == "launched" else "jobs/render"

    def configure(paused):
        budget = {"limit": LIMIT, "namespaces": {api.namespace: {"maxPriority": 1}}}
        config.write_text(yaml.safe_dump({"budgets": {"gpus": budget}, "paused": paused}))

    async def pause(paused):
        if switch == "config":
            configure(paused)
        else:
            api.patch(path, {"metadata": {"annotations": {"batch-autoscaler/paused": paused or None}}})

        async def shown():
            status = await controller.status(name="render")
            return next(iter(status["paused"]), status["targets"][0]["paused"]) or False

        await eventually(shown, equals=paused)

    def set_max(workers):
        target = {"kind": "CronJob", "launch": True} if way == "launched" else {"kind": "Job"}
        fields = {"target": target | {"name": "render"}, "budget": {"name": "gpus"}, "max": workers}
        queries = {"inFlight": queue.in_flight_query}
        apply_policy(api, quick_policy("render", queue.depth_query, queue=queries, **fields))

    def rival_wants(workers):
        fields = {"kind": "Deployment", "mode": "immediate", "budget": {"name": "gpus", "priority": 1}}
        apply_policy(api, quick_policy("rival", f"vector({workers})", **fields), key="rival.yaml")

    async def runs(workers, reason):
        """Over two rounds of items, so that workers which leave must be replaced."""

        async def decided():
            target = await controller.target("render")
            return target["desired"], target["reason"], target["workers"] and target["workers"]["current"]

        await eventually(decided, equals=(workers, reason, workers), timeout=60)
        since, finished = time.time(), queue.finished
        await eventually(lambda: queue.finished >= finished + 2 * workers)
        # On a busy machine, one pod may exit before the last replacement is bound.
        await eventually(lambda: most_at_once(ledger.pods_of(app="render"), since), equals=workers)

    configure(False)
    chart_account.allow_launching(api)
    node.run({"app": "render"}, queue, one_item=True)
    for _ in range(500):
        queue.put(chance.uniform(1.5, 3.0))
    if way == "launched":
        add_template(api)
    else:
        gate = gated_by() if way == "gate" else None
        api.create(job("render", parallelism=0, completions=500, pod_spec=gate))
    api.create(deployment("rival", replicas=0))
    controller = await controllers.start(config=config, auto_gate=way == "autoGate")
    set_max(4)
    await eventually(lambda: queue.in_flight, equals=4)
    assert (await controller.target("render"))["protection"] == (None if way == "launched" else way)

    await pause("down")
    set_max(1)
    rival_wants(LIMIT)
    await eventually(lambda: api.get("deployments/rival")["spec"]["replicas"], equals=LIMIT - 4)
    await runs(4, "ScaleDownPaused")

    set_max(3)
    rival_wants(0)
    await eventually(
        lambda: api.get("deployments/rival")["spec"]["replicas"], equals=int(switch == "config") * 2
    )
    await pause("up")
    await runs(3, "AtMax")
    set_max(5)
    await runs(3, "ScaleUpPaused")

    await pause(False)
    await runs(5, "AtMax")
    assert most_at_once(ledger.pods, 0) <= LIMIT
    assert way == "timed" or not ledger.disturbed  # A timed drain can lose its race on a busy machine.
