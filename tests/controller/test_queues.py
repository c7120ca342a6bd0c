"""Several queues, from a real Prometheus to the size, `explain` and the metrics."""

import jsonschema

from autoscaler.telemetry.status import status_schema
from tests.support import consistently, deployment, eventually
from tests.support.command_line import run
from tests.support.policies import apply_policy, quick_policy


async def test_each_queue_is_read_and_shown_and_one_without_data_blocks_a_shrink(api, gauges, controller):
    def replicas():
        return api.get("deployments/work")["spec"]["replicas"]

    queues = [
        {"name": name, "depth": f'waiting{{queue="{name}"}}', "goal": {"itemsPerWorker": each}}
        for name, each in (("urgent", 1), ("bulk", 20))
    ]
    single = quick_policy("work", "urgent_only", kind="Deployment", mode="immediate", spare=1)
    gauges.set("waiting", 3, queue="urgent")
    gauges.set("waiting", 40, queue="bulk")
    api.create(deployment("work", replicas=0))
    apply_policy(api, single | {"queue": None, "goal": None, "queues": queues})
    await eventually(replicas, equals=6)
    assert await controller.metric("queue_depth") == 43
    assert await controller.metric("named_queue_needed_workers", queue="bulk") == 2

    gauges.remove("waiting", queue="bulk")
    await eventually(lambda: controller.metric("named_queue_data_missing", queue="bulk"), equals=1)
    # Only now, since one round's queries may fall on both sides of a scrape.
    gauges.set("waiting", 0, queue="urgent")
    await eventually(lambda: controller.metric("named_queue_depth", queue="urgent"), equals=0)
    await consistently(replicas, equals=6, duration=2)
    assert await controller.metric("queue_depth") is None
    jsonschema.validate(await controller.status(name="work"), status_schema())
    said = (await run("explain", "deployment/work", "--url", controller.url)).out
    assert "urgent: 0 waiting" in said
    assert "bulk: no reading" in said

    gauges.set("waiting", 9, queue="urgent")
    await eventually(replicas, equals=10)

    gauges.set("urgent_only", 1)
    apply_policy(api, single)
    await eventually(replicas, equals=2)
    await eventually(lambda: controller.metric("named_queue_depth", queue="urgent"), equals=None)
