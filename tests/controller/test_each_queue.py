"""A queue for each customer, on the real API server, Job controller and Prometheus."""

import pytest

from tests.controller.test_launching import add_template, launched
from tests.support import eventually
from tests.support.command_line import run
from tests.support.customer_node import CustomerNode
from tests.support.policies import apply_policy, quick_policy

ANNOTATION = "batch-autoscaler/queue"
ODD = 'Zoë "x" \\ $(HOME)\n\x1b[2J 客户/' + "y" * 300


@pytest.fixture
def node(sandbox, namespace, chart_account, api):
    chart_account.allow_launching(api)
    with CustomerNode(sandbox, namespace, teardown=0.2) as running:
        yield running


def serve(api, node, **fields):
    add_template(api)
    policy = quick_policy("render", "", queue=node.queries, **fields)
    apply_policy(api, policy | {"target": {"kind": "CronJob", "name": "render", "launch": True}})


async def test_queues_appear_take_turns_through_a_restart_and_vanish(api, node, controllers):
    queues = [node.customer(name) for name in ("a", "b", "c", ODD)]
    for queue in queues:
        queue.put(1.0, count=3)
    serve(api, node, max=3)
    first = await controllers.start()
    await eventually(lambda: all(queue.finished for queue in queues), timeout=60)
    assert max(queue.finished for queue in queues) < 3
    await first.stop()
    controller = await controllers.start()
    await eventually(lambda: len(node.ledger.finished), equals=12, timeout=60)
    await eventually(lambda: controller.reason("render"), equals="QueueEmpty")

    assert (len(launched(api)), node.ledger.peak(app="render")) == (12, 3)
    for kind in ("jobs", "pods"):
        assert {each["metadata"]["annotations"][ANNOTATION] for each in api.list(kind)} == {
            "a",
            "b",
            "c",
            ODD,
        }
    assert all(event["message"].isprintable() for event in api.list("events"))

    async def known():
        return (await controller.target("render"))["each"]["queues"]

    node.forget(queues[0])
    await eventually(known, equals=3)
    assert await controller.conditions("render") == set()


async def test_explain_lists_the_queues_and_shows_one(api, node, controller):
    node.customer("empty")
    node.customer("big").put(600, count=9)
    serve(api, node, max=2, maxPerQueue=2)
    await eventually(lambda: len(launched(api)), equals=2)
    series = (await controller.get("/metrics")).text.count('target_name="render"')
    node.customer(ODD).put(1)

    async def explain(*flags):
        return await run("explain", "cronjob/render", "--url", controller.url, *flags)

    async def listing():
        return "3 in all, 2 with work, 1 of them without a worker" in (text := (await explain()).out) and text

    text = await eventually(listing)
    print(
        text, one := (await explain("--queue", ODD)).out, (await run("status", "--url", controller.url)).out
    )
    big, odd = (line.split() for line in text.splitlines() if line.startswith('  "'))
    assert (big[0], big[-2:], odd[-2:]) == ('"big"', ["2/2", "AtMaxPerQueue"], ["0/1", "AwaitingTurn"])
    assert "0 of 1 wanted" in one
    assert "\x1b" not in text + one
    assert "QueueEmpty" in (await explain("--queue", "empty")).out
    assert 'knows no queue "typo"' in (await explain("--queue", "typo")).err
    assert "queue=" not in (metrics := (await controller.get("/metrics")).text)
    assert metrics.count('target_name="render"') <= series + 10
